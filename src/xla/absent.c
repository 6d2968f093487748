// Stands in for xla.h in a build without XLA (NANOCHAT_XLA=OFF): opening any of its devices is an error.
#include "xla/xla.h"

Device *xla_open(XlaOptions options) {
    return fail_null("this program was built without XLA (NANOCHAT_XLA=OFF), so it cannot use %s", options.name);
}

Device *xla_plan_for_tpus(XlaOptions options, TpuSlice slice) {
    (void)slice;
    return xla_open(options);
}

Device *xla_plan_for_gpus(XlaOptions options, GpuMachine machine) {
    (void)machine;
    return xla_open(options);
}
