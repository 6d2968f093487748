// The public data of a run, kept under the base directory in upstream's layout. What is there and whole needs no
// network. HF_TOKEN, HF_ENDPOINT and HF_HUB_OFFLINE are honoured.
#pragma once

#include "os/file.h"

enum { DOWNLOAD_WORKERS = 4, DATASET_COUNT = 2 };

// A pretraining corpus. Its last shard is for validation.
typedef struct {
    const char *name, *repo, *folder, *licence;
    int64_t last_shard;
} Dataset;
extern const Dataset DATASETS[DATASET_COUNT]; // training reads the first of them that is here

// Adds the paths of the first `count` training shards and of the last shard. `fetched` gets how many were not here.
bool dataset_files(const Dataset *dataset, int64_t count, int workers, Strings *files, size_t *fetched);

// Adds the paths of a task's Parquet shards, in order. They lie in task_data/<owner>--<name>/<subset>/<split>/, and
// count as there once that folder's manifest.json lists their names.
bool task_files(const char *repo, const char *subset, const char *split, Strings *files);

#define EVAL_BUNDLE_TASKS "core.yaml"
// CORE's data, from $NANOCHAT_EVAL_BUNDLE_URL if that is set. The caller frees the path.
char *eval_bundle_folder(void);
