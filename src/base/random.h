// Seeded random numbers (SplitMix64), drawn on the host so that a seed means the same on every device.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t state;
} Random;

Random random_stream(uint64_t seed, uint64_t stream); // different streams of one seed are unrelated
uint64_t random_bits(Random *random);
uint64_t random_below(Random *random, uint64_t limit);
double random_uniform(Random *random); // in [0, 1)
double random_normal(Random *random);
void random_shuffle(Random *random, int32_t *items, size_t count);
