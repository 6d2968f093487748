// What libFuzzer calls. FUZZ_TARGET names the target.
#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static Target *target;
    if (!target) {
        REQUIRE(environment("FUZZ_TARGET") && (target = target_named(environment("FUZZ_TARGET"))));
        claim_little_memory();
    }
    target_run(target, (Slice){(const char *)data, size});
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    Random random = random_stream(seed, 0);
    AUTO(text_free) Text input = {0};
    text_append(&input, data, size);
    if (random_below(&random, 2) || !mutate_json(&random, &input) || input.count > room)
        return LLVMFuzzerMutate(data, size, room);
    memcpy(data, input.items, input.count);
    return input.count;
}
