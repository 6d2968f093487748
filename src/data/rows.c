// What all sources of rows share: shifting tokens into inputs and targets, and gathering rows into a batch.
#include "data/rows.h"

#include "os/progress.h"

void fill_row(const int32_t *tokens, const int32_t *loss_mask, int64_t count, int64_t length, int32_t *inputs,
              int32_t *targets) {
    for (int64_t t = 0; t < length; t++) {
        bool has_target = t + 1 < count && (!loss_mask || loss_mask[t + 1]);
        inputs[t] = t < count ? tokens[t] : 0;
        targets[t] = has_target ? tokens[t + 1] : IGNORED;
    }
}

bool take_rows(RowSource *source, int64_t rows, int64_t wanted, int32_t *inputs, int32_t *targets, int64_t *taken) {
    int64_t T = source->length;
    *taken = 0;
    for (int64_t row = 0; row < MIN(rows, wanted); row++) {
        bool ended = false;
        if (!source->next(source, inputs + row * T, targets + row * T, &ended)) return false;
        if (ended) break;
        *taken = row + 1;
    }
    for (int64_t row = *taken; row < rows; row++) fill_row(NULL, NULL, 0, T, inputs + row * T, targets + row * T);
    return true;
}

void note_new_epoch(int64_t epoch) {
    // Later epochs are noted ever more rarely, or a tiny corpus would fill the screen.
    bool is_power_of_two = (epoch & (epoch - 1)) == 0;
    if (epoch <= 3 || is_power_of_two)
        note("The training data has been read to its end: starting epoch %lld", (long long)epoch);
}
