// Stands in for the rest of this folder in a build without XLA.
#include "xla/xla.h"

Device *xla_open(const char *name, const char *plugin_path) {
    (void)plugin_path;
    return fail_null("this program was built without XLA (NANOCHAT_XLA=OFF), so it cannot use %s", name);
}
