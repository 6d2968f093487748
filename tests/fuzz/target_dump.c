#include "fuzz/fuzz.h"
#include "xla/estimate/gpu_cost.h"

// The compiler's text of a program, and then its list of what is launched. Like mapped files, neither ends in a NUL.
bool fuzz_dump(Slice input) {
    Slice parts[] = {take_part(&input), input};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        char *copy = malloc(MAX(1, parts[i].size));
        REQUIRE(copy);
        parts[i].data = memcpy(copy, parts[i].data, parts[i].size);
    }
    GpuMachine machine;
    REQUIRE(gpu_machine_named("h100-8", &machine));
    AUTO(estimate_free) Estimate estimate = {0};
    bool taken = estimate_gpu_program(parts[0], parts[1], machine.gpu, machine.cards, &estimate);
    if (taken) REQUIRE(estimate.counts.kernels > 0 && !(estimate_seconds(&estimate, PART_COUNT) <= 0));
    for (int i = 0; i < COUNT_OF(parts); i++) free((char *)parts[i].data);
    return taken;
}
