# usage: example_test.sh <build|regressions|broken_counters> <work> [<the step's own arguments>...]
# Proves examples/budgets. CMake comes from $CMAKE and $CTEST.
. "$(dirname "$0")/expect.sh"
step=$1 work=$2
shift 2

build() {
    exits 0 "$CMAKE" "$@"
    does_not_say Warning
    exits 0 "$CMAKE" --build "$work"
}
ctest() { "$CTEST" --test-dir "$work" --output-on-failure "$@"; }

case $step in
    build)
        rm -rf "$work"
        # -O1, to spend less time compiling doctest's own main.
        build -B "$work" -DCMAKE_CXX_FLAGS=-O1 "$@"
        exits 0 ctest -L simulated
        says 'locality.simulated \.* Passed'
        ;;
    broken_counters)
        on_fake_pmu="env MISSMETER_CPU=skl LD_PRELOAD=$1"
        hardware_test() {
            $on_fake_pmu "FAKE_COUNTERS=$1" "$CTEST" --test-dir "$work" -L hardware --verbose
        }
        for fault in missing never_scheduled stuck_at_zero far_too_low; do
            exits 0 hardware_test $fault
            says 'locality.hardware \.*\*\*\*Skipped' 'assertions: 0 \|'
            case $fault in
                missing) says 'ENOENT' ;;
                never_scheduled) says 'not counted' && does_not_say 'ENOENT' ;;
                stuck_at_zero) says 'never' && does_not_say 'ENOENT' ;;
                far_too_low) says 'next to nothing' ;;
            esac
            exits 1 $on_fake_pmu FAKE_COUNTERS=$fault "$work/locality"
            (export MISSMETER_NEVER_SKIP=1 && exits 8 hardware_test $fault)
        done
        # The control: with counters that count a little, the same test is green.
        exits 0 hardware_test working
        says 'locality.hardware \.* Passed'
        ;;
    regressions)
        build "$work" -DREGRESSION=NAIVE_TRANSPOSE
        exits 8 ctest -L simulated
        says 'locality_test.cpp:[0-9]+: ERROR: MISSMETER_CHECK\(cold,' \
            'l1d_misses.per\(430336\) <= 0.2: over budget measured 4[0-9]{5}, or 1\.0[0-9]* per item' \
            'l1d_misses <= 0.3333 \* baseline: over budget' '\(3 times the limit\)' 'simulated: L1D 32 KiB 8-way' \
            '1 passed \| 2 failed'
        build "$work" -DREGRESSION=NODE_MAP
        exits 8 ctest -L simulated
        says 'a cold lookup costs about one miss' 'llc_misses.per\(2000\) <= 1.3: over budget' \
            'limit 2600, exceeded by [0-9]+' '2 passed \| 1 failed'
        ;;
esac
