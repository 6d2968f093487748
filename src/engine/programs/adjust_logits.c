// Biases, penalties and masks, as element-wise ops on whole rows of logits.
#include "engine/programs/adjust_logits.h"

#include <math.h>

static Value with_position_axis(Value x) { return RESHAPE(x, x->type.dims[0], 1, x->type.dims[1]); } // -> [N, 1, X]

static Value setting(const Decoding *decoding, Adjustment which) { // f32 [N, 1, 1]
    Value all = feed_field(decoding->feed, FIELD_ADJUSTMENTS, TYPE(F32, decoding_rows(decoding), ADJUSTMENTS));
    return with_position_axis(op_slice(all, 1, which, 1));
}

static Value is_positive(Value x) { return op_less(op_scalar_like(x, 0), x); }

static Value add_biases(const Decoding *decoding, Value logits) {
    Value has_biases = is_positive(setting(decoding, ADJUST_HAS_BIASES));
    Region *branch = optional_work_begin(decoding, op_any(has_biases), &logits);
    Value biases = with_position_axis(decoding->tables[TABLE_BIASES]);
    logits = op_add(logits, op_keep(has_biases, biases, 0));
    optional_work_end(branch, &logits);
    return logits;
}

// As in TABLE_COUNTS: i32 [N, T, V], or [N, 1, V] with nothing uncounted.
static Value count_tokens(const Decoding *decoding, Value uncounted) {
    Value counts = with_position_axis(decoding->tables[TABLE_COUNTS]);
    if (!uncounted) return counts;
    Value ids = op_iota(counts->graph, counts->type.dims[2]);
    Value once = op_scalar_like(counts, ONCE_IN_REPLY);
    for (int64_t i = 0; i < uncounted->type.dims[2]; i++) {
        Value is_that_token = op_equal(ids, op_slice(uncounted, 2, i, 1));
        counts = op_add(counts, op_keep(is_that_token, once, 0));
    }
    return counts;
}

// A row with no penalties may have any counts, since its settings make them harmless.
static Value apply_penalties(const Decoding *decoding, Value logits, Value uncounted) {
    Value has_penalties = is_positive(setting(decoding, ADJUST_HAS_PENALTIES));
    Region *branch = optional_work_begin(decoding, op_any(has_penalties), &logits);
    Value counts = count_tokens(decoding, uncounted);

    Value repetition = setting(decoding, ADJUST_REPETITION);
    Value lowered = op_select(is_positive(logits), op_div(logits, repetition), op_mul(logits, repetition));
    logits = op_select(op_and(has_penalties, is_positive(counts)), lowered, logits);

    Value in_reply = op_cast(op_shift_right(counts, op_scalar_like(counts, 1)), F32);
    logits = op_sub(logits, op_mul(in_reply, setting(decoding, ADJUST_FREQUENCY)));
    logits = op_sub(logits, op_keep(is_positive(in_reply), setting(decoding, ADJUST_PRESENCE), 0));
    optional_work_end(branch, &logits);
    return logits;
}

static Value unpack_masks(const Decoding *decoding, int64_t V) { // i32 [N, 1, V]: 1 for an allowed token, else 0
    int64_t N = decoding_rows(decoding), words = mask_words(V);
    Value packed = feed_field(decoding->feed, FIELD_MASKS, TYPE(I32, N, words, 1));
    Value shifted = op_shift_right(packed, op_iota(packed->graph, MASK_WORD_BITS)); // [N, words, MASK_WORD_BITS]
    Value bits = op_and(shifted, op_scalar_like(shifted, 1));
    return op_slice(RESHAPE(bits, N, 1, words * MASK_WORD_BITS), 2, 0, V);
}

// A masked row takes one token from a launch, so its mask may as well hold at every position.
static Value apply_masks(const Decoding *decoding, Value logits) {
    Value has_mask = setting(decoding, ADJUST_HAS_MASK); // 1 or 0
    Region *branch = optional_work_begin(decoding, op_any(is_positive(has_mask)), &logits);
    Value is_allowed = op_less_equal(op_cast(has_mask, I32), unpack_masks(decoding, logits->type.dims[2]));
    logits = op_keep(is_allowed, logits, -INFINITY);
    optional_work_end(branch, &logits);
    return logits;
}

Value adjust_logits(const Decoding *decoding, Value logits, Value uncounted) {
    if (!decoding_is_general(decoding)) return logits;
    int64_t N = decoding_rows(decoding), T = logits->type.dims[0] / N, V = logits->type.dims[1];
    Value adjusted = RESHAPE(logits, N, T, V);
    adjusted = add_biases(decoding, adjusted);
    adjusted = apply_penalties(decoding, adjusted, uncounted);
    adjusted = apply_masks(decoding, adjusted);
    return op_reshape(adjusted, logits->type);
}
