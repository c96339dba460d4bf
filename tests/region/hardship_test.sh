#!/bin/sh
# usage: hardship_test.sh CASE PROGRAM
# Runs hardship.cpp, whose exit status must be its own whatever becomes of the report.
set -eu
program=$2
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export MISSMETER_EVENTS=page_faults MISSMETER_REPORT=json

fail() {
    echo "$1, with $MISSMETER_EVENTS and $MISSMETER_REPORT: $output"
    exit 1
}
# exits STATUS COMMAND...
exits() {
    wanted=$1 status=0
    shift
    output=$("$@" 2>&1) || status=$?
    [ $status = "$wanted" ] || fail "$* exits with $status"
}
said() { case $output in *"$1"*) ;; *) return 1 ;; esac }
says() { said "$1" || fail "the output lacks $1"; }

case $1 in
closed_pipe)
    for MISSMETER_REPORT in text json:stdout csv:/dev/stdout csv:missing/report xml; do
        for MISSMETER_EVENTS in page_faults page_fults; do exits 42 "$program" closed_pipe; done
    done
    # The program's own text ends it, as it would with no report.
    MISSMETER_REPORT=json:stdout
    exits 141 "$program" closed_pipe 1
    ;;
own_stream)
    exits 42 "$program" own_stream
    says '"name": "inner"'
    ;;
file_limit)
    for size in 0 512; do
        MISSMETER_REPORT=report.json
        echo old >report.json
        exits 42 "$program" file_limit $size
        says 'File too large'
        says '"name": "inner"'
        [ "$(cat report.json*)" = old ] || fail "the old report is not all that is left"
        MISSMETER_REPORT=json:stdout
        # shellcheck disable=SC2016 # for the inner shell
        exits 42 sh -c 'exec "$0" file_limit $1 >out' "$program" $size
    done
    # A link is followed. Where no draft can be made beside the file, it is written in place.
    ln -s report.json link.json
    MISSMETER_REPORT=link.json
    for obstacle in other report.json.tmp; do
        mkdir $obstacle
        echo old >report.json
        exits 42 "$program" file_limit 1000000
        grep -q inner report.json || fail "the report is not in the link's target"
    done
    ;;
no_memory)
    longest=$(yes cs | head -n 1365 | paste -sd, -)
    for MISSMETER_REPORT in text report.json xml; do
        for MISSMETER_EVENTS in '' page_faults page_fults "$longest"; do
            for spared in 1 1000 10000 70000 120000 270000 530000 650000 900000; do
                exits 42 "$program" no_memory_at_first $spared
                exits 42 "$program" no_memory_at_exit $spared
            done
        done
    done
    MISSMETER_EVENTS=page_faults MISSMETER_REPORT=json
    exits 42 "$program" no_memory_at_first 1
    says 'MISSMETER_EVENTS: there was no memory to read it'
    says 'MISSMETER_REPORT: there was no memory for the report'
    exits 42 "$program" no_memory_at_exit 900000
    says '"name": "inner"'
    ;;
failing_new)
    for MISSMETER_REPORT in text json csv; do
        allowed=0 output=''
        until said inner; do
            exits 42 "$program" failing_new $allowed
            said inner || says memory
            allowed=$((allowed + 1))
        done
    done
    ;;
*) exit 2 ;;
esac
