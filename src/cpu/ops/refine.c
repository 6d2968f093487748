// Computes chosen stripes of a product with a packed matrix, and leaves the rest of its result as it was.
#include "cpu/steps.h"

enum { X, PACKED, CHOSEN };

// The first chosen stripe from `stripe` on, or `end`.
static int64_t next_chosen(const int32_t *chosen, int64_t stripe, int64_t end) {
    while (stripe < end && !chosen[stripe]) stripe++;
    return stripe;
}

// The threads take the chosen stripes by turns, since the likeliest tokens crowd together in the vocabulary.
static void refine_share(void *context, int64_t task, int worker) {
    const Call *call = context;
    const int64_t threads = pool_threads(call->machine->pool);
    const Type packed = call->step->inputs[PACKED].type;
    const int64_t rows = call->step->inputs[CHOSEN].type.dims[0], stripes = call->step->inputs[CHOSEN].type.dims[1];
    const int64_t stripe_words = type_count(packed) / stripes, end = rows * stripes;
    const int32_t *chosen = input_ints(call, CHOSEN);

    int64_t at = next_chosen(chosen, 0, end);
    for (int64_t i = 0; i < task; i++) at = next_chosen(chosen, at + 1, end);
    while (at < end) {
        int64_t next = at;
        for (int64_t i = 0; i < threads; i++) next = next_chosen(chosen, next + 1, end);
        int64_t row = at / stripes, column = at % stripes * PACKED_ROW_GRAIN;
        PackedGemm piece = {
            .rows = 1,
            .spans = packed.dims[1],
            .bits = packed_bits(packed),
            .x = (const ByteGroup *)step_scratch(call) + row * 2 * packed.dims[1],
            .words = input(call, PACKED),
            .y = output(call, 0) + row * stripes * PACKED_ROW_GRAIN,
            .first_column = column,
            .end_column = column + PACKED_ROW_GRAIN,
            .next_words = next < end ? input(call, PACKED) + next % stripes * stripe_words : NULL,
        };
        call->kernels->multiply_packed(&piece, worker_scratch(call->machine, worker));
        at = next;
    }
}

void run_refine_product(const Call *call) {
    int64_t groups = type_count(call->step->inputs[X].type) / PACKED_GROUP;
    int bits = packed_bits(call->step->inputs[PACKED].type);
    call->kernels->round_to_bytes(groups, bits, input(call, X), (ByteGroup *)step_scratch(call));
    pool_run(call->machine->pool, pool_threads(call->machine->pool), refine_share, (void *)call);
}
