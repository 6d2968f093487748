#include "fuzz/fuzz.h"

#include <sys/resource.h>
#include <unistd.h>

#include "tokenizer/special_tokens.h"

static char *folder;
static Strings written;

// Whatever asks for much memory is then refused, and not slowly given it.
void claim_little_memory(void) { REQUIRE(!setrlimit(RLIMIT_RSS, &(struct rlimit){1, 1})); }

Target *target_named(const char *name) {
    static const struct {
        const char *name;
        Target *target;
    } all[] = {{"torch", fuzz_torch},     {"safetensors", fuzz_safetensors},
               {"parquet", fuzz_parquet}, {"archive", fuzz_archive},
               {"text", fuzz_text},       {"table", fuzz_table},
               {"bundle", fuzz_bundle},   {"tokenizer", fuzz_tokenizer},
               {"model", fuzz_model},     {"calculator", fuzz_calculator},
               {"request", fuzz_request}, {"dump", fuzz_dump},
               {"jinja", fuzz_jinja},     {"markdown", fuzz_markdown},
               {"schema", fuzz_schema}};
    for (int i = 0; i < COUNT_OF(all); i++)
        if (!strcmp(all[i].name, name)) return all[i].target;
    return NULL;
}

bool target_run(Target *target, Slice input) {
    error_set(ERROR_FAILURE, "%s", "");
    bool taken = target(input);
    REQUIRE(taken || *error_message() || target == fuzz_calculator);
    for (size_t i = 0; i < written.count; i++) unlink(written.items[i]);
    strings_free(&written);
    return taken;
}

Slice take_part(Slice *input) {
    const char *end = memmem(input->data, input->size, PART_BREAK, strlen(PART_BREAK));
    Slice part = {input->data, end ? (size_t)(end - input->data) : input->size};
    size_t used = part.size + (end ? strlen(PART_BREAK) : 0);
    *input = (Slice){input->data + used, input->size - used};
    return part;
}

static void remove_scratch(void) { remove_tree(folder); }

const char *scratch_folder(void) {
    if (!folder) REQUIRE((folder = make_temporary_folder(NULL)) && !atexit(remove_scratch));
    return folder;
}

// Not write_file, which waits for the disk.
const char *scratch_file(const char *name, Slice contents) {
    char *path = path_join(scratch_folder(), name);
    AUTO_FREE char *parent = path_folder(path);
    FILE *file = make_folders(parent) ? fopen(path, "wbe") : NULL;
    REQUIRE(file && fwrite(contents.data, 1, contents.size, file) == contents.size && !fclose(file));
    PUSH(&written, path);
    return path;
}

const Tokenizer *byte_tokenizer(void) {
    static Tokenizer *tokenizer;
    if (tokenizer) return tokenizer;
    tokenizer = tokenizer_new();
    tokenizer_add_pattern(tokenizer, NANOCHAT_SPLIT_PATTERN);
    for (int byte = 0; byte < 256; byte++) REQUIRE(tokenizer_add(tokenizer, (Slice){&(char){(char)byte}, 1}, false));
    const char *merged[] = {"he", "th", "the", " the", "  ", "aa", "aaaa"};
    for (int i = 0; i < COUNT_OF(merged); i++) REQUIRE(tokenizer_add(tokenizer, slice_of(merged[i]), false));
    for (int i = 0; i < SPECIAL_TOKEN_COUNT; i++)
        REQUIRE(tokenizer_add(tokenizer, slice_of(SPECIAL_TOKEN_NAMES[i]), true));
    REQUIRE(tokenizer_finish(tokenizer));
    return tokenizer;
}

void promise_broken(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: not so: %s (the last error: %s)\n", file, line, condition, error_message());
    abort();
}
