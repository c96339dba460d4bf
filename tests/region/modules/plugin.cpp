#include <region/faults.hpp>
#include <missmeter/region_scope.hpp>

extern "C" [[gnu::visibility("default")]] void in_plugin() {
    MISSMETER_REGION("plugin");
    fault(100);
}
