#!/bin/sh
# program_test.sh DOCTOR CASE [ARGUMENT]
# shellcheck disable=SC1091,SC2154 # expect.sh sets output and status
here=$(dirname "$0")
. "$here/../budget/expect.sh"
unset MISSMETER_CPU
doctor=$1
json=$(mktemp)
trap 'rm -f "$json"' EXIT

# json_has KEY PATTERN: of the last command's output.
json_has() {
    printf '%s\n' "$output" >"$json"
    exits 0 "$CMAKE" "-DFILE=$json" "-DKEY=$1" -P "$here/json_member.cmake"
    says "$2"
}

refuses() {
    why=$1
    shift
    exits 2 "$doctor" "$@"
    says "$why"
}

case $2 in
command_line)
    exits 0 "$doctor" --help
    says --self-test --json '--cpu ID' 'Exit status'
    refuses 'unknown argument "--selftest"' --selftest
    refuses 'unknown argument "\?\[2J"' "$(printf '\033[2J')"
    refuses '--cpu needs a value' --cpu --json
    refuses '--cpu is given twice' --cpu skl --cpu=spr
    refuses 'did you mean zen4' --cpu zen44
    refuses 'unknown CPU ""' --cpu=
    refuses 'did you mean llc_misses' --events llc_mises
    refuses 'set MISSMETER_CPU' --cpu skl --self-test
    # shellcheck disable=SC2016 # for the inner shell
    exits 2 sh -c '"$0" --cpu skl >/dev/full' "$doctor"
    says 'cannot write the output'
    ;;
this_machine)
    exits '[034]' "$doctor"
    says Machine Permissions 'read path' dtlb_misses Health
    exits '[034]' "$doctor" --json
    case $status in
    0) json_has health '^good' ;;
    3) json_has health '^limited' ;;
    4) json_has health '^unavailable' ;;
    esac
    exits 4 "$doctor" --events software/config=999/
    ;;
tables)
    # shellcheck disable=SC2016 # Markdown's backquotes
    ids=$(sed -n 's/^| `\([a-z0-9_]*\)` |.*/\1/p' "$3" | sort -u)
    [ -n "$ids" ]
    for id in $ids; do
        exits 0 "$doctor" --cpu "$id"
        says "^$id: " llc_misses
    done
    exits 0 "$doctor" --json --cpu=ZEN-4
    json_has table '^zen4'
    ;;
broken_counters)
    fake() {
        counters=$1
        shift
        env "LD_PRELOAD=$preload" MISSMETER_CPU=zen4 "FAKE_COUNTERS=$counters" "$doctor" "$@"
    }
    preload=$3
    exits 0 fake working --events 'Page Faults'
    exits 3 fake missing --events page_faults,llc_misses
    exits 4 fake missing --self-test
    says 'has no PMU' 'not run'
    exits 4 fake never_scheduled --events llc_misses
    exits 4 fake stuck_at_zero
    exits 1 fake stuck_at_zero --self-test --json --events llc_misses
    json_has cause '^dead_counter'
    ;;
*) exit 2 ;;
esac
