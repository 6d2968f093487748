// What the readers of records tell the user: which records were odd and skipped, and which fields were not used.
#pragma once

#include "data/dataset_folder.h"
#include "formats/json.h"

// A file is read again in each epoch, and a data set may have many that are alike. So a note is printed only the first
// time that its `key` comes up.
void note_once(const char *key, const char *format, ...) PRINTF_LIKE(2);

// `unused` has the fields' names as its keys. `remark` ends the note, and may be "".
void note_unused_fields(const char *path, const json_t *unused, const char *remark);

// Says what is done about the `shared` of `total` training examples that are also held out, for that purpose.
void note_overlap(size_t shared, size_t total, Purpose purpose);

// One file's count of odd records. Start from {.path}.
typedef struct {
    const char *path;
    int64_t records; // all that were read, odd ones too
    int64_t odd;
    Strings causes; // of the first few, with their places
} OddRecords;

// The current error says why, and where. `record` is shown too, unless it is NULL.
void odd_records_add(OddRecords *odd, const json_t *record);
// Fails if half of the records or more are odd, since the file is then more likely misread than flawed.
bool odd_records_check(const OddRecords *odd);
void odd_records_note(const OddRecords *odd);
void odd_records_free(OddRecords *odd);
