// Downloads public data: the pretraining corpus, the chat tasks and CORE's tasks. It is kept under the base directory,
// in upstream's layout, and what is there and whole needs no network. HF_TOKEN, HF_ENDPOINT and HF_HUB_OFFLINE are
// honoured.
#pragma once

#include "os/file.h"

enum { DOWNLOAD_WORKERS = 4, DATASET_COUNT = 2 };

// A pretraining corpus, published as numbered Parquet files called shards.
typedef struct {
    const char *name;
    const char *repo;    // on the Hugging Face hub
    const char *folder;  // under the base directory
    const char *licence; // a sentence to show the user
    int64_t last_shard;  // the number of the last, which is for validation
} Dataset;
extern const Dataset DATASETS[DATASET_COUNT]; // training reads the first of them that is downloaded

// Adds the paths of the validation shard and of the first `count` training shards. `fetched` gets how many of them had
// to be downloaded.
bool dataset_files(const Dataset *dataset, int64_t count, int workers, Strings *files, size_t *fetched);

// Adds the paths of a task's Parquet shards, in order. They lie in task_data/<owner>--<name>/<subset>/<split>/, and
// count as downloaded once that folder's manifest.json lists their names.
bool task_files(const char *repo, const char *subset, const char *split, Strings *files);

// The eval bundle is upstream's archive of the data for CORE (eval/core.h). This file in it lists the tasks.
#define EVAL_BUNDLE_TASKS "core.yaml"
// The unpacked bundle's path, which the caller frees. It comes from $NANOCHAT_EVAL_BUNDLE_URL if that is set.
char *eval_bundle_folder(void);
