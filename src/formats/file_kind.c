// The endings of data files, and the look at a first line that stands in for one.
#include "formats/file_kind.h"

#include "formats/decompress.h"
#include "formats/json.h"
#include "formats/text_stream.h"

enum { MAX_FIRST_LINE_BYTES = 4 << 20 };

static const char *const JSON_ENDINGS[] = {".jsonl", ".json", ".ndjson", ".jl", ".jsonlines", ".ldjson", NULL};
static const char *const TAB_ENDINGS[] = {".tsv", ".tab", NULL};
static const char *const TABLE_ENDINGS[] = {".csv", ".tsv", ".tab", ".psv", NULL};
static const char *const TEXT_ENDINGS[] = {".txt", ".text", ".md", ".rst", NULL};
static const char *const PARQUET_ENDINGS[] = {".parquet", ".pq", NULL};

bool has_ending(const char *path, const char *const *endings) {
    AUTO_FREE char *uncompressed = duplicate(path, size_without_compression_ending(path));
    for (const char *const *ending = endings; *ending; ending++)
        if (ends_with(uncompressed, *ending)) return true;
    return false;
}

bool has_data_ending(const char *path) {
    return has_ending(path, JSON_ENDINGS) || has_ending(path, TABLE_ENDINGS) || has_ending(path, TEXT_ENDINGS) ||
           has_ending(path, PARQUET_ENDINGS);
}

bool is_parquet_file(const char *path) {
    if (ends_with(path, ".parquet")) return true;
    char magic[6] = "";
    FILE *file = fopen(path, "rbe");
    if (!file) return false;
    bool found = fread(magic, 1, 5, file) == 5 && !strcmp(magic, "PAR1\x15"); // and the first page header's first byte
    fclose(file);
    return found;
}

char separator_by_name(const char *path) { return has_ending(path, TAB_ENDINGS) ? '\t' : ','; }

// The first line that is not blank, trimmed. It is empty if the file can't be read.
static void read_first_line(const char *path, Text *out) {
    TextStream *stream = text_stream_open(path);
    Slice line;
    while (stream && !out->count && text_stream_peek_line(stream, MAX_FIRST_LINE_BYTES, &line) && line.size) {
        Slice trimmed = trim_blanks(line);
        text_append(out, trimmed.data, trimmed.size);
        text_stream_skip(stream, line.size);
    }
    text_stream_close(stream);
}

static FileKind kind_by_name(const char *path) {
    if (is_parquet_file(path)) return FILE_PARQUET;
    if (has_ending(path, JSON_ENDINGS)) return FILE_JSON;
    return has_ending(path, TABLE_ENDINGS) ? FILE_TABLE : FILE_TEXT;
}

FileKind file_kind(const char *path) {
    FileKind kind = kind_by_name(path);
    if (kind != FILE_TEXT) return kind;
    AUTO(text_free) Text line = {0};
    read_first_line(path, &line);
    json_error_t error;
    AUTO_JSON json_t *first = json_parse(text_slice(&line), JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    // A file that is named as text may be JSON that the model is to learn, unless its records are documents.
    bool is_record = has_ending(path, TEXT_ENDINGS) ? json_member(first, "text") != NULL : json_is_object(first);
    return is_record ? FILE_JSON : FILE_TEXT;
}

FileKind record_file_kind(const char *path) {
    FileKind kind = kind_by_name(path);
    if (kind != FILE_TEXT) return kind;
    AUTO(text_free) Text line = {0};
    read_first_line(path, &line);
    const char *start = text_slice(&line).data;
    bool opens_list = *start == '[' && strchr("{[\"", start[1 + strspn(start + 1, " ")]); // or the line ends there
    if (*start == '{' || opens_list) return FILE_JSON;
    return strchr(start, '\t') ? FILE_TABLE : FILE_TEXT; // Excel saves tab-separated text as .txt
}
