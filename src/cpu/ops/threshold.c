// The threshold of top-k or top-p, by radix select. A histogram of the weights' highest digit shows which value of that
// digit the threshold has. Only the weights that share it go on to the next digit, so there are two passes over the
// vocabulary where bisection makes thirty.
#include "graph/threshold.h"

#include "cpu/steps.h"

enum { DIGIT_BITS = WEIGHT_BITS / 3, DIGITS = 1 << DIGIT_BITS };

int64_t threshold_scratch_words(Value node, int threads) { return node->inputs[0]->type.dims[1] * threads; }

// Zeros and NaNs are never kept.
static bool is_candidate(uint32_t bits) { return bits - 1 < BITS_OF_ONE; }

static uint32_t digit_of(uint32_t bits, int shift) { return bits >> shift & (DIGITS - 1); }

static void fill_histogram(double amounts[DIGITS], const uint32_t *bits, int64_t count, int shift, Amount measure) {
    const float *weights = (const float *)bits;
    memset(amounts, 0, DIGITS * sizeof *amounts);
    for (int64_t i = 0; i < count; i++)
        if (is_candidate(bits[i])) amounts[digit_of(bits[i], shift)] += measure == BY_MASS ? weights[i] : 1;
}

// `room` holds `count` words.
static uint32_t find_threshold(const uint32_t *bits, int64_t count, float wanted, Amount measure, uint32_t *room) {
    if (wanted <= 0) return BITS_OF_ONE;
    uint32_t threshold = 0;
    double above = 0; // the amount of the weights that are certainly kept
    for (int shift = WEIGHT_BITS - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        double amounts[DIGITS];
        fill_histogram(amounts, bits, count, shift, measure);
        uint32_t digit = DIGITS - 1;
        while (digit > 0 && !((float)(above + amounts[digit]) >= wanted)) above += amounts[digit--];
        threshold |= digit << shift;

        int64_t kept = 0;
        for (int64_t i = 0; i < count; i++)
            if (digit_of(bits[i], shift) == digit) room[kept++] = bits[i];
        bits = room;
        count = kept;
    }
    return threshold;
}

static void find_in_rows(const void *context, int64_t begin, int64_t end, int worker) {
    const Call *call = context;
    int64_t width = call->step->inputs[0].type.dims[1];
    const uint32_t *bits = (const uint32_t *)input(call, 0);
    uint32_t *room = (uint32_t *)step_scratch(call) + worker * width;
    uint32_t *thresholds = (uint32_t *)output(call, 0);
    for (int64_t row = begin; row < end; row++)
        thresholds[row] =
            find_threshold(bits + row * width, width, input(call, 1)[row], call->step->node->attributes.measure, room);
}

void run_threshold(const Call *call) {
    const int64_t *dims = call->step->inputs[0].type.dims;
    run_ranges(call->machine, dims[0], dims[1], find_in_rows, call);
}
