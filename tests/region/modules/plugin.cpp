#include <missmeter/region_scope.hpp>
#include <region/faults.hpp>

extern "C" [[gnu::visibility("default")]] void in_plugin() {
    MISSMETER_REGION("plugin");
    fault(100);
}
