// Chooses the text of a corpus to hold out for validation: passages at even intervals through every file. The choice
// depends only on the text and the share, so runs with different tokenizers, seeds or models validate on the same text.
#pragma once

#include "base/text.h"

// The start of `text`, of at most `max_bytes` but at least a character. It ends at a line's end or a space if it can.
Slice first_passage(Slice text, size_t max_bytes);
Slice first_words(Slice text); // a few of them, as a prompt for a sample

// Start from {.share, .files}.
typedef struct {
    double share;
    size_t files;         // in the corpus
    size_t passage_bytes; // for the present file
    double owed;          // bytes: the share of the text so far, less what is held out. At 0 the next passage is taken
} HoldOut;

void hold_out_begin_file(HoldOut *hold_out, int64_t text_bytes);
// Takes from the front of `rest`, which is part of a document, a passage to hold out or a stretch of text that isn't.
Slice hold_out_next(HoldOut *hold_out, Slice *rest, bool *is_held_out);
