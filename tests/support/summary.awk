# Reads CTest's JUnit files. Prints each skip with its reason, each failure, and the totals.
# With may_skip set, a skipped test whose name does not match it is a failure. Fails if no test passed.

function plain(text) {
    gsub(/&lt;/, "<", text); gsub(/&gt;/, ">", text); gsub(/&quot;/, "\"", text)
    gsub(/&apos;/, "'", text); gsub(/&amp;/, "\\&", text)
    return text
}

function attribute(key) {
    match($0, " " key "=\"[^\"]*\"")
    return plain(substr($0, RSTART + length(key) + 3, RLENGTH - length(key) - 4))
}

/<testcase / {
    name = attribute("name")
    status = attribute("status")
    skips = status == "disabled"
    reason = ""
}

# CTest also files a test whose program is missing under "skipped".
/<skipped message="SKIP_/ { skips = 1 }

reason == "" && match(tolower($0), /skipped: /) {
    reason = substr($0, RSTART + RLENGTH)
    sub(/<\/system-out>.*/, "", reason)
}

/<\/testcase>/ {
    line = "  " name
    if (skips) line = line "\n      " (reason == "" ? "no reason given" : plain(reason))
    if (status == "run") {
        ++passed
    } else if (skips && name ~ may_skip) {
        ++skipped
        if (!listed[line]++) skip_list = skip_list line "\n"
    } else {
        ++failed
        failure_list = failure_list line (skips ? " (this test may not skip here)" : "") "\n"
    }
}

END {
    if (skipped) printf "\nSkipped:\n%s", skip_list
    if (failed) printf "\nFailed:\n%s", failure_list
    printf "\n%d passed, %d failed, %d skipped\n", passed, failed, skipped
    exit (failed > 0 || passed == 0)
}
