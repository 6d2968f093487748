// The words for each split are those that Hugging Face's `datasets` library looks for.
#include "data/dataset_folder.h"

#include <ctype.h>
#include <strings.h>

#include "chat/record_fields.h"
#include "data/files.h"
#include "formats/file_kind.h"
#include "formats/text_stream.h"
#include "os/progress.h"

static const struct {
    const char *word;
    Purpose purpose;
} SPLIT_WORDS[] = {
    {"train", PURPOSE_TRAINING},        {"training", PURPOSE_TRAINING},  {"trainset", PURPOSE_TRAINING},
    {"validation", PURPOSE_VALIDATION}, {"valid", PURPOSE_VALIDATION},   {"val", PURPOSE_VALIDATION},
    {"dev", PURPOSE_VALIDATION},        {"valset", PURPOSE_VALIDATION},  {"devset", PURPOSE_VALIDATION},
    {"test", PURPOSE_TESTING},          {"testing", PURPOSE_TESTING},    {"testset", PURPOSE_TESTING},
    {"eval", PURPOSE_TESTING},          {"evaluation", PURPOSE_TESTING}, {"holdout", PURPOSE_TESTING},
    {"heldout", PURPOSE_TESTING},
};

// What tools write beside a data set.
static const char *const METADATA_NAMES[] = {
    "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "dataset-metadata.json",
    "state.json",        "manifest.json",      "croissant.json",    NULL};
// The names of a card and its like, before their endings.
static const char *const CARD_NAMES[] = {"readme", "license", "licence", "citation", "changelog", "notice", NULL};
static const char *const PROSE_ENDINGS[] = {".md", ".rst", NULL};

// ---- Names ----

static Purpose purpose_of_word(Slice word) {
    for (int i = 0; i < COUNT_OF(SPLIT_WORDS); i++)
        if (word.size == strlen(SPLIT_WORDS[i].word) && !strncasecmp(word.data, SPLIT_WORDS[i].word, word.size))
            return SPLIT_WORDS[i].purpose;
    return PURPOSE_UNSAID;
}

// A word is a run of letters, and in "myTestSet" a capital starts a new one.
static size_t word_size(const char *text) {
    size_t size = 0;
    while (isalpha((unsigned char)text[size]) || (unsigned char)text[size] >= 0x80) {
        if (size && isupper((unsigned char)text[size]) && islower((unsigned char)text[size - 1])) break;
        size++;
    }
    return size;
}

// The last such word counts, so that in a path the file's own name outweighs its folders'.
Purpose purpose_of_name(const char *name) {
    Purpose purpose = PURPOSE_UNSAID;
    while (*name) {
        size_t size = word_size(name);
        Purpose said = purpose_of_word((Slice){name, size});
        if (said != PURPOSE_UNSAID) purpose = said;
        name += MAX(size, 1);
    }
    return purpose;
}

// The same, but counting only a file or folder that is named for its split and nothing else, such as "test-01.txt".
static Purpose purpose_of_plain_name(const char *name) {
    Purpose purpose = PURPOSE_UNSAID;
    while (*name) {
        size_t size = word_size(name);
        const char *after = name + size + strspn(name + size, "0123456789-_ ");
        Purpose said = strchr("./", *after) ? purpose_of_word((Slice){name, size}) : PURPOSE_UNSAID;
        if (said != PURPOSE_UNSAID) purpose = said;
        name += strcspn(name, "/");
        name += strspn(name, "/");
    }
    return purpose;
}

// ---- What is not data ----

static bool has_card_name(const char *path) {
    const char *name = path_name(path);
    AUTO_FREE char *stem = duplicate(name, strcspn(name, "."));
    return is_among(stem, CARD_NAMES);
}

// A card on the hub starts with settings in YAML.
static bool starts_with_settings(const char *path) {
    TextStream *stream = text_stream_open(path);
    Slice line;
    bool found = stream && text_stream_peek_line(stream, 1, &line) && slice_equal(trim_blanks(line), slice_of("---"));
    text_stream_close(stream);
    return found;
}

static bool is_readable_data(const char *path, DataKind kind) {
    if (!has_data_ending(path) || !is_file(path) || file_size(path) <= 0) return false;
    if (is_among(path_name(path), METADATA_NAMES)) return false;
    return kind == DATA_TEXT || record_file_kind(path) != FILE_TEXT;
}

// In a folder of nothing but Markdown, a README is one more page.
static bool has_more_than_prose(const Strings *files) {
    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->items[i];
        if (has_data_ending(path) && !has_ending(path, PROSE_ENDINGS) && !has_card_name(path)) return true;
    }
    return false;
}

// ---- The folder ----

// "blood-test.txt" is no split. So a text file's name is searched for such words only if another's says "train".
static void sort_by_purpose(const char *folder_path, const Strings *files, DatasetFolder *folder) {
    size_t prefix = strlen(folder_path);
    bool names_training = false;
    for (size_t i = 0; i < files->count; i++)
        if (!has_ending(files->items[i], PROSE_ENDINGS) &&
            purpose_of_name(files->items[i] + prefix) == PURPOSE_TRAINING)
            names_training = true;
    for (size_t i = 0; i < files->count; i++) {
        const char *path = files->items[i];
        Purpose purpose = purpose_of_name(path + prefix);
        if (purpose != PURPOSE_UNSAID && !names_training && file_kind(path) == FILE_TEXT)
            purpose = purpose_of_plain_name(path + prefix);
        PUSH(&folder->files[purpose == PURPOSE_UNSAID ? PURPOSE_TRAINING : purpose], format_string("%s", path));
    }
}

bool dataset_folder_read(const char *path, DataKind kind, DatasetFolder *folder) {
    AUTO(strings_free) Strings all = {0};
    if (!list_files_under(path, &all)) return false;
    bool is_data_set = has_more_than_prose(&all);
    AUTO(strings_free) Strings data = {0};
    AUTO(strings_free) Strings cards = {0};
    AUTO(strings_free) Strings others = {0};
    for (size_t i = 0; i < all.count; i++) {
        const char *file = all.items[i];
        bool is_card = has_card_name(file) && is_file(file) && (is_data_set || starts_with_settings(file));
        Strings *list = is_card ? &cards : is_readable_data(file, kind) ? &data : &others;
        if (list == &data && !check_data_file(file)) return false;
        PUSH(list, format_string("%s", file));
    }
    if (!data.count)
        return fail("%s holds no %s.jsonl, .json, .csv, .tsv or .parquet file with data", path,
                    kind == DATA_TEXT ? ".txt, .md, .rst, " : "");
    if (cards.count == 1) note("Passed over %s, which describes the data", cards.items[0]);
    if (cards.count > 1) note("Passed over %zu files that describe the data, such as %s", cards.count, cards.items[0]);
    if (others.count)
        note("Passed over %zu files that are empty or of another kind, such as %s", others.count, others.items[0]);
    sort_by_purpose(path, &data, folder);
    return true;
}

void dataset_folder_free(DatasetFolder *folder) {
    for (int purpose = 0; purpose < PURPOSE_COUNT; purpose++) strings_free(&folder->files[purpose]);
}
