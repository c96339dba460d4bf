// Code that has nothing to do with missmeter, and leans on inlining, vectors and floating point.
#include <algorithm>
#include <iostream>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

double dot_product(const std::vector<double>& left, const std::vector<double>& right) {
    return std::inner_product(left.begin(), left.end(), right.begin(), 0.0) / 3;
}

std::optional<std::string> commonest(std::vector<std::string> words) {
    std::sort(words.begin(), words.end());
    std::map<std::string, int> counts;
    for (const std::string& word : words) ++counts[word + std::to_string(word.size())];
    const auto most = std::max_element(counts.begin(), counts.end(),
                                       [](const auto& a, const auto& b) { return a.second < b.second; });
    return most != counts.end() ? std::optional{most->first} : std::nullopt;
}
