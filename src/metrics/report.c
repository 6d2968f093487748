#include "metrics/report.h"

#include "metrics/chart.h"
#include "metrics/history.h"

static const char STYLE[] =
    ":root{color-scheme:light dark;--ink:#1c2128;--faint:#636c76;--rule:#dfe3e8;--paper:#fff}"
    "@media(prefers-color-scheme:dark){:root{--ink:#e6e9ed;--faint:#9aa4af;--rule:#343b44;--paper:#15191e}}"
    "body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1180px;margin:2em "
    "auto;padding:0 1em}"
    "h1{font-size:1.6em}h2{font-size:1.2em;margin:1.8em 0 .4em}"
    ".wide{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "th,td{padding:.35em .7em;border-bottom:1px solid var(--rule);text-align:right;white-space:nowrap}"
    "th{font-weight:600;vertical-align:bottom}tr>:first-child{text-align:left;padding-left:0}"
    "small{display:block;color:var(--faint);font-weight:400;white-space:normal;max-width:16em}"
    ".charts{display:grid;grid-template-columns:repeat(auto-fill,minmax(min(340px,100%),1fr));gap:1.2em}"
    "figure{margin:0}figcaption{font-weight:600;font-size:.9em}svg{width:100%}"
    "text{fill:var(--faint);font-size:13px}.grid{stroke:var(--rule)}"
    "polyline{fill:none;stroke:currentColor;stroke-width:1.8;stroke-linejoin:round}circle{fill:currentColor}"
    ".key span{margin-right:1.4em;white-space:nowrap;display:inline-block}"
    ".key "
    "i{display:inline-block;width:1.2em;height:4px;margin-right:.4em;vertical-align:middle;background:currentColor}"
    ".c0{color:#2a78d6}.c1{color:#e0701a}.c2{color:#1a9c6e}.c3{color:#cf4470}"
    ".c4{color:#8a63d2}.c5{color:#b39400}.c6{color:#17a2b8}.c7{color:#8b7765}";

static const char *const STAGE_TITLES[] = {
    [STAGE_BASE] = "Pretraining", [STAGE_SFT] = "Fine-tuning", [STAGE_RL] = "Reinforcement learning"};

static const struct {
    const char *figure, *title;
} CHARTS[] = {
    {"reward", "Mean reward"},
    {"train/loss", "Training loss"},
    {"val/bpb", "Validation bits per byte"},
    {"pass@1", "pass@1"},
    {"train/tok_per_sec", "Tokens a second"},
    {"sequence_length", "Tokens in a question and its reply"},
    {"core_metric", "CORE"},
    {"core_partial", "Mean of the CORE tasks that had data"},
    {"chatcore_metric", "ChatCORE"},
    {"chatcore_cat", "ChatCORE, multiple choice"},
};

typedef enum { AS_COUNT, AS_DURATION, AS_SCORE } Form;

static const struct {
    const char *member, *title;
    Form form;
} OVERVIEW[] = {
    {"num_params", "parameters", AS_COUNT},
    {"tokens_trained", "tokens", AS_COUNT},
    {"train_time_sec", "time", AS_DURATION},
    {"tokens_per_second", "tokens/s", AS_COUNT},
    {"val_bpb", "bpb", AS_SCORE},
    {"core_metric", "CORE", AS_SCORE},
    {"chatcore_metric", "ChatCORE", AS_SCORE},
    {"pass@1", "pass@1", AS_SCORE},
};

static void add_cell(Text *page, const json_t *cell, Form form) {
    double value = json_number_value(cell);
    text_add(page, "<td>");
    if (!json_is_number(cell))
        text_add(page, "&ndash;");
    else if (form == AS_COUNT)
        add_compact(page, value);
    else if (form == AS_SCORE)
        text_printf(page, "%.4f", value);
    else
        text_printf(page, "%.1f %s",
                    value / (value < 120    ? 1
                             : value < 7200 ? 60
                                            : 3600),
                    value < 120    ? "s"
                    : value < 7200 ? "min"
                                   : "h");
}

static void add_overview_row(Text *page, const json_t *run) {
    const json_t *summary = json_object_get(run, "summary"), *facts = json_object_get(run, "facts");
    text_add(page, "<tr><td>");
    add_escaped(page, json_text(run, "name"));
    text_add(page, "<small>");
    add_escaped(page, json_text(facts, "device"));
    text_add(page, ", ");
    add_escaped(page, json_text(facts, "dtype"));
    text_printf(page, "</small><td>%lld of %lld", (long long)line_step(summary),
                json_integer_value(json_object_get(summary, "num_iterations")));
    for (int i = 0; i < COUNT_OF(OVERVIEW); i++)
        add_cell(page, json_object_get(summary, OVERVIEW[i].member), OVERVIEW[i].form);
    text_add(page, "\n");
}

static void add_overview(Text *page, const json_t *history) {
    AUTO(text_free) Text rows = {0};
    for (size_t i = 0; i < json_array_size(history); i++)
        if (json_array_size(json_object_get(json_array_get(history, i), "metrics")))
            add_overview_row(&rows, json_array_get(history, i));
    if (!rows.count) return;
    text_add(page, "<div class=wide><table><tr><th>run<th>steps");
    for (int i = 0; i < COUNT_OF(OVERVIEW); i++) text_printf(page, "<th>%s", OVERVIEW[i].title);
    text_printf(page, "\n%s</table></div>\n", rows.items);
}

static void add_metric(Text *page, const json_t *runs, const char *figure, const char *title) {
    AUTO_FREE Curve *curves = NEW(Curve, json_array_size(runs));
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i), *lines = json_object_get(run, "metrics");
        curves[i] = (Curve){json_text(run, "name"), .colour = (int)i};
        for (size_t j = 0; j < json_array_size(lines); j++) {
            const json_t *line = json_array_get(lines, j), *value = json_object_get(line, figure);
            if (json_is_number(value))
                PUSH(&curves[i].points, (Point){(double)line_step(line), json_number_value(value)});
        }
    }
    add_chart(page, title, curves, json_array_size(runs));
    for (size_t i = 0; i < json_array_size(runs); i++) free(curves[i].points.items);
}

static void add_stage(Text *page, const json_t *history, Stage stage) {
    AUTO_JSON json_t *runs = json_array();
    for (size_t i = 0; i < json_array_size(history); i++)
        if (!strcmp(json_text(json_object_get(json_array_get(history, i), "facts"), "stage"), stage_name(stage)))
            json_array_append(runs, json_array_get(history, i));
    if (!json_array_size(runs)) return;
    text_printf(page, "<h2>%s</h2><p class=key>", STAGE_TITLES[stage]);
    for (size_t i = 0; i < json_array_size(runs); i++) {
        text_printf(page, "<span><i class=c%zu></i>", i % CHART_COLOURS);
        add_escaped(page, json_text(json_array_get(runs, i), "name"));
        text_add(page, "</span>");
    }
    text_add(page, "</p><div class=charts>\n");
    for (int i = 0; i < COUNT_OF(CHARTS); i++) add_metric(page, runs, CHARTS[i].figure, CHARTS[i].title);
    text_add(page, "</div>\n");
}

// Evaluations of one step under the same conditions share a column, and the later one counts.
static void gather_scores(const json_t *run, json_t *columns, json_t *names) {
    const json_t *lines = json_object_get(run, "scores");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        const char *remark = json_text(line, "remark");
        AUTO(text_free) Text heading = {0};
        add_escaped(&heading, json_text(run, "name"));
        text_printf(&heading, "<small>step %lld%s", (long long)line_step(line), *remark ? ", " : "");
        add_escaped(&heading, remark);
        text_add(&heading, "</small>");
        if (!json_object_get(columns, heading.items)) json_object_set_new(columns, heading.items, json_object());
        json_object_update(json_object_get(columns, heading.items), json_object_get(line, "scores"));
        json_object_update(names, json_object_get(line, "scores"));
    }
}

static void add_scores(Text *page, const json_t *history) {
    AUTO_JSON json_t *columns = json_object();
    AUTO_JSON json_t *names = json_object();
    for (size_t i = 0; i < json_array_size(history); i++) gather_scores(json_array_get(history, i), columns, names);
    if (!json_object_size(names)) return;
    const char *heading;
    json_t *scores;
    text_add(page, "<h2>Scores</h2><div class=wide><table><tr><th>");
    json_object_foreach(columns, heading, scores) text_printf(page, "<th>%s", heading);
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at)) {
        const char *name = json_object_iter_key(at);
        text_add(page, "\n<tr><td>");
        add_escaped(page, name);
        json_object_foreach(columns, heading, scores) add_cell(page, json_object_get(scores, name), AS_SCORE);
    }
    text_add(page, "\n</table></div>\n");
}

void report_as_html(const json_t *history, const char *title, Text *page) {
    AUTO(text_free) Text escaped = {0};
    add_escaped(&escaped, title);
    text_printf(page,
                "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>"
                "<title>%s</title>\n<style>%s</style>\n<h1>%s</h1>\n",
                text_slice(&escaped).data, STYLE, text_slice(&escaped).data);
    add_overview(page, history);
    add_scores(page, history);
    for (Stage stage = STAGE_BASE; stage <= STAGE_RL; stage++) add_stage(page, history, stage);
    text_add(page, "</html>\n");
}
