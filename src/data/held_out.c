// A systematic sample: each byte of text adds its share to a debt, and a passage is held out whenever that is due.
#include "data/held_out.h"

enum { PASSAGE_BYTES = 2000 };
enum { MAX_STRETCH_BYTES = 1 << 18 }; // so that a huge document can be sampled, and encoded on several threads

// A small file gets a passage of its own, however short. Among very many files, small ones instead take turns.
enum { MANY_FILES = 100, SHORTEST_AMONG_FEW = 4, SHORTEST_AMONG_MANY = 256 };

Slice first_passage(Slice text, size_t max_bytes) {
    if (text.size <= max_bytes) return text;
    for (size_t end = max_bytes; end > max_bytes / 2; end--)
        if (text.data[end - 1] == '\n') return (Slice){text.data, end};
    for (size_t end = max_bytes; end > max_bytes / 2; end--)
        if (text.data[end] == ' ') return (Slice){text.data, end}; // a space belongs to the word after it
    size_t end = max_bytes;
    while (end > 0 && utf8_is_continuation(text.data[end])) end--;
    return (Slice){text.data, end ? end : utf8_take(text, 1, NULL)};
}

Slice first_words(Slice text) {
    const size_t max_bytes = 40;
    while (text.size && text.data[0] == '\n') text = (Slice){text.data + 1, text.size - 1};
    return first_passage(text, MIN(max_bytes, text.size / 2));
}

void hold_out_begin_file(HoldOut *hold_out, int64_t text_bytes) {
    double due = hold_out->share * (double)text_bytes;
    double shortest = hold_out->files > MANY_FILES ? SHORTEST_AMONG_MANY : SHORTEST_AMONG_FEW;
    bool is_first_file = !hold_out->passage_bytes;
    hold_out->passage_bytes = (size_t)MIN(MAX(due, shortest), PASSAGE_BYTES);
    if (hold_out->share <= 0) hold_out->passage_bytes = PASSAGE_BYTES;
    // Starting half an interval in puts the first passage within the file, and away from its title.
    if (due >= shortest || is_first_file) hold_out->owed = -(double)hold_out->passage_bytes / 2;
}

Slice hold_out_next(HoldOut *hold_out, Slice *rest, bool *is_held_out) {
    *is_held_out = hold_out->owed >= 0;
    Slice taken = {rest->data, 0};
    do {
        Slice passage = first_passage(*rest, hold_out->passage_bytes);
        taken.size += passage.size;
        *rest = (Slice){rest->data + passage.size, rest->size - passage.size};
        hold_out->owed += hold_out->share * (double)passage.size;
    } while (rest->size && hold_out->owed < 0 && !*is_held_out && taken.size < MAX_STRETCH_BYTES);
    if (*is_held_out) hold_out->owed -= (double)taken.size;
    return taken;
}
