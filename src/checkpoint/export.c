// The checks that come before an export writes anything.
#include "checkpoint/export.h"

#include "checkpoint/adapter.h"
#include "checkpoint/dependents.h"
#include "checkpoint/revisions.h"
#include "checkpoint/transformers.h"
#include "os/same_file.h"
#include "tokenizer/tiktoken.h"

static const char *const FORMAT_NAMES[] = {[EXPORT_UPSTREAM] = "upstream", [EXPORT_TRANSFORMERS] = "transformers"};

// A model that is a folder is replaced along with its config.json, and an adapter along with its own.
static bool check_is_no_base(Export job, const char *path) {
    const char *name = path_name(path);
    bool is_config = !strcmp(name, TRANSFORMERS_CONFIG_FILE) || !strcmp(name, ADAPTER_CONFIG_FILE);
    const char *model = is_config ? job.folder : path;
    const Strings *bases = &job.checkpoint->bases; // of this run, which may lie outside the base directory
    for (size_t i = 0; i < bases->count; i++)
        if (is_same_file(bases->items[i], model))
            return fail("%s needs its base, %s: choose another --output", job.checkpoint->path, model);
    return check_no_run_needs(model);
}

bool export_may_write(Export job, const char *path) {
    if (file_size(path) < 0) return true;
    if (job.overwrite) return check_is_no_base(job, path);
    return fail("%s exists: choose another --output, or pass --overwrite", path);
}

static bool fits_format(Export job, ExportFormat format) {
    const Config *config = &job.checkpoint->config;
    if (format == EXPORT_TRANSFORMERS) {
        AUTO_JSON json_t *config_json = config_to_transformers(config);
        return config_json != NULL;
    }
    const char *revision;
    AUTO_JSON json_t *model_config = config_to_upstream(config, &revision);
    if (!model_config) return false;
    return !job.tokenizer || tokenizer_fits_upstream(job.tokenizer);
}

bool export_check_format(Export job, ExportFormat format) {
    if (fits_format(job, format)) return true;
    AUTO_FREE char *cause = format_string("%s", error_message());
    ExportFormat other = format == EXPORT_UPSTREAM ? EXPORT_TRANSFORMERS : EXPORT_UPSTREAM;
    if (fits_format(job, other)) return fail("%s: export it with --format %s", cause, FORMAT_NAMES[other]);

    const Config *config = &job.checkpoint->config;
    bool has_stale_window = config->architecture->window_follows_context && config_has_sliding_window(config);
    const char *origin =
        has_stale_window ? ", as release 0.1.0 left it a window when it was tuned past its context" : "";
    return fail("%s. It fits neither format%s; --quant works, and writes it for this program", cause, origin);
}
