// Converts between a token's bytes and their spelling. Every character of the alphabet takes one or two bytes of UTF-8:
// 0xxxxxxx, or 110xxxxx 10xxxxxx.
#include "tokenizer/byte_level.h"

#include <utf8proc.h>

enum { NO_BREAK_SPACE = 0xA0, SOFT_HYPHEN = 0xAD };

static bool is_visible(int byte) {
    return (byte > ' ' && byte <= '~') || (byte > NO_BREAK_SPACE && byte != SOFT_HYPHEN);
}

ByteAlphabet byte_alphabet(void) {
    ByteAlphabet alphabet;
    for (int character = 0; character < BYTE_LEVEL_END; character++) alphabet.byte_of[character] = -1;
    int next_stand_in = 256;
    for (int byte = 0; byte < 256; byte++) {
        int character = byte;
        if (!is_visible(byte)) {
            character = next_stand_in;
            next_stand_in++;
        }
        alphabet.character_of[byte] = character;
        alphabet.byte_of[character] = byte;
    }
    return alphabet;
}

void byte_level_spell(const ByteAlphabet *alphabet, Slice bytes, Text *out) {
    out->count = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        int character = alphabet->character_of[(unsigned char)bytes.data[i]];
        utf8proc_uint8_t encoded[4];
        text_append(out, encoded, (size_t)utf8proc_encode_char(character, encoded));
    }
}

bool byte_level_unspell(const ByteAlphabet *alphabet, const char *spelled, Text *out) {
    out->count = 0;
    const utf8proc_uint8_t *at = (const utf8proc_uint8_t *)spelled;
    while (*at) {
        utf8proc_int32_t character;
        at += utf8proc_iterate(at, -1, &character);
        if (character < 0 || character >= BYTE_LEVEL_END || alphabet->byte_of[character] < 0)
            return fail("the token \"%s\" is not byte-level", spelled);
        PUSH(out, (char)alphabet->byte_of[character]);
    }
    return true;
}
