// Words the notes about a file's records.
#include "data/remarks.h"

#include <pthread.h>
#include <stdarg.h>

#include "base/hash.h"
#include "formats/excerpt.h"
#include "os/progress.h"

enum { MAX_SHOWN = 3, MAX_CAUSE_CHARACTERS = 600, MAX_RECORD_CHARACTERS = 100 };

static bool is_new(const char *key) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static StringTable said;
    pthread_mutex_lock(&lock);
    size_t count_before = said.keys.count;
    bool is_added = (size_t)string_table_add(&said, slice_of(key)) == count_before;
    pthread_mutex_unlock(&lock);
    return is_added;
}

void note_once(const char *key, const char *format, ...) {
    if (!is_new(key)) return;
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) return;
    note("%s", text);
    free(text);
}

void note_unused_fields(const char *path, const json_t *unused, const char *remark) {
    if (!json_object_size(unused)) return;
    AUTO(text_free) Text names = {0};
    add_key_list(&names, unused);
    note_once(names.items, "%s: not using %s%s", path, names.items, remark);
}

void note_overlap(size_t shared, size_t total, Purpose purpose) {
    bool is_test = purpose == PURPOSE_TESTING;
    if (shared == total && is_test)
        note("Warning: all of the training data is in the test data too, so a score on that says nothing of new "
             "examples");
    else if (shared == total)
        note("All of the training data is in the validation data too. A part of it is held out for validation instead");
    else if (shared)
        note("Not training on %zu of the examples, since they are in the %s data too", shared,
             is_test ? "test" : "validation");
}

void odd_records_add(OddRecords *odd, const json_t *record) {
    odd->odd++;
    if (odd->causes.count >= MAX_SHOWN) return;
    Text cause = {0};
    add_excerpt(&cause, slice_of(error_message()), MAX_CAUSE_CHARACTERS);
    AUTO_FREE char *written = record ? json_dumps(record, JSON_ENCODE_ANY) : NULL;
    if (written) {
        text_add(&cause, "\n    ");
        add_excerpt(&cause, slice_of(written), MAX_RECORD_CHARACTERS);
    }
    PUSH(&odd->causes, cause.items);
}

bool odd_records_check(const OddRecords *odd) {
    if (!odd->odd || 2 * odd->odd < odd->records) return true;
    const char *first = odd->causes.items[0];
    int cause_size = (int)strcspn(first, "\n");
    if (odd->records == 1) return fail("%.*s", cause_size, first);
    return fail("%.*s (%lld of %lld records cannot be used, which is too many to skip)", cause_size, first,
                (long long)odd->odd, (long long)odd->records);
}

void odd_records_note(const OddRecords *odd) {
    if (!odd->odd) return;
    AUTO(text_free) Text text = {0};
    text_printf(&text, "Skipped %lld of the %lld records of %s:", (long long)odd->odd, (long long)odd->records,
                odd->path);
    for (size_t i = 0; i < odd->causes.count; i++) text_printf(&text, "\n  %s", odd->causes.items[i]);
    if (odd->odd > MAX_SHOWN) text_printf(&text, "\n  and %lld more", (long long)odd->odd - MAX_SHOWN);
    note_once(text.items, "%s", text.items);
}

void odd_records_free(OddRecords *odd) { strings_free(&odd->causes); }
