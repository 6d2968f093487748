// Where each kind of public data comes from, and where it is kept. net/fetch.h does the downloading.
#include "data/downloads.h"

#include "formats/archive.h"
#include "formats/json.h"
#include "formats/parquet.h"
#include "net/fetch.h"
#include "net/http.h"
#include "net/hub.h"
#include "os/progress.h"

static const char EVAL_BUNDLE_URL[] = "https://karpathy-public.s3.us-west-2.amazonaws.com/eval_bundle.zip";

const Dataset DATASETS[DATASET_COUNT] = {
    {
        .name = "climbmix",
        .repo = "karpathy/climbmix-400b-shuffle",
        .folder = "base_data_climbmix",
        .licence =
            "ClimbMix is licensed CC BY-NC, for non-commercial use only; --corpus fineweb-edu is the alternative",
        .last_shard = 6542,
    },
    {
        .name = "fineweb-edu",
        .repo = "karpathy/fineweb-edu-100b-shuffle",
        .folder = "base_data",
        .licence = "FineWeb-Edu is licensed ODC-By, which asks for attribution",
        .last_shard = 1822,
    },
};

// A Parquet file ends with its index, so one that was cut short does not open.
static bool is_whole_parquet(const char *path) {
    AUTO(file_unmap) Slice contents = {0};
    if (!file_map(path, &contents)) return false;
    Parquet *parquet = parquet_open(contents);
    if (!parquet) return false;
    parquet_close(parquet);
    return true;
}

static void add_copies(Strings *to, const Strings *from) {
    for (size_t i = 0; i < from->count; i++) PUSH(to, format_string("%s", from->items[i]));
}

// ---- The pretraining corpus ----

static void add_shard(Fetch *fetch, const Dataset *dataset, int64_t number) {
    AUTO_FREE char *folder = base_dir_path(dataset->folder);
    AUTO_FREE char *name = format_string("shard_%05lld.parquet", (long long)number);
    AUTO_FREE char *route = format_string("datasets/%s/resolve/main/%s", dataset->repo, name);
    fetch_add(fetch, hub_url(route), path_join(folder, name));
}

bool dataset_files(const Dataset *dataset, int64_t count, int workers, Strings *files, size_t *fetched) {
    AUTO(fetch_free) Fetch fetch = {.token = hub_token(), .workers = workers, .check = is_whole_parquet};
    // The validation shard comes first, so that training can start on a download that is still going.
    add_shard(&fetch, dataset, dataset->last_shard);
    for (int64_t number = 0; number < MIN(count, dataset->last_shard); number++) add_shard(&fetch, dataset, number);
    if (!fetch_run(&fetch)) return false;
    add_copies(files, &fetch.paths);
    *fetched = fetch.fetched;
    return true;
}

// ---- Chat tasks ----

// Succeeds only if every shard that the manifest lists is there and whole.
static bool read_manifest(const char *manifest, const char *folder, Strings *paths) {
    AUTO_JSON json_t *names = json_load_file(manifest, 0, NULL);
    for (size_t i = 0; i < json_array_size(names); i++) {
        Slice name = json_slice(json_array_get(names, i));
        if (!is_plain_name(name.data, name.size)) return fail("%s lists something that is no file's name", manifest);
        PUSH(paths, path_join(folder, name.data));
        if (!is_whole_parquet(paths->items[i])) return fail_in("its shard %s", name.data);
    }
    if (!paths->count) return fail("%s is not a list of shards", manifest);
    return true;
}

// Moves a listed URL to the endpoint in use. A mirror's listings name the hub's own host, and the access token must go
// to the endpoint alone. NULL if the URL is not that of a data set's file.
static char *url_at_endpoint(const char *listed) {
    if (!listed) return NULL;
    const char *route = strstr(listed, "/api/datasets/");
    if (!route) route = strstr(listed, "/datasets/");
    return route ? hub_url(route + 1) : NULL;
}

// Asks the hub for a split's Parquet files, and adds them to `fetch`.
static bool list_shards(const char *route, const char *folder, Fetch *fetch) {
    AUTO_FREE char *url = hub_url(route);
    AUTO(text_free) Text body = {0};
    Resource resource = {.url = url, .token = fetch->token, .is_patient = true};
    if (!http_get(resource, &body)) return hub_explain_refusal();
    AUTO_JSON json_t *listing = json_parse(text_slice(&body), 0, &(json_error_t){0});
    for (size_t i = 0; i < json_array_size(listing); i++) {
        char *shard = url_at_endpoint(json_string_value(json_array_get(listing, i)));
        if (!shard) return fail("%s lists something that is not a data set's file", url);
        fetch_add(fetch, shard, format_string("%s/%05zu.parquet", folder, i));
    }
    if (!fetch->urls.count) return fail("%s: the reply is not a list of Parquet files", url);
    return true;
}

static bool write_manifest(const char *manifest, const Strings *paths) {
    AUTO_JSON json_t *names = json_array();
    for (size_t i = 0; i < paths->count; i++) json_array_append_new(names, json_string(path_name(paths->items[i])));
    return json_save(manifest, names);
}

static char *task_folder(const char *repo, const char *subset, const char *split) {
    int owner_size = (int)strcspn(repo, "/"); // a repo is "owner/name"
    const char *name = repo + owner_size + 1;
    AUTO_FREE char *relative = format_string("task_data/%.*s--%s/%s/%s", owner_size, repo, name, subset, split);
    return base_dir_path(relative);
}

bool task_files(const char *repo, const char *subset, const char *split, Strings *files) {
    if (!is_hub_name(repo) || !is_plain_name(subset, strlen(subset)) || !is_plain_name(split, strlen(split)))
        return fail("%s, %s, %s does not name a split of a data set", repo, subset, split);
    AUTO_FREE char *folder = task_folder(repo, subset, split);
    AUTO_FREE char *manifest = path_join(folder, "manifest.json");
    AUTO(strings_free) Strings listed = {0};
    if (read_manifest(manifest, folder, &listed)) {
        add_copies(files, &listed);
        return true;
    }

    if (is_file(manifest)) note("%s must be fetched again: %s", folder, error_message());
    if (is_offline()) return fail("%s is not in %s, and HF_HUB_OFFLINE is set", repo, folder);
    note("Downloading %s (%s, %s)", repo, subset, split);
    AUTO(fetch_free) Fetch fetch = {.token = hub_token(), .workers = DOWNLOAD_WORKERS, .check = is_whole_parquet};
    AUTO_FREE char *route = format_string("api/datasets/%s/parquet/%s/%s", repo, subset, split);
    if (!list_shards(route, folder, &fetch)) return false;
    if (!fetch_run(&fetch)) return false;
    if (!write_manifest(manifest, &fetch.paths)) return false;
    add_copies(files, &fetch.paths);
    return true;
}

// ---- The eval bundle ----

static bool download_eval_bundle(const char *folder) {
    const char *url = environment("NANOCHAT_EVAL_BUNDLE_URL");
    if (!url) url = EVAL_BUNDLE_URL;
    AUTO(fetch_free) Fetch fetch = {.workers = 1, .check = archive_check};
    fetch_add(&fetch, format_string("%s", url), base_dir_path("eval_bundle.zip"));
    if (!fetch_run(&fetch)) return false;
    return archive_extract(fetch.paths.items[0], "eval_bundle/", EVAL_BUNDLE_TASKS, folder);
}

char *eval_bundle_folder(void) {
    AUTO_FREE char *folder = base_dir_path("eval_bundle");
    AUTO_FREE char *task_list = path_join(folder, EVAL_BUNDLE_TASKS);
    if (!is_file(task_list) && !download_eval_bundle(folder)) {
        error_set(ERROR_CONTEXT, "%s is not there", task_list);
        return NULL;
    }
    return format_string("%s", folder);
}
