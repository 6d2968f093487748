// Reads a file of a task's records as problems (see tasks.h), one at a time.
//
// In a user's own file, an odd record is skipped, counted and shown, and the file is refused if it is mostly odd. In
// one of upstream's tasks it is an error, since scores and shuffles depend on every record being there.
#pragma once

#include "data/remarks.h"
#include "data/tasks.h"

// Start from {0}.
typedef struct {
    const char *path;
    const ChatTask *task;
    DataReading reading;
    RecordFile file;
    OddRecords odd;
    json_t *gathered;      // the conversation of a file that is one list of messages
    int64_t unwanted;      // records that ask not to be trained on
    int64_t held_out;      // records whose "split" says that they are not for training
    const char *reply_key; // a field that gave a reply
} Examples;

typedef struct {
    json_t *problem;      // a new one; NULL if the record is odd, which the current error then explains
    const json_t *record; // as in the file, until the next call; NULL if it could not be parsed
    int64_t place;        // its line, or in Parquet its row
    bool is_end;
} Example;

bool examples_open(Examples *examples, const char *path, const ChatTask *task, const DataReading *reading);
void examples_close(Examples *examples); // even if opening failed

bool examples_next(Examples *examples, Example *example);
// For an example that proves odd later, as the current error explains. False if that must end the reading.
bool examples_reject(Examples *examples, int64_t place);
// After the last example: says what was skipped or not used, and fails if that was too much.
bool examples_finish(Examples *examples);
