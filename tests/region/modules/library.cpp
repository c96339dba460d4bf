#include <region/faults.hpp>
#include <missmeter/region_scope.hpp>

namespace {
const struct static_object {
    ~static_object() { MISSMETER_REGION("library_destructor"); }
} the_static_object;
}  // namespace

[[gnu::visibility("default")]] void in_library() {
    MISSMETER_REGION("library");
    fault(100);
}
