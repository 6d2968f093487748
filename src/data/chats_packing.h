// Upstream's packing of conversations, as lists of them. pack_chats (chats.h) gives the same rows as tokens.
#pragma once

#include "data/rows.h"

// Moves a source from pack_chats on by `rows` rows, or to its end, and appends the indices of their conversations.
void take_packed_chats(RowSource *source, int64_t rows, Ints *indices);
