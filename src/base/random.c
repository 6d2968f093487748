#include "base/random.h"

#include <math.h>

uint64_t random_bits(Random *random) {
    uint64_t bits = random->state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

Random random_stream(uint64_t seed, uint64_t stream) {
    Random random = {seed};
    random.state = random_bits(&random) ^ stream;
    return (Random){random_bits(&random)};
}

uint64_t random_below(Random *random, uint64_t limit) { return random_bits(random) % limit; }

double random_uniform(Random *random) { return (double)(random_bits(random) >> 11) * 0x1p-53; }

double random_normal(Random *random) {
    double radius = sqrt(-2 * log(1 - random_uniform(random)));
    return radius * cos(2 * M_PI * random_uniform(random));
}

void random_shuffle(Random *random, int32_t *items, size_t count) {
    for (size_t left = count; left > 1; left--) {
        size_t pick = random_below(random, left);
        int32_t picked = items[pick];
        items[pick] = items[left - 1];
        items[left - 1] = picked;
    }
}
