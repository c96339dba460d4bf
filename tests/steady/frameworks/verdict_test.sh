# The children's results make the verdict, and the framework's options keep their meaning. run.sh has the arguments.
. "$(dirname "$0")/run.sh"

with() {
    mishap=$1
    shift
    env "MISHAP=$mishap" "$more" "$@"
}
added="${only}*added*"
again='again, in one process'

exits 0 "$more"
says 'missmeter: test cases: 7 \| 7 passed \| 0 failed \| 0 skipped' 'last case: glibc[^ ]*hwcaps=-AVX512F,'
exits 0 env GLIBC_TUNABLES=glibc.malloc.check=0:glibc.cpu.hwcaps=-AVX2 "$more"
says 'last case: glibc[^ ]*hwcaps=-AVX512F,[^ :]*,-AVX2:glibc.malloc.check=0 '
exits 0 "$more" "$added"
says 'missmeter: test cases: 3 \| 3 passed'
does_not_say 'counts of'
# Catch2 2 exits with the number of cases that it lists.
exits '[07]' "$more" $list
says added_mishap large_blocks
does_not_say 'missmeter: test cases' 'counts of'

order() { printf '%s\n' "$output" | grep '^counts of' | cut -d: -f1; }
exits 0 "$few" ${shuffled}5
isolated=$(order)
exits 0 env MISSMETER_REPORT=regions.txt "$few" ${shuffled}5
does_not_say 'missmeter: test cases'
[ "$(order)" = "$isolated" ] || give_up "the children ran in another order: $isolated"

exits 1 with 'over budget' "$added"
says 'over budget' '2 passed \| 1 failed: "[a-z.]*added_mishap" \|'
does_not_say "$again"
exits 1 with 'over budget' "$added" $in_order $fail_fast
says 'missmeter: test cases: 2 \| 1 passed \| 1 failed'
export MISSMETER_SKIP_UNMEASURED=1
exits 77 with unmeasured "$added"
says '2 passed \| 0 failed \| 1 skipped'
unset MISSMETER_SKIP_UNMEASURED
case $framework in
    gtest | catch2_v3)
        exits 0 with skip "$added"
        says '2 passed \| 0 failed \| 1 skipped'
        ;;
esac
# Catch2 fails a run in which every case was skipped.
[ "$framework" != catch2_v3 ] || exits 4 with skip added_mishap

# Without baselines, a suite whose cases depend on each other still passes, and a failure is still one.
exits 0 with dependence "$added" $in_order
says "$again"
exits 0 with 'earlier reading' "$added" $in_order
says "$again"
exits '[1-4]*' with failure "$added"
exits 0 "$more" "$added" $junit
does_not_say 'one process'
[ "$(grep -c '<testcase' report.xml)" -ge 2 ] || give_up "the report lacks cases"

export MISSMETER_BASELINES=baselines.txt
exits 1 with dependence "$added" $in_order
does_not_say "$again"
exits 1 with crash "$added"
says '2 passed \| 1 failed: "[a-z.]*added_mishap" \(killed by signal 6\)'
exits 1 with exit "$added"
says '1 failed: "[a-z.]*added_mishap" \(exit status 0 before its end\)'

# One JUnit report holds every child's, and a failure that the framework never saw.
exits 0 "$more" $junit
says 'test cases: 7 \| 7 passed'
exits 0 cat report.xml
says '^<\?xml [^>]*> <testsuites> <testsuite .*</testsuite> </testsuites> ?$' large_blocks added_first
does_not_say '<testsuites.*<testsuites' '<failure' '<error'
exits 1 with failure "$added" $junit
exits 0 cat report.xml
says '<failure'
does_not_say 'name="missmeter"'
exits 1 with exit "$added" $junit
exits 0 cat report.xml
says 'added_mishap"><error message="failed \('

# Any other report needs one process, whose counts are never held to those of a process each.
exits 0 env MISSMETER_UPDATE_BASELINES=1 MISHAP=baseline "$more" "$added"
exits 0 with baseline "$added" $junit
exits '[1-4]*' with baseline "$added" $other_report
says 'run in one process, because they share a report' 'not comparable' 'all cases in one process'
exits 0 env MISSMETER_REPORT=regions.txt "$more" "$added"
says 'test cases: 3 \| 3 passed' 'report: regions\.%p\.txt'

case $framework in
    doctest)
        exits 0 "$more" --first=2 --last=3 "$added"
        says 'test cases: 2 \| 2 passed' 'last case'
        ;;
    gtest)
        exits 0 "$more" "$added" --gtest_repeat=3
        says 'test cases: 9 \| 9 passed'
        exits 0 env GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=1 "$more"
        says 'test cases: 3 \| 3 passed'
        ;;
    catch2_v3)
        exits 0 "$more" --shard-count 2 --shard-index 1
        says 'missmeter: test cases: 3 \| 3 passed'
        ;;
esac
