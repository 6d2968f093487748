#include "xla/gpu_pricing.h"
bool price_gpu_program(Slice hlo, Slice thunks, const Gpu *gpu, int replicas, Estimate *estimate) {
    (void)hlo, (void)thunks, (void)gpu, (void)replicas;
    estimate_add(estimate, (Cost){"x", 0, 1, 1});
    return true;
}
