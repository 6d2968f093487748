#include "cli/commands.h"
#include "cli/common.h"
#include "cli/output.h"
#include "data/downloads.h"
#include "data/files.h"
#include "os/progress.h"

static void warn_if_passed_over(const char *folder) {
    AUTO(strings_free) Strings shards = {0};
    AUTO_FREE char *used = find_shards(&shards) ? path_folder(shards.items[0]) : NULL;
    if (used && strcmp(used, folder) != 0)
        note("Training reads %s while that holds shards: move it away, or pass --data %s", used, folder);
}

static bool run(Flags *flags) {
    int64_t count = -1, workers = DOWNLOAD_WORKERS;
    const char *name = DATASETS[0].name;
    flag_integer(flags, "num-files|n", &count, -1, INT32_MAX,
                 "training shards of about 100 MB, besides the one for validation (default: all)");
    flag_integer(flags, "num-workers|w", &workers, 1, 256, "downloads at a time");
    flag_choice(flags, "corpus", &name, "climbmix|fineweb-edu", "ClimbMix is for non-commercial use only");
    if (!flags_parse(flags)) return false;
    const Dataset *dataset = DATASETS;
    while (strcmp(dataset->name, name) != 0) dataset++;
    AUTO_FREE char *folder = base_dir_path(dataset->folder);
    note("%s", dataset->licence);
    if (count < 0) note("Fetching all %lld shards, of about 100 MB each; -n takes fewer", dataset->last_shard + 1LL);

    AUTO(strings_free) Strings files = {0};
    size_t fetched;
    if (!dataset_files(dataset, count < 0 ? dataset->last_shard : count, (int)workers, &files, &fetched)) return false;
    int64_t bytes = 0;
    for (size_t i = 0; i < files.count; i++) bytes += file_size(files.items[i]);
    note("%zu shards (%zu new), %.1f MB: %s", files.count, fetched, (double)bytes / 1e6, folder);
    warn_if_passed_over(folder);
    if (flags->json)
        print_json(json_pack("{s:o, s:I, s:I, s:I}", "folder", json_from_path(folder), "shards",
                             (json_int_t)files.count, "downloaded", (json_int_t)fetched, "bytes", (json_int_t)bytes));
    return true;
}

const Command dataset_command = {"dataset", "download shards of a pretraining corpus", "nanochat dataset -n 8", run};
