# usage: adapter_test.sh <doctest|gtest|catch2_v2|catch2_v3> <program built from cases.hpp>
. "$(dirname "$0")/../expect.sh"
framework=$1 program=$2

run() {
    case $framework in
        doctest) "$program" "--test-case=$1" ;;
        gtest) "$program" "--gtest_filter=$(echo "budget.$1" | sed 's/,/:budget./')" ;;
        *) "$program" "$1" ;;
    esac
}
# Catch2 2 exits with the number of failures, and Catch2 3 with 42.
case $framework in
    catch2*) failure='[1-4]*' ;;
    *) failure=1 ;;
esac

exits 0 run passes
says 'runs straddle the limit'

exits "$failure" run fails_twice
line=$(echo "$output" | sed -n 's/^first at line //p')
says "cases.hpp:$line:" 'MISSMETER_CHECK\(readings::of\(600\), mm::l1d_misses <= 500\)' \
    'exceeded by 100 \(20%\)' 'exceeded by 200' 'Skylake'
does_not_say 'carried on'

exits "$failure" run prints_values
says '617' '308\.5' 'no PMU' 'llc_load_misses' 'r412e'
does_not_say '\{\?\}' 'byte object'

exits "$failure" run unmeasured
says 'no PMU' 'An unmeasured budget fails'

export MISSMETER_SKIP_UNMEASURED=1
exits 0 run passes
exits 77 run unmeasured,passes
says 'skipped: MISSMETER_CHECK' 'no PMU' 'missmeter: SKIPPED'
case $framework in
    gtest) says '\[ SKIPPED \] budget.unmeasured' ;;
    catch2_v3) says '1 passed \| 1 skipped' ;;
esac
exits 77 run unmeasured
exits "$failure" run fails_after_a_skip
exits "$failure" run unmeasured,fails_twice
does_not_say 'missmeter: SKIPPED'

export MISSMETER_NEVER_SKIP=1
exits "$failure" run unmeasured
says 'MISSMETER_NEVER_SKIP is set'
