// Recognises the text of validation and test files where the training text has it too, so that it can be cut out.
//
// Text is compared by whole documents, and by passages: the fewest whole lines, from any line on, that come to
// MIN_SHARED_BYTES. So a copy is found even in a plain file, whose documents are cut in other places. A passage that
// the training text repeats many times, such as a licence or a standard prompt, is boilerplate and stays.
#pragma once

#include "base/hash.h"
#include "os/memory_info.h"

enum { MIN_SHARED_BYTES = 200, MAX_SHARED_COPIES = 10 };

// Start from {0}. Then add all the held-out documents, count all the training ones, and only then cut.
typedef struct {
    StringTable documents, passages; // by their hashes
    Ints copies;                     // of each passage, in the training text
    bool has_any;                    // of either kind has been counted
    MemoryBudget budget;
} SharedText;
void shared_text_free(SharedText *shared);

bool shared_text_add(SharedText *shared, Slice held_out); // fails if memory is short
void shared_text_count(SharedText *shared, Slice training);
// Closes up the text in place, and returns its new size. `shared` may be NULL, for none.
size_t shared_text_cut(const SharedText *shared, char *training, size_t size);
