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
    {"climbmix", "karpathy/climbmix-400b-shuffle", "base_data_climbmix",
     "ClimbMix is licensed CC BY-NC, for non-commercial use only; --corpus fineweb-edu is the alternative", 6542},
    {"fineweb-edu", "karpathy/fineweb-edu-100b-shuffle", "base_data",
     "FineWeb-Edu is licensed ODC-By, which asks for attribution", 1822},
};

static bool has_parquet_footer(const char *path) {
    AUTO(file_unmap) Slice contents = {0};
    Parquet *parquet = file_map(path, &contents) ? parquet_open(contents) : NULL;
    bool ok = parquet;
    parquet_close(parquet);
    return ok;
}

static void add_copies(Strings *to, const Strings *from) {
    for (size_t i = 0; i < from->count; i++) PUSH(to, format_string("%s", from->items[i]));
}

bool dataset_files(const Dataset *dataset, int64_t count, int workers, Strings *files, size_t *fetched) {
    AUTO(fetch_free) Fetch fetch = {.token = hub_token(), .workers = workers, .check = has_parquet_footer};
    AUTO_FREE char *folder = base_dir_path(dataset->folder);
    // The validation shard comes first, so that training can start on a download that is still going.
    for (int64_t i = -1; i < MIN(count, dataset->last_shard); i++) {
        AUTO_FREE char *name = format_string("shard_%05lld.parquet", (long long)(i < 0 ? dataset->last_shard : i));
        AUTO_FREE char *route = format_string("datasets/%s/resolve/main/%s", dataset->repo, name);
        fetch_add(&fetch, hub_url(route), path_join(folder, name));
    }
    if (!fetch_run(&fetch)) return false;
    add_copies(files, &fetch.paths);
    *fetched = fetch.fetched;
    return true;
}

static bool read_manifest(const char *manifest, const char *folder, Strings *paths) {
    AUTO_JSON json_t *names = json_load_file(manifest, 0, NULL);
    for (size_t i = 0; i < json_array_size(names); i++) {
        Slice name = json_slice(json_array_get(names, i));
        if (!is_plain_name(name.data, name.size)) return fail("%s lists something that is no file's name", manifest);
        PUSH(paths, path_join(folder, name.data));
        if (!has_parquet_footer(paths->items[i])) return fail_in("its shard %s", name.data);
    }
    return paths->count || fail("%s is not a list of shards", manifest);
}

// A mirror passes on the hub's own addresses. Only their paths are used, so the token goes to the endpoint alone.
static char *url_at_endpoint(const char *listed) {
    const char *route = listed ? strstr(listed, "/api/datasets/") : NULL;
    if (listed && !route) route = strstr(listed, "/datasets/");
    return route ? hub_url(route + 1) : NULL;
}

static bool list_shards(const char *route, const char *folder, Fetch *fetch) {
    AUTO_FREE char *url = hub_url(route);
    AUTO(text_free) Text body = {0};
    if (!http_get((Resource){url, fetch->token, .is_patient = true}, &body)) return hub_explain_refusal();
    AUTO_JSON json_t *listing = json_parse(text_slice(&body), 0, &(json_error_t){0});
    for (size_t i = 0; i < json_array_size(listing); i++) {
        char *shard = url_at_endpoint(json_string_value(json_array_get(listing, i)));
        if (!shard) return fail("%s lists something that is not a data set's file", url);
        fetch_add(fetch, shard, format_string("%s/%05zu.parquet", folder, i));
    }
    return fetch->urls.count || fail("%s: the reply is not a list of Parquet files", url);
}

static bool write_manifest(const char *manifest, const Strings *paths) {
    AUTO_JSON json_t *names = json_array();
    for (size_t i = 0; i < paths->count; i++) json_array_append_new(names, json_string(path_name(paths->items[i])));
    return json_save(manifest, names);
}

bool task_files(const char *repo, const char *subset, const char *split, Strings *files) {
    if (!is_hub_name(repo) || !is_plain_name(subset, strlen(subset)) || !is_plain_name(split, strlen(split)))
        return fail("%s, %s, %s does not name a split of a data set", repo, subset, split);
    int owner_size = (int)strcspn(repo, "/");
    AUTO_FREE char *name =
        format_string("task_data/%.*s--%s/%s/%s", owner_size, repo, repo + owner_size + 1, subset, split);
    AUTO_FREE char *folder = base_dir_path(name);
    AUTO_FREE char *manifest = path_join(folder, "manifest.json");
    AUTO(strings_free) Strings listed = {0};
    if (read_manifest(manifest, folder, &listed)) {
        add_copies(files, &listed);
        return true;
    }
    if (is_file(manifest)) note("%s must be fetched again: %s", folder, error_message());
    if (is_offline()) return fail("%s is not in %s, and HF_HUB_OFFLINE is set", repo, folder);
    note("Downloading %s (%s, %s)", repo, subset, split);
    AUTO(fetch_free) Fetch fetch = {.token = hub_token(), .workers = DOWNLOAD_WORKERS, .check = has_parquet_footer};
    AUTO_FREE char *route = format_string("api/datasets/%s/parquet/%s/%s", repo, subset, split);
    if (!list_shards(route, folder, &fetch) || !fetch_run(&fetch) || !write_manifest(manifest, &fetch.paths))
        return false;
    add_copies(files, &fetch.paths);
    return true;
}

char *eval_bundle_folder(void) {
    AUTO_FREE char *folder = base_dir_path("eval_bundle");
    AUTO_FREE char *tasks = path_join(folder, EVAL_BUNDLE_TASKS);
    const char *url = environment("NANOCHAT_EVAL_BUNDLE_URL");
    AUTO(fetch_free) Fetch fetch = {.workers = 1, .check = archive_check};
    fetch_add(&fetch, format_string("%s", url ? url : EVAL_BUNDLE_URL), base_dir_path("eval_bundle.zip"));
    if (is_file(tasks) ||
        (fetch_run(&fetch) && archive_extract(fetch.paths.items[0], "eval_bundle/", EVAL_BUNDLE_TASKS, folder)))
        return format_string("%s", folder);
    fail_in("%s is not there", tasks);
    return NULL;
}
