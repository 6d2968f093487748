// Reads the older pair of files, vocab.json and merges.txt. They don't say how to split text. That is decided by the
// tokenizer's class in Transformers, and we know GPT-2's and Qwen2's.
#include "tokenizer/stage_json.h"
#include "tokenizer/transformers.h"

static const char QWEN2_PATTERN[] = "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}"
                                    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";

static json_t *byte_level(bool splits) {
    return json_pack("{s:s, s:b, s:b, s:b}", "type", "ByteLevel", "add_prefix_space", false, "trim_offsets", false,
                     "use_regex", splits);
}

static bool add_stages(json_t *root, const Tokenizer *tokenizer) {
    static const char *const unsupported[] = {"add_prefix_space", "add_bos_token", "add_eos_token"};
    for (int i = 0; i < COUNT_OF(unsupported); i++)
        if (!check_not_set(source_file(tokenizer, TOKENIZER_CONFIG_FILE), unsupported[i])) return false;
    const char *class_name = tokenizer_class_of(tokenizer);
    json_object_set_new(root, "decoder", byte_level(false));
    if (starts_with(class_name, "GPT2Tokenizer")) {
        json_object_set_new(root, "pre_tokenizer", byte_level(true));
        return true;
    }
    if (!starts_with(class_name, "Qwen2Tokenizer"))
        return fail("without a tokenizer.json, the tokenizer_class must be GPT2Tokenizer or Qwen2Tokenizer");
    json_t *split = json_pack("{s:s, s:{s:s}, s:s, s:b}", "type", "Split", "pattern", "Regex", QWEN2_PATTERN,
                              "behavior", "Isolated", "invert", false);
    json_object_set_new(root, "normalizer", json_pack("{s:s}", "type", "NFC"));
    json_object_set_new(root, "pre_tokenizer",
                        json_pack("{s:s, s:[oo]}", "type", "Sequence", "pretokenizers", split, byte_level(false)));
    return true;
}

// A merge on each line, perhaps after a line with the version.
static bool read_merges(const char *path, json_t *merges) {
    AUTO(file_unmap) Slice contents = {0};
    if (!file_map(path, &contents)) return false;
    if (utf8_valid_prefix(contents) < contents.size) return fail("%s is not UTF-8", path);
    const char *end = contents.data + contents.size;
    for (const char *at = contents.data; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        Slice line = {at, (size_t)((newline ? newline : end) - at)};
        bool is_version = at == contents.data && memmem(line.data, line.size, "#version", strlen("#version"));
        at = newline ? newline + 1 : end;
        if (line.size && line.data[line.size - 1] == '\r') line.size--;
        if (json_array_size(merges) == MAX_JSON_VALUES)
            return fail("%s has more than the limit of %d merges", path, MAX_JSON_VALUES);
        if (line.size && !is_version) json_array_append_new(merges, json_stringn(line.data, line.size));
    }
    return true;
}

json_t *read_vocab_and_merges(const char *folder, json_t *vocab, const Tokenizer *tokenizer) {
    AUTO_JSON json_t *root = json_pack("{s:s, s:[]}", "version", "1.0", "added_tokens");
    if (!add_stages(root, tokenizer)) return NULL;
    AUTO_FREE char *merges_path = path_join(folder, MERGES_FILE);
    AUTO_JSON json_t *merges = json_array();
    if (!read_merges(merges_path, merges)) return NULL;
    json_object_set_new(root, "model", json_pack("{s:s, s:O, s:O}", "type", "BPE", "vocab", vocab, "merges", merges));
    return json_incref(root);
}
