// Finds the sets of kernels that this processor's instructions can run, fastest first.
#include <stddef.h>

#include <sys/auxv.h>

#include "cpu/kernels/kernels.h"

void kernels_available(const Kernels *sets[MAX_KERNEL_SETS]) {
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) *sets++ = &avx512_kernels;
    if (avx2) *sets++ = &avx2_kernels;
#elif defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) *sets++ = &neon_dot_kernels;
    *sets++ = &neon_kernels;
#endif
    *sets++ = &scalar_kernels;
    *sets = NULL;
}
