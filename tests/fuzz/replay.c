// `fuzz_replay TARGET ROUNDS FILE...` runs each file, and ROUNDS changed copies of it that are the same on every run.
// It needs no libFuzzer. For each file it prints whether it was taken, and how many of its copies were.
#include "fuzz/fuzz.h"

// From a block of just its size, so that a sanitizer sees a read past the end.
static bool run_copy(Target *target, Slice input) {
    AUTO_FREE char *copy = memcpy(allocate(input.size, 1), input.data, input.size);
    return target_run(target, (Slice){copy, input.size});
}

static int run_changed(Target *target, Slice seed, long rounds) {
    int taken = 0;
    for (long round = 0; round < rounds; round++) {
        Random random = random_stream(seed.size, round);
        AUTO(text_free) Text input = {0};
        text_append(&input, seed.data, seed.size);
        do
            if (random_below(&random, 3) == 0 || !mutate_json(&random, &input)) mutate_bytes(&random, &input);
        while (random_below(&random, 2));
        taken += run_copy(target, text_slice(&input));
    }
    return taken;
}

int main(int count, char **arguments) {
    Target *target = count > 3 ? target_named(arguments[1]) : NULL;
    REQUIRE(target);
    claim_little_memory();
    for (int i = 3; i < count; i++) {
        AUTO(file_unmap) Slice seed = {0};
        REQUIRE(file_map(arguments[i], &seed));
        bool taken = run_copy(target, seed);
        if (!taken) fprintf(stderr, "%s: %s\n", arguments[i], error_message());
        printf("%s %s %d\n", path_name(arguments[i]), taken ? "taken" : "refused",
               run_changed(target, seed, strtol(arguments[2], NULL, 10)));
    }
    return 0;
}
