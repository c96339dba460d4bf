#pragma once

#include <string_view>

namespace support {

/// Prints the reason, and makes the process exit with CTest's skip status if no check fails.
void note_skip(std::string_view reason);

}  // namespace support

/// Leaves the current test case, which then shows as skipped unless it has failed.
#define MISSMETER_SKIP(reason) return ::support::note_skip(reason)
