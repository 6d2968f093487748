// GPT-2's byte-level alphabet, in which tokenizer.json spells tokens so that any bytes are printable text. A byte that
// is a visible character in Latin-1 stands for itself. The other 68 take the characters from U+0100 on, in order, so a
// space is "Ġ".
#pragma once

#include "base/text.h"

enum { BYTE_LEVEL_END = 256 + 68 }; // the first character after the alphabet

typedef struct {
    int character_of[256];
    int byte_of[BYTE_LEVEL_END]; // -1 for a character that is not in the alphabet
} ByteAlphabet;

ByteAlphabet byte_alphabet(void);

// Both replace what is in `out`.
void byte_level_spell(const ByteAlphabet *alphabet, Slice bytes, Text *out);
bool byte_level_unspell(const ByteAlphabet *alphabet, const char *spelled, Text *out); // `spelled` is valid UTF-8
