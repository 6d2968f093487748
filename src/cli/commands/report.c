#include "metrics/report.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/training.h"
#include "metrics/history.h"
#include "os/progress.h"

static bool run(Flags *flags) {
    const char *name = NULL, *output = NULL, *csv = NULL;
    flag_text(flags, "run", &name, "only what was trained under this name (default: everything)");
    flag_text(flags, "output|o", &output, "the page (default: report.html, beside those metrics)");
    flag_text(flags, "csv", &csv, "also write a line for each run to this file");
    if (!flags_parse(flags)) return false;
    AUTO_JSON json_t *history = history_read(name);
    if (!history) return false;
    AUTO_FREE char *within =
        format_string(METRICS_FOLDER "/%s%sreport.html", name ? metrics_run(name).text : "", name ? "/" : "");
    AUTO_FREE char *path = output ? format_string("%s", output) : base_dir_path(within);
    AUTO_FREE char *title = format_string("nanochat report%s%s", name ? ": " : "", name ? name : "");
    AUTO(text_free) Text page = {0};
    AUTO(text_free) Text table = {0};
    report_as_html(history, title, &page);
    history_as_csv(history, &table);
    if (!write_file(path, text_slice(&page)) || (csv && !write_file(csv, text_slice(&table)))) return false;
    note("Wrote %s", path);
    if (!flags->json) return true;
    json_t *runs = json_array();
    for (size_t i = 0; i < json_array_size(history); i++)
        json_array_append(runs, json_object_get(json_array_get(history, i), "summary"));
    print_json(json_pack("{s:o, s:o}", "report", json_from_path(path), "runs", runs));
    return true;
}

const Command report_command = {"report", "write an HTML page with the runs' curves and scores",
                                "nanochat report --output report.html", run};
