// Checks that a step's tokens divide into whole micro-batches.
#include "train/batch.h"

#include "base/text.h"

int64_t largest_divisor(int64_t n, int64_t max) {
    int64_t divisor = MAX(1, MIN(n, max));
    while (n % divisor) divisor--;
    return divisor;
}

bool check_batch_shape(int64_t step_tokens, int64_t length, int64_t micro_rows, int replicas, BatchShape *shape) {
    shape->length = length;
    shape->rows = step_tokens / length;
    shape->micro_rows = micro_rows;
    int64_t one_row_each = length * replicas; // in tokens, as is the next
    int64_t micro_batch = MAX(micro_rows, 1) * one_row_each;
    if (step_tokens % micro_batch == 0) return true;

    AUTO(text_free) Text advice = {0};
    text_printf(&advice, "--total-batch-size=%lld", (long long)round_up(step_tokens, micro_batch));
    if (step_tokens % one_row_each == 0)
        text_printf(&advice, " or --device-batch-size=%lld",
                    (long long)largest_divisor(step_tokens / one_row_each, micro_rows));
    return fail_usage("the total batch size %lld is not a multiple of %d device%s x %lld rows x %lld tokens: try %s",
                      (long long)step_tokens, replicas, replicas > 1 ? "s" : "", (long long)MAX(micro_rows, 1),
                      (long long)length, advice.items);
}
