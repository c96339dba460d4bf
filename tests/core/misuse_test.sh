# usage: misuse_test.sh <unnamed_scope|no_exceptions> COMPILER INCLUDE_FOLDER
. "$(dirname "$0")/../budget/expect.sh"
step=$1 compiler=$2 include=$3
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

compile() { # BODY [FLAG]...
    printf '#include <missmeter/missmeter.hpp>\nnamespace mm = missmeter;\nint main() { %s }\n' "$1" >"$folder/main.cpp"
    shift
    "$compiler" -std=c++20 -I"$include" "$folder/main.cpp" "$@"
}

case $step in
    unnamed_scope)
        for build in -UMISSMETER_DISABLE -DMISSMETER_DISABLE; do
            exits 0 compile 'mm::group g; mm::tally t; mm::scope s{g, t};' $build -Wall -Werror -fsyntax-only
            exits 1 compile 'mm::group g; mm::tally t; mm::scope{g, t};' $build -Wall -Werror -fsyntax-only
            says 'nodiscard'
        done
        ;;
    no_exceptions)
        exits 0 compile 'return int(mm::reading{}[mm::llc_misses].value());' -fno-exceptions -o "$folder/main"
        exits 134 "$folder/main"
        says 'missmeter: llc_misses: not counted: '
        ;;
esac
