// Reads and runs the decoders ByteLevel, Replace, ByteFallback, Fuse and Strip.
#include "tokenizer/decoder.h"

#include "tokenizer/stage_json.h"

// Strip takes off the space that a Prepend normalizer put before the whole text. We decode only what continues a text,
// where a first space is real, so there is nothing to do.
static bool strips_first_space(const json_t *stage) {
    if (!has_type(stage, "Strip") || strcmp(json_text(stage, "content"), " ") != 0) return false;
    return json_integer_value(json_member(stage, "start")) <= 1 && !is_set(stage, "stop");
}

static bool read_stage(Decoder *decoder, const json_t *stage) {
    if (has_type(stage, "Sequence")) {
        const json_t *stages = json_member(stage, "decoders");
        for (size_t i = 0; i < json_array_size(stages); i++)
            if (!read_stage(decoder, json_array_get(stages, i))) return false;
        return true;
    }
    if (has_type(stage, "Fuse") || strips_first_space(stage)) return true;
    if (decoder->is_byte_level && has_type(stage, "ByteLevel")) return true;
    if (!decoder->is_byte_level && has_type(stage, "Replace")) return normalizer_read(&decoder->replacements, stage);
    if (!decoder->is_byte_level && has_type(stage, "ByteFallback")) {
        decoder->has_byte_fallback = true;
        return true;
    }
    return fail("the decoder \"%s\" is not supported as it is set here", json_text(stage, "type"));
}

bool decoder_read(Decoder *decoder, const json_t *stage, bool is_byte_level) {
    *decoder = (Decoder){.is_byte_level = is_byte_level, .alphabet = byte_alphabet()};
    if (stage) return read_stage(decoder, stage);
    if (!is_byte_level) return fail("a tokenizer that is not byte-level needs a decoder");
    return true;
}

void decoder_free(Decoder *decoder) { free(decoder->replacements.items); }

// The byte of a name such as <0x0A>, or -1.
static int fallback_byte(const char *name) {
    if (!starts_with(name, "<0x")) return -1;
    const char *digits = name + strlen("<0x");
    if (strspn(digits, "0123456789ABCDEFabcdef") != 2 || strcmp(digits + 2, ">") != 0) return -1;
    return (int)strtol(digits, NULL, 16);
}

bool decoder_run(const Decoder *decoder, const char *name, Text *out) {
    if (decoder->is_byte_level) return byte_level_unspell(&decoder->alphabet, name, out);
    int byte = decoder->has_byte_fallback ? fallback_byte(name) : -1;
    if (byte >= 0) {
        out->count = 0;
        PUSH(out, (char)byte);
        return true;
    }
    Normalized replaced = {.text = *out};
    bool ok = normalize(&decoder->replacements, slice_of(name), &replaced);
    *out = replaced.text;
    return ok;
}
