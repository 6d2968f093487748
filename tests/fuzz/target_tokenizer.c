// The parts are a tokenizer's file of any kind, a text to encode, tokenizer_config.json and chat_template.jinja.
#include "chat/chat.h"
#include "fuzz/fuzz.h"
#include "tokenizer/store.h"
#include "tokenizer/transformers.h"

static void check_encoding(const Tokenizer *tokenizer, Slice text) {
    AUTO(ints_free) Ints ids = {0};
    AUTO(text_free) Text decoded = {0};
    if (!tokenizer_encode(tokenizer, text, &ids)) return;
    for (size_t i = 0; i < ids.count; i++) REQUIRE(ids.items[i] >= 0 && ids.items[i] < tokenizer_size(tokenizer));
    tokenizer_decode(tokenizer, ids.items, ids.count, &decoded);
    if (!tokenizer_is_simple(tokenizer) || tokenizer->outline) return; // others may rewrite the text
    for (size_t i = 0; i < text.size; i++)
        if (tokenizer->byte_ids[(unsigned char)text.data[i]] < 0) return;
    REQUIRE(slice_equal(text, text_slice(&decoded)));
}

// With special tokens allowed in the first half, every token has a range, and a special one begins in that half.
static void check_ranges(const Tokenizer *tokenizer, Slice text) {
    ByteRange half = {0, text.size / 2};
    ByteRanges spans = {.items = &half, .count = 1};
    AUTO(ints_free) Ints ids = {0};
    AUTO(byte_ranges_free) ByteRanges ranges = {0};
    if (!tokenizer_encode_rendered(tokenizer, text, &spans, &ids, &ranges)) return;
    REQUIRE(ranges.count == ids.count);
    for (size_t i = 0; i < ids.count; i++) {
        ByteRange range = ranges.items[i];
        REQUIRE(range.begin <= range.end && range.end <= text.size);
        bool is_special = tokenizer_token(tokenizer, ids.items[i]).is_special && ids.items[i] != tokenizer->unknown;
        REQUIRE(!is_special || range.begin < half.end);
    }
}

static void check_conversing(const Tokenizer *tokenizer) {
    AUTO(conversation_free) Conversation conversation = {0};
    conversation_add(&conversation, ROLE_USER, slice_of("a b"));
    message_add_part(conversation_add_empty(&conversation, ROLE_ASSISTANT), PART_CALCULATOR_CALL, slice_of("1"));
    ChatFormat format = chat_format_of(tokenizer);
    AUTO(ints_free) Ints ids = {0};
    if (!chat_render(&format, &conversation, (RenderOptions){0}, &ids, NULL)) return;
    for (size_t i = 0; i < ids.count; i++) REQUIRE(ids.items[i] >= 0 && ids.items[i] < tokenizer_size(tokenizer));
}

// Every checkpoint carries a copy, which must load as the same tokenizer.
static void check_saving(const Tokenizer *tokenizer) {
    NewFile file = {.stream = fopen(scratch_file("saved.json", slice_of("")), "wbe")};
    tokenizer_write(tokenizer, &file);
    new_file_close(&file);
    AUTO_FREE char *path = path_join(scratch_folder(), "saved.json");
    Tokenizer *again = tokenizer_load(path);
    REQUIRE(again && !strcmp(tokenizer_fingerprint(tokenizer).hex, tokenizer_fingerprint(again).hex));
    tokenizer_free(again);
}

bool fuzz_tokenizer(Slice input) {
    const char *path = scratch_file("tokenizer.json", take_part(&input));
    Slice text = take_part(&input), settings = take_part(&input);
    if (settings.size) scratch_file("tokenizer_config.json", settings);
    if (input.size) scratch_file("chat_template.jinja", input);
    Tokenizer *tokenizer = tokenizer_load(path);
    if (!tokenizer) return false;
    check_encoding(tokenizer, text);
    check_ranges(tokenizer, text);
    json_decref(tokenizer_to_transformers(tokenizer));
    check_conversing(tokenizer);
    check_saving(tokenizer);
    tokenizer_free(tokenizer);
    return true;
}
