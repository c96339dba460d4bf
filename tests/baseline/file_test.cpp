// Reading and writing the baseline file.
#include <baseline/scratch.hpp>

#include <sys/stat.h>

#include <algorithm>
#include <vector>

TEST_CASE_FIXTURE(scratch, "any string is a name, and the lines stay sorted") {
    using namespace std::string_literals;
    const std::vector names{"b"s,
                            ""s,
                            " "s,
                            "a"s,
                            "a "s,
                            "a b"s,
                            "a\n"s,
                            "a\\n"s,
                            "a\r"s,
                            "a\0b"s,
                            "a\0c"s,
                            "a | b"s,
                            "a \\x7c b"s,
                            "\""s,
                            "\xff"s,
                            "\xfe"s,
                            "größe"s,
                            "<<<<<<< x"s,
                            std::string(4096, '\1')};
    for (std::size_t i = 0; i < names.size(); ++i)
        REQUIRE(record(modelled(100 * i), mm::within_baseline(names[i])).passed());
    for (std::size_t i = 0; i < names.size(); ++i) {
        CHECK(check(modelled(100 * i), mm::within_baseline(names[i], {.tolerance = 0})).passed());
        CHECK(check(modelled(100 * i + 1), mm::within_baseline(names[i], {.tolerance = 0})).failed());
    }
    std::vector<std::string> lines;
    std::ifstream stored(file);
    for (std::string line; std::getline(stored, line);) {
        if (line.starts_with('"')) lines.push_back(line);
    }
    CHECK(lines.size() == 2 * names.size());
    CHECK(std::is_sorted(lines.begin(), lines.end()));
}

TEST_CASE_FIXTURE(scratch, "an editor's or a merge's changes of form read the same") {
    REQUIRE(record(modelled(1000)).passed());
    const std::string clean = text_in(file);
    const std::string last_line = clean.substr(clean.rfind("\n\""));
    for (const std::string& form :
         {replaced(clean, "\n", "\r\n"), "\xef\xbb\xbf" + clean, "\n" + replaced(clean, "\n", " \t\n\n"),
          clean.substr(0, clean.size() - 1), replaced(clean, " | ", "|"), replaced(clean, " | ", "  |\t"),
          clean + clean, replaced(clean, "version 1", "version 1" + last_line)}) {
        CAPTURE(form);
        put(file, form);
        CHECK(check(modelled(1020)).passed());
        CHECK(check(modelled(1021)).failed());
        CHECK(record(modelled(1000)).passed());
        CHECK(text_in(file) == form);
    }
    put(file, replaced(clean, "\n", "\r\n"));
    CHECK(record(modelled(7)).passed());
    CHECK(record(modelled(1000)).passed());
    CHECK(text_in(file) == replaced(clean, "\n", "\r\n"));
}

TEST_CASE_FIXTURE(scratch, "a damaged file gets an error with its line, and is left alone") {
    REQUIRE(record(modelled(1000)).passed());
    const std::string clean = text_in(file);
    const auto refused = [this](const std::string& text, const std::string& error) {
        put(file, text);
        for (const mm::verdict& found : {check(modelled(1000)), record(modelled(5))}) {
            CHECK(found.failed());
            CHECK_SAYS(found.text(), file + error);
        }
        CHECK(text_in(file) == text);
    };
    refused(replaced(clean, "\n\n", "\n<<<<<<< HEAD\n"), ":2: this is a conflict marker");
    refused(clean + "=======\n", ":5: this is a conflict marker");
    refused(replaced(clean, "version 1", "version 2"), ":1: the file has a newer version");
    refused(replaced(clean, "version 1", "version one"), ":1: the version is not valid");
    refused("int main() {}\n", ":1: this is not a baseline file");
    refused(clean + "# a note\n", ":5: this is not an entry");
    refused(replaced(clean, "| 1000 |", "| 1,000 |"), ":3: a count here");
    refused(replaced(clean, "| 1000 |", "| 99999999999999999999 |"), ":3: a count here");
    refused(replaced(clean, "| 1000 |", "|"), ":3: this entry has too few");
    refused(replaced(clean, "| end", "| end # a note"), ":3: there is more text after");
    refused(clean + replaced(clean, "| 1000 |", "| 999 |"), ":7: line 3 has the same name");
    for (std::size_t size = clean.rfind("\n\"") + 2; size < clean.size() - 1; ++size)
        refused(clean.substr(0, size), ":4: this line is cut off");
    CHECK_FALSE(std::filesystem::exists(file + ".tmp"));
}

TEST_CASE_FIXTURE(scratch, "a file that cannot be used fails the check") {
    std::filesystem::create_directory(file);
    CHECK_SAYS(check(modelled(1)).text(), "cannot read " + file);
    std::filesystem::remove(file);
    REQUIRE(::mkfifo(file.c_str(), 0600) == 0);
    CHECK_SAYS(record(modelled(1)).text(), "it is not a regular file");
    put(file, "");
    std::filesystem::resize_file(file, (std::size_t{256} << 20U) + 1);
    CHECK_SAYS(record(modelled(1)).text(), "at most 256 MiB");

    const std::string nowhere = folder + "/no/such/file";
    const variable elsewhere("MISSMETER_BASELINES", nowhere.c_str());
    const mm::verdict unwritten = record(modelled(1));
    CHECK(unwritten.failed());
    CHECK_SAYS(unwritten.text(), "cannot write " + nowhere);
    CHECK_SAYS(unwritten.text(), ": not recorded\n");
    // Past the first hundred checks too, whose writes are otherwise put off.
    for (int i = 0; i < 110; ++i) CHECK_SAYS(record(modelled(1)).text(), ": not recorded\n");
}

TEST_CASE_FIXTURE(scratch,
                  "recording follows a link, keeps the mode, and takes over what a killed run left") {
    namespace fs = std::filesystem;
    const std::string target = folder + "/target";
    put(target, "");
    put(target + ".tmp", std::string(10'000, 'x'));
    fs::permissions(target, fs::perms{0640});
    fs::create_symlink("target", file);
    REQUIRE(record(modelled(1000)).passed());
    CHECK(fs::is_symlink(file));
    CHECK(fs::status(target).permissions() == fs::perms{0640});
    CHECK_FALSE(fs::exists(target + ".tmp"));
    CHECK(check(modelled(1000)).passed());
}
