// Sorts the files of a data set's folder by their names.
#pragma once

#include "data/reading.h"
#include "os/file.h"

typedef enum {
    PURPOSE_TRAINING,
    PURPOSE_VALIDATION,
    PURPOSE_TESTING,
    PURPOSE_COUNT,
    PURPOSE_UNSAID = PURPOSE_COUNT
} Purpose;

// What a name such as "valid-00001.parquet", "TestSet.csv" or "dev" says that its data is for.
Purpose purpose_of_name(const char *name);

// Start from {0}. Files whose names say nothing are for training.
typedef struct {
    Strings files[PURPOSE_COUNT];
} DatasetFolder;

// A note names what is passed over: the card, metadata, and files of other kinds. It fails if no data is left.
bool dataset_folder_read(const char *path, DataKind kind, DatasetFolder *folder);
void dataset_folder_free(DatasetFolder *folder);
