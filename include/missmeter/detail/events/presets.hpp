#pragma once

#include <missmeter/models.hpp>
#include <missmeter/detail/base/text.hpp>

// The cache models of models.hpp by name.
namespace missmeter {
MISSMETER_DETAIL_BEGIN_COLD

MISSMETER_DETAIL_INLINE parsed_model parse_model(std::string_view name) {
    constexpr std::size_t longest = 64;
    const detail::folded_name wanted(name.size() <= longest ? name : "");
    parsed_model result;
    std::string known;
    for (const detail::named_model& each : detail::named_models) {
        if (wanted.is(each.name)) {
            result.model_ = each.model;
            return result;
        }
        known.append(known.empty() ? "" : ", ").append(each.name);
    }
    result.error_ = "unknown cache model " + detail::quotation_of(name) + "; the names are " + known;
    return result;
}

MISSMETER_DETAIL_END_COLD
}  // namespace missmeter
