// Slides a passage over a document a line at a time, and looks each one up by its hash.
#include "data/shared_text.h"

#include "formats/text_stream.h"

enum { BYTES_PER_ENTRY = 100 }; // in a table that has just grown, at most

void shared_text_free(SharedText *shared) {
    string_table_free(&shared->documents);
    string_table_free(&shared->passages);
    ints_free(&shared->copies);
    *shared = (SharedText){0};
}

// Space at either end is left out: a text file ends its line where a record does not, and a table trims its cells.
static uint64_t hash_of_lines(Slice lines) { return short_hash(trim_blanks(lines)); }

static int32_t find_lines(const StringTable *table, Slice lines) {
    uint64_t hash = hash_of_lines(lines);
    return string_table_find(table, (Slice){(const char *)&hash, sizeof hash});
}

static void add_lines(StringTable *table, Slice lines) {
    uint64_t hash = hash_of_lines(lines);
    string_table_add(table, (Slice){(const char *)&hash, sizeof hash});
}

// Where the line that has the byte at `offset` ends, after its newline.
static size_t line_end(Slice text, size_t offset) {
    return offset + first_line((Slice){text.data + offset, text.size - offset}).size;
}

// The passage that begins with the line at `start`. It is empty if too little text is left.
static Slice passage_at(Slice text, size_t start) {
    size_t end = start + MIN_SHARED_BYTES <= text.size ? line_end(text, start + MIN_SHARED_BYTES - 1) : start;
    return (Slice){text.data + start, end - start};
}

bool shared_text_add(SharedText *shared, Slice held_out) {
    shared->budget.what = "the index of the validation and test text so far";
    if (!budget_take(&shared->budget, BYTES_PER_ENTRY)) return false;
    add_lines(&shared->documents, held_out);
    for (size_t start = 0; start + MIN_SHARED_BYTES <= held_out.size; start = line_end(held_out, start)) {
        if (!budget_take(&shared->budget, BYTES_PER_ENTRY)) return false;
        add_lines(&shared->passages, passage_at(held_out, start));
        if (shared->copies.count < shared->passages.keys.count) PUSH(&shared->copies, 0);
    }
    return true;
}

void shared_text_count(SharedText *shared, Slice training) {
    if (find_lines(&shared->documents, training) >= 0) shared->has_any = true;
    for (size_t start = 0; start + MIN_SHARED_BYTES <= training.size; start = line_end(training, start)) {
        int32_t index = find_lines(&shared->passages, passage_at(training, start));
        if (index < 0) continue;
        shared->has_any = true;
        if (shared->copies.items[index] <= MAX_SHARED_COPIES) shared->copies.items[index]++;
    }
}

static bool is_to_be_cut(const SharedText *shared, Slice passage) {
    int32_t index = passage.size ? find_lines(&shared->passages, passage) : -1;
    return index >= 0 && shared->copies.items[index] <= MAX_SHARED_COPIES;
}

size_t shared_text_cut(const SharedText *shared, char *training, size_t size) {
    if (!shared) return size;
    Slice text = {training, size};
    if (find_lines(&shared->documents, text) >= 0) return 0;
    size_t kept = 0;
    size_t cut_until = 0;
    for (size_t start = 0; start < size;) {
        size_t end = line_end(text, start);
        Slice passage = passage_at(text, start);
        if (is_to_be_cut(shared, passage)) cut_until = start + passage.size;
        if (start >= cut_until) { // a line moves only backwards, over text that has been looked at
            memmove(training + kept, training + start, end - start);
            kept += end - start;
        }
        start = end;
    }
    return kept;
}
