// Finds the sets of kernels that this processor's instructions can run, fastest first.
#include <stddef.h>

#include <sys/auxv.h>

#include "cpu/kernels/kernels.h"

#ifdef __x86_64__
#include <cpuid.h>

// Clang 14's __builtin_cpu_supports doesn't know this one.
static bool has_avx_vnni(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & bit_AVXVNNI;
}
#endif

void kernels_available(const Kernels *sets[MAX_KERNEL_SETS]) {
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
    if (avx512 && __builtin_cpu_supports("avx512bf16")) *sets++ = &avx512_bf16_kernels;
    if (avx512) *sets++ = &avx512_kernels;
    if (avx2 && has_avx_vnni()) *sets++ = &avx2_vnni_kernels;
    if (avx2) *sets++ = &avx2_kernels;
#elif defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) *sets++ = &neon_dot_kernels;
    *sets++ = &neon_kernels;
#endif
    *sets++ = &scalar_kernels;
    *sets = NULL;
}
