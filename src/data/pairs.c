// Pairs are read into one Chats, with a pair's two conversations side by side, and are then parted.
#include "data/pairs.h"

static void drop_pairs_without_targets(Chats *both) {
    AUTO_FREE bool *marks = NEW(bool, both->chats.count + 1);
    both->skipped = 0;
    for (size_t i = 0; i < both->chats.count; i += 2) {
        if (both->chats.items[i].size && both->chats.items[i + 1].size) continue;
        marks[i] = true;
        marks[i + 1] = true;
        both->skipped++;
    }
    chats_move(both, marks, NULL);
}

bool pairs_read(Pairs *pairs, const Strings *files, const Tokenizer *tokenizer, int64_t row_length) {
    if (!files->count) return true;
    Chats *both = &pairs->chosen;
    for (size_t i = 0; i < files->count; i++)
        if (!chats_add_file(both, files->items[i], &OWN_PAIRS, tokenizer, row_length)) return false;
    drop_pairs_without_targets(both);
    if (!chats_drop_skipped(both, row_length)) return fail_in("%s", files->items[0]);

    AUTO_FREE bool *is_rejected = NEW(bool, both->chats.count);
    for (size_t i = 1; i < both->chats.count; i += 2) is_rejected[i] = true;
    if (!budget_take(&both->memory, (double)(both->tokens.count * sizeof(int32_t)) / 2)) return false;
    chats_move(both, is_rejected, &pairs->rejected);
    return true;
}

void pairs_free(Pairs *pairs) {
    chats_free(&pairs->chosen);
    chats_free(&pairs->rejected);
}

void pairs_draw_hold_out(Pairs *pairs, uint64_t seed, int64_t max_tokens, Pairs *held_out) {
    AUTO_FREE bool *marks = chats_draw(&pairs->chosen, seed, divide_up(max_tokens, 2));
    chats_move(&pairs->chosen, marks, &held_out->chosen);
    chats_move(&pairs->rejected, marks, &held_out->rejected);
}

void pairs_drop_overlap(Pairs *training, Pairs *held_out, Purpose purpose) {
    if (training->rejected.chats.count)
        drop_overlap(&training->chosen, &held_out->chosen, &training->rejected, &held_out->rejected, purpose);
    else
        drop_overlap(&training->chosen, &held_out->chosen, NULL, NULL, purpose);
}
