#!/bin/sh
# usage: disabled_test.sh COMPILER INCLUDE_FOLDER
# With MISSMETER_DISABLE, a file with regions must give the same code, and as much data, as without them.
set -eu
source=$(dirname "$0")/disabled.cpp
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

object() {
    "$1" -std=c++20 -O2 -Wall -Wextra -Werror -DMISSMETER_DISABLE -I"$2" -x c++ -c - -o "$folder/file.o"
    { size "$folder/file.o" && objdump --disassemble --reloc "$folder/file.o"; } >"$folder/$3"
}
object "$1" "$2" with <"$source"
grep -v '// measured$' "$source" | object "$1" "$2" without
grep -q next_batch "$folder/with"
diff "$folder/with" "$folder/without"
