#include "data/rows.h"

#include "os/progress.h"

void fill_row(const int32_t *tokens, const int32_t *loss_mask, int64_t count, int64_t length, int32_t *inputs,
              int32_t *targets) {
    for (int64_t t = 0; t < length; t++) {
        inputs[t] = t < count ? tokens[t] : 0;
        targets[t] = t + 1 < count && (!loss_mask || loss_mask[t + 1]) ? tokens[t + 1] : IGNORED;
    }
}

void note_new_pass(int64_t pass) {
    if (pass <= 3 || !(pass & (pass - 1))) // a tiny corpus would fill the screen
        note("The training data has been read to its end: starting epoch %lld", (long long)pass);
}

bool take_rows(RowSource *source, int64_t rows, int64_t wanted, int32_t *inputs, int32_t *targets, int64_t *taken) {
    bool ended = false;
    *taken = 0;
    for (int64_t row = 0; row < rows; row++, inputs += source->length, targets += source->length) {
        ended |= row >= wanted;
        if (!ended && !source->next(source, inputs, targets, &ended)) return false;
        if (ended) fill_row(NULL, NULL, 0, source->length, inputs, targets);
        *taken += !ended;
    }
    return true;
}
