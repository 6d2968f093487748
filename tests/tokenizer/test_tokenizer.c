// Encoding and decoding.
#include "support/support.h"
#include "tokenizer/store.h"

TEST(golden_ids) {
    AUTO_JSON json_t *cases = golden_cases();
    Tokenizer *tokenizer = golden_tokenizer();
    const json_t *list = json_object_get(cases, "encode");
    assert_int_equal(json_array_size(list), 11);
    for (size_t i = 0; i < json_array_size(list); i++) {
        Slice text = json_slice(json_object_get(json_array_get(list, i), "text"));
        AUTO(ints_free) Ints ids = {0};
        AUTO(text_free) Text back = {0};
        OK(tokenizer_encode(tokenizer, text, &ids));
        assert_ints_equal(&ids, json_object_get(json_array_get(list, i), "ids"));
        tokenizer_decode(tokenizer, ids.items, ids.count, &back);
        assert_true(slice_equal(text_slice(&back), text));
    }
    tokenizer_free(tokenizer);
}

TEST(a_million_of_one_character) {
    enum { SIZE = 1000000 };
    static const struct {
        char character;
        size_t tokens;
    } cases[] = {{'l', SIZE / 2}, {'-', SIZE}, {' ', SIZE}, {'\n', SIZE}}; // the vocabulary has "ll"
    Tokenizer *tokenizer = golden_tokenizer();
    AUTO_FREE char *text = NEW(char, SIZE);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        AUTO(ints_free) Ints ids = {0};
        OK(tokenizer_encode(tokenizer, (Slice){memset(text, cases[i].character, SIZE), SIZE}, &ids));
        assert_int_equal(ids.count, cases[i].tokens);
    }
    tokenizer_free(tokenizer);
}

static bool add_piece(void *out, Slice piece) {
    text_printf(out, "[%.*s]", (int)piece.size, piece.data);
    return true;
}

TEST(white_space_is_unicodes) { // U+180E is not; U+0085 and U+3000 are
    Splitter *splitter = splitter_new(NANOCHAT_SPLIT_PATTERN);
    AUTO(text_free) Text pieces = {0};
    OK(splitter_run(splitter, slice_of("!\xE1\xA0\x8E!\xC2\x85!\xE3\x80\x80!"), add_piece, &pieces));
    assert_string_equal(pieces.items, "[!\xE1\xA0\x8E!][\xC2\x85][!][\xE3\x80\x80][!]");
    REFUSED(splitter_run(splitter, slice_of("ab\xED\xA0\x80"), add_piece, &pieces), "not valid UTF-8 at byte 2");
    splitter_free(splitter);
}

// Gemma's shape with Qwen's normalizer too. JSON's quotes are written as apostrophes.
static const char DOCUMENT[] =
    "{'added_tokens': [{'id': 0, 'content': '<s>', 'special': true}, {'id': 1, 'content': '</s>', 'special': true},"
    "                  {'id': 12, 'content': '<think>'}],"
    " 'normalizer': {'type': 'Sequence', 'normalizers': ["
    "     {'type': 'NFC'}, {'type': 'Replace', 'pattern': {'String': ' '}, 'content': '▁'}]},"
    " 'post_processor': {'type': 'TemplateProcessing', 'special_tokens': {'<s>': {'ids': [0]}},"
    "                    'single': [{'SpecialToken': {'id': '<s>'}}, {'Sequence': {'id': 'A'}}]},"
    " 'decoder': {'type': 'Sequence', 'decoders': ["
    "     {'type': 'Replace', 'pattern': {'String': '▁'}, 'content': ' '}, {'type': 'ByteFallback'}]},"
    " 'model': {'byte_fallback': true, 'merges': ['▁ a', '< s', '<s >'], 'vocab': {'<s>': 0, '</s>': 1, 'a': 2,"
    "           '▁': 3, '▁a': 4, 'é': 5, '<': 6, 's': 7, '>': 8, '<s': 9, '<0xC3>': 10, '<0x9F>': 11}}}";

static void write_json(const char *folder, const char *name, const char *text) {
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_FREE char *json = format_string("%s", text);
    for (char *at = json; *at; at++)
        if (*at == '\'') *at = '"';
    OK(write_file(path, slice_of(json)));
}

// It has been through our own format, as a checkpoint's tokenizer has.
static Tokenizer *tokenizer_of_transformers(void) {
    AUTO_FREE char *folder = make_temporary_folder(NULL);
    write_json(folder, "tokenizer.json", DOCUMENT);
    write_json(folder, "tokenizer_config.json",
               "{'bos_token': '<s>', 'eos_token': '<s>', 'chat_template': [{'name': 'tool_use', 'template': 'T'}]}");
    write_json(folder, "special_tokens_map.json", "{'eos_token': {'content': '</s>'}}");
    write_json(folder, "config.json", "{'eos_token_id': 0}");
    write_json(folder, "generation_config.json", "{'eos_token_id': [1, 2], 'top_k': 20}");
    Tokenizer *original = tokenizer_load(folder);
    assert_non_null(original);
    AUTO_FREE char *path = path_join(folder, TOKENIZER_FILE);
    OK(tokenizer_save(original, path));
    tokenizer_free(original);
    Tokenizer *stored = tokenizer_load(path);
    assert_non_null(stored);
    remove_tree(folder);
    return stored;
}

static void assert_ids(Ints *ids, const char *expected) {
    AUTO_JSON json_t *list = json_loads(expected, 0, NULL);
    assert_ints_equal(ids, list);
    ids->count = 0;
}

TEST(what_the_settings_say) {
    Tokenizer *tokenizer = tokenizer_of_transformers();
    assert_int_equal(tokenizer->bos, 0);
    assert_ids(&tokenizer->end_tokens, "[1, 2]");
    assert_string_equal(json_text(tokenizer->named_tokens, "eos_token"), "</s>");
    assert_string_equal(json_text(tokenizer->chat_templates, "tool_use"), "T");
    assert_int_equal(json_integer_value(json_member(tokenizer->generation_config, "top_k")), 20);
    tokenizer_free(tokenizer);
}

TEST(only_a_raw_prompt_may_spell_special_tokens) {
    Tokenizer *tokenizer = tokenizer_of_transformers();
    AUTO(ints_free) Ints ids = {0};
    OK(tokenizer_encode(tokenizer, slice_of("<s><think>"), &ids));
    assert_ids(&ids, "[9, 8, 12]");
    OK(tokenizer_encode_prompt(tokenizer, slice_of("a</s>"), &ids));
    assert_ids(&ids, "[0, 2, 1]");
    tokenizer_free(tokenizer);

    Tokenizer *ours = golden_tokenizer();
    OK(tokenizer_encode_prompt(ours, slice_of("<|bos|>"), &ids));
    assert_int_equal(ids.items[0], ours->bos);
    assert_true(ids.count > 2);
    tokenizer_free(ours);
}

TEST(a_rendered_template_and_its_ranges) {
    Tokenizer *tokenizer = tokenizer_of_transformers();
    ByteRange of_template[] = {{0, 4}, {14, 18}}; // the first ends inside the second <s>
    ByteRanges spans = {.items = of_template, .count = COUNT_OF(of_template)};
    AUTO(ints_free) Ints ids = {0};
    AUTO(byte_ranges_free) ByteRanges ranges = {0};
    OK(tokenizer_encode_rendered(tokenizer, slice_of("<s><s> ae\xCC\x81 ß</s>"), &spans, &ids, &ranges));
    static const size_t boundaries[] = {0, 3, 5, 6, 8, 11, 12, 13, 14, 18};
    assert_int_equal(ranges.count + 1, COUNT_OF(boundaries));
    for (size_t i = 0; i < ranges.count; i++) {
        assert_int_equal(ranges.items[i].begin, boundaries[i]);
        assert_int_equal(ranges.items[i].end, boundaries[i + 1]);
    }

    OK(tokenizer_fit_to_model(tokenizer, 100));
    PUSH(&ids, 99);
    AUTO(text_free) Text text = {0};
    tokenizer_decode(tokenizer, ids.items, ids.count, &text);
    assert_string_equal(text.items, "<s><s> aé ß</s>");
    assert_ids(&ids, "[0, 9, 8, 4, 5, 3, 10, 11, 1, 99]");
    tokenizer_free(tokenizer);
}

RUN_TESTS(ONCE(golden_ids), ONCE(a_million_of_one_character), ONCE(white_space_is_unicodes),
          ONCE(what_the_settings_say), ONCE(only_a_raw_prompt_may_spell_special_tokens),
          ONCE(a_rendered_template_and_its_ranges))
