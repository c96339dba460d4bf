# Turns the ```cpp blocks of a Markdown page into C++ files in the folder `out`. See docs/testing.md.

function hoist(text,    lines, count, i, kept) {  # sets `includes`, and returns the rest
    count = split(text, lines, "\n")
    includes = ""
    for (i = 1; i < count; ++i) {
        if (lines[i] ~ /^#include/) { includes = includes lines[i] "\n"; lines[i] = "" }
        kept = kept lines[i] "\n"
    }
    return kept
}

function add_fragment(file, text) {
    text = hoist(text)
    files[file]
    tops[file] = tops[file] includes
    if (text ~ /\n(TEST[A-Z_]*\(|BENCHMARK\(|template|namespace [a-z_:]* ?\{)/ ||
        text ~ /\n[A-Za-z_[][^\n=(]*[ &*][A-Za-z_0-9]+\([^\n]*\)[ a-z]* \{/ && text !~ /\n(else|do) /) {
        definitions[file] = definitions[file] text
    } else {
        statements[file] = statements[file] "{\n" text
        closers[file] = closers[file] "}"
    }
}

function end_block(    file) {
    file = out "/line_" start ".cpp"
    if (block ~ /int main\(|_MAIN/) printf "%s", block > file
    else add_fragment(block ~ /#include <(gtest|catch2|benchmark)\// ? file : out "/page.cpp", block)
}

state == "" && /^ *(```(cpp|c\+\+)|<!-- cpp) *$/ {
    state = /```/ ? "shown" : "hidden"
    start = FNR + 1
    indent = match($0, /[^ ]/)
    block = "#line " start " \"" FILENAME "\"\n"
    next
}
state == "shown" && /^ *``` *$/ { end_block(); state = ""; next }
state == "hidden" && /^ *--> *$/ { hidden = hidden hoist(block); hidden_includes = hidden_includes includes; state = ""; next }
state != "" { block = block substr($0, indent) "\n" }

END {
    if (state != "") { print FILENAME ":" start ": this block never ends"; exit 1 }
    for (file in files) {
        if (file ~ /page\.cpp$/) print "#include <doctest/doctest.h>" > file
        printf "%s%s#include <headers/doc_prelude.hpp>\n%s%s", tops[file], hidden_includes, hidden, definitions[file] > file
        printf "void fragments() {\n%s%s}\n", statements[file], closers[file] > file
    }
}
