// `nanochat dataset`: downloads the first shards of a pretraining corpus into the base directory.
#include "cli/commands.h"
#include "cli/common.h"
#include "cli/output.h"
#include "data/downloads.h"
#include "data/files.h"
#include "os/progress.h"

// The flag's choices have made sure that there is one.
static const Dataset *dataset_named(const char *name) {
    const Dataset *dataset = DATASETS;
    while (strcmp(dataset->name, name) != 0) dataset++;
    return dataset;
}

// Without --data, training reads the first corpus that it finds, which may not be the one in `folder`.
static void note_if_training_reads_another(const char *folder) {
    AUTO(strings_free) Strings shards = {0};
    if (!find_shards(&shards)) return;
    AUTO_FREE char *used = path_folder(shards.items[0]);
    if (strcmp(used, folder) != 0)
        note("Training reads %s while that holds shards: move it away, or pass --data %s", used, folder);
}

static int64_t total_bytes(const Strings *files) {
    int64_t bytes = 0;
    for (size_t i = 0; i < files->count; i++) bytes += file_size(files->items[i]);
    return bytes;
}

static bool run(Flags *flags) {
    int64_t training_shards = -1;
    int64_t workers = DOWNLOAD_WORKERS;
    const char *name = DATASETS[0].name;
    flag_integer(flags, "num-files|n", &training_shards, -1, INT32_MAX,
                 "training shards of about 100 MB, besides the one for validation (default: all)");
    flag_integer(flags, "num-workers|w", &workers, 1, 256, "downloads at a time");
    flag_choice(flags, "corpus", &name, "climbmix|fineweb-edu", "ClimbMix is for non-commercial use only");
    if (!flags_parse(flags)) return false;

    const Dataset *dataset = dataset_named(name);
    AUTO_FREE char *folder = base_dir_path(dataset->folder);
    note("%s", dataset->licence);
    if (training_shards < 0) {
        note("Fetching all %lld shards, of about 100 MB each; -n takes fewer", dataset->last_shard + 1LL);
        training_shards = dataset->last_shard; // the last one is for validation
    }
    AUTO(strings_free) Strings files = {0};
    size_t downloaded;
    if (!dataset_files(dataset, training_shards, (int)workers, &files, &downloaded)) return false;

    int64_t bytes = total_bytes(&files);
    note("%zu shards (%zu new), %.1f MB: %s", files.count, downloaded, (double)bytes / 1e6, folder);
    note_if_training_reads_another(folder);
    if (flags->json)
        print_json(json_pack("{s:o, s:I, s:I, s:I}", "folder", json_from_path(folder), "shards",
                             (json_int_t)files.count, "downloaded", (json_int_t)downloaded, "bytes",
                             (json_int_t)bytes));
    return true;
}

const Command dataset_command = {
    .name = "dataset",
    .summary = "download shards of a pretraining corpus",
    .example = "nanochat dataset -n 8",
    .run = run,
};
