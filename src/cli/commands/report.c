// `nanochat report`: reads the metrics that training and evaluation recorded, and writes them as one HTML page.
#include "metrics/report.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "metrics/history.h"
#include "os/progress.h"

// `run_name` is NULL for all runs, here and below. The caller frees the path.
static char *default_page_path(const char *run_name) {
    if (!run_name) return base_dir_path(METRICS_FOLDER "/report.html");
    AUTO_FREE char *relative = format_string(METRICS_FOLDER "/%s/report.html", metrics_run(run_name).text);
    return base_dir_path(relative);
}

static bool write_page(json_t *history, const char *run_name, const char *path) {
    AUTO(text_free) Text title = {0};
    text_add(&title, "nanochat report");
    if (run_name) text_printf(&title, ": %s", run_name);
    AUTO(text_free) Text page = {0};
    report_as_html(history, title.items, &page);
    return write_file(path, text_slice(&page));
}

static json_t *summaries_of(const json_t *history) {
    json_t *summaries = json_array();
    for (size_t i = 0; i < json_array_size(history); i++)
        json_array_append(summaries, json_object_get(json_array_get(history, i), "summary"));
    return summaries;
}

static bool run(Flags *flags) {
    const char *run_name = NULL;
    const char *output = NULL;
    const char *csv_path = NULL;
    flag_text(flags, "run", &run_name, "only what was trained under this name (default: everything)");
    flag_text(flags, "output|o", &output, "the page (default: report.html, beside those metrics)");
    flag_text(flags, "csv", &csv_path, "also write a line for each run to this file");
    if (!flags_parse(flags)) return false;

    AUTO_JSON json_t *history = history_read(run_name);
    if (!history) return false;
    AUTO_FREE char *page_path = output ? format_string("%s", output) : default_page_path(run_name);
    if (!write_page(history, run_name, page_path)) return false;
    if (csv_path && !history_save_csv(history, csv_path)) return false;

    note("Wrote %s", page_path);
    if (flags->json)
        print_json(json_pack("{s:o, s:o}", "report", json_from_path(page_path), "runs", summaries_of(history)));
    return true;
}

const Command report_command = {
    .name = "report",
    .summary = "write an HTML page with the runs' curves and scores",
    .example = "nanochat report --output report.html",
    .run = run,
};
