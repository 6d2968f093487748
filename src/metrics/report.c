// The report has four parts: a table of the runs, a table of their scores, charts for each stage, and each run's
// details. HTML lets the closing tags of rows and cells be left out, and they are.
#include "metrics/report.h"

#include "metrics/chart.h"
#include "metrics/history.h"
#include "metrics/report_details.h"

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

// ---- A table's cells ----

typedef enum { AS_COUNT, AS_DURATION, AS_SCORE } NumberFormat;

static void add_duration(Text *page, double seconds) {
    const double minute = 60, hour = 3600;
    if (seconds < 2 * minute)
        text_printf(page, "%.1f s", seconds);
    else if (seconds < 2 * hour)
        text_printf(page, "%.1f min", seconds / minute);
    else
        text_printf(page, "%.1f h", seconds / hour);
}

static void add_cell(Text *page, const json_t *cell, NumberFormat format) {
    text_add(page, "<td>");
    if (!json_is_number(cell)) {
        text_add(page, "&ndash;");
        return;
    }
    double value = json_number_value(cell);
    switch (format) {
    case AS_COUNT: add_compact(page, value); break;
    case AS_DURATION: add_duration(page, value); break;
    case AS_SCORE: text_printf(page, "%.4f", value); break;
    }
}

// ---- The overview: a row for each run that was trained ----

// Its columns after the name and the steps. Each shows a member of the run's summary.
static const struct {
    const char *member, *title;
    NumberFormat format;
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

static void add_overview_row(Text *page, const json_t *run) {
    const json_t *summary = json_object_get(run, "summary");
    const json_t *facts = json_object_get(run, "facts");
    text_add(page, "<tr><td>");
    add_escaped(page, json_text(run, "name"));
    text_add(page, "<small>");
    add_escaped(page, json_text(facts, "device"));
    text_add(page, ", ");
    add_escaped(page, json_text(facts, "dtype"));
    text_add(page, "</small>");
    long long total_steps = json_integer_value(json_object_get(summary, "num_iterations"));
    text_printf(page, "<td>%lld of %lld", (long long)line_step(summary), total_steps);
    for (int i = 0; i < COUNT_OF(OVERVIEW); i++)
        add_cell(page, json_object_get(summary, OVERVIEW[i].member), OVERVIEW[i].format);
    text_add(page, "\n");
}

static void add_overview(Text *page, const json_t *history) {
    AUTO(text_free) Text rows = {0};
    for (size_t i = 0; i < json_array_size(history); i++) {
        const json_t *run = json_array_get(history, i);
        if (json_array_size(json_object_get(run, "metrics")) > 0) add_overview_row(&rows, run);
    }
    if (rows.count == 0) return;
    text_add(page, "<div class=wide><table><tr><th>run<th>steps");
    for (int i = 0; i < COUNT_OF(OVERVIEW); i++) text_printf(page, "<th>%s", OVERVIEW[i].title);
    text_printf(page, "\n%s</table></div>\n", rows.items);
}

// ---- The scores: a row for each score, and a column for each evaluated checkpoint ----

// `columns` maps a column's heading, in HTML, to its scores. `score_names` is a set: only its keys count. Evaluations
// of the same step with the same remark share a column, where a later score replaces an earlier one.
static void gather_scores(const json_t *run, json_t *columns, json_t *score_names) {
    const json_t *lines = json_object_get(run, "scores");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        const char *remark = json_text(line, "remark");
        AUTO(text_free) Text heading = {0};
        add_escaped(&heading, json_text(run, "name"));
        text_printf(&heading, "<small>step %lld", (long long)line_step(line));
        if (*remark) text_add(&heading, ", ");
        add_escaped(&heading, remark);
        text_add(&heading, "</small>");

        json_t *scores = json_object_get(line, "scores");
        if (!json_object_get(columns, heading.items)) json_object_set_new(columns, heading.items, json_object());
        json_object_update(json_object_get(columns, heading.items), scores);
        json_object_update(score_names, scores);
    }
}

static void add_score_row(Text *page, const char *name, json_t *columns) {
    text_add(page, "\n<tr><td>");
    add_escaped(page, name);
    for (void *column = json_object_iter(columns); column; column = json_object_iter_next(columns, column))
        add_cell(page, json_object_get(json_object_iter_value(column), name), AS_SCORE);
}

static void add_scores(Text *page, const json_t *history) {
    AUTO_JSON json_t *columns = json_object();
    AUTO_JSON json_t *names = json_object();
    for (size_t i = 0; i < json_array_size(history); i++) gather_scores(json_array_get(history, i), columns, names);
    if (json_object_size(names) == 0) return;
    text_add(page, "<h2>Scores</h2><div class=wide><table><tr><th>");
    for (void *column = json_object_iter(columns); column; column = json_object_iter_next(columns, column))
        text_printf(page, "<th>%s", json_object_iter_key(column));
    for (void *name = json_object_iter(names); name; name = json_object_iter_next(names, name))
        add_score_row(page, json_object_iter_key(name), columns);
    text_add(page, "\n</table></div>\n");
}

// ---- The charts: a section for each stage, with a curve for each of its runs ----

static const char *const STAGE_TITLES[] = {[STAGE_BASE] = "Pretraining",
                                           [STAGE_SFT] = "Fine-tuning",
                                           [STAGE_DPO] = "Preference tuning",
                                           [STAGE_RL] = "Reinforcement learning"};

// A stage gets each of these charts that it has the metric for.
static const struct {
    const char *metric, *title;
} CHARTS[] = {
    {"reward", "Mean reward"},
    {"train/loss", "Training loss"},
    {"val/loss", "Validation loss"},
    {"val/reward_accuracy", "Validation pairs in the right order"},
    {"val/reward_margin", "Validation reward margin"},
    {"train/reward_accuracy", "Training pairs in the right order"},
    {"mixed_groups", "Problems with both right and wrong replies"},
    {"val/bpb", "Validation bits per byte"},
    {"pass@1", "pass@1"},
    {"train/tok_per_sec", "Tokens a second"},
    {"sequence_length", "Tokens in a question and its reply"},
    {"core_metric", "CORE"},
    {"core_partial", "Mean of the CORE tasks that had data"},
    {"chatcore_metric", "ChatCORE"},
    {"chatcore_cat", "ChatCORE, multiple choice"},
};

// The caller frees its points.
static Curve curve_of(const json_t *run, const char *metric, int colour) {
    Curve curve = {.name = json_text(run, "name"), .colour = colour};
    const json_t *lines = json_object_get(run, "metrics");
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const json_t *line = json_array_get(lines, i);
        const json_t *value = json_object_get(line, metric);
        if (json_is_number(value)) PUSH(&curve.points, (Point){(double)line_step(line), json_number_value(value)});
    }
    return curve;
}

static void add_metric_chart(Text *page, const json_t *runs, const char *metric, const char *title) {
    size_t count = json_array_size(runs);
    AUTO_FREE Curve *curves = NEW(Curve, count);
    for (size_t i = 0; i < count; i++) curves[i] = curve_of(json_array_get(runs, i), metric, (int)i);
    add_chart(page, title, curves, count);
    for (size_t i = 0; i < count; i++) free(curves[i].points.items);
}

static void add_legend(Text *page, const json_t *runs) {
    text_add(page, "<p class=key>");
    for (size_t i = 0; i < json_array_size(runs); i++) {
        text_printf(page, "<span><i class=c%zu></i>", i % CHART_COLOURS);
        add_escaped(page, json_text(json_array_get(runs, i), "name"));
        text_add(page, "</span>");
    }
    text_add(page, "</p>");
}

static void add_stage(Text *page, const json_t *history, Stage stage) {
    AUTO_JSON json_t *runs = json_array();
    for (size_t i = 0; i < json_array_size(history); i++) {
        json_t *run = json_array_get(history, i);
        const char *its_stage = json_text(json_object_get(run, "facts"), "stage");
        if (strcmp(its_stage, stage_name(stage)) == 0) json_array_append(runs, run);
    }
    if (json_array_size(runs) == 0) return;
    text_printf(page, "<h2>%s</h2>", STAGE_TITLES[stage]);
    add_legend(page, runs);
    text_add(page, "<div class=charts>\n");
    for (int i = 0; i < COUNT_OF(CHARTS); i++) add_metric_chart(page, runs, CHARTS[i].metric, CHARTS[i].title);
    text_add(page, "</div>\n");
}

// ---- The page ----

void report_as_html(const json_t *history, const char *title, Text *page) {
    AUTO(text_free) Text escaped = {0};
    add_escaped(&escaped, title);
    const char *safe_title = text_slice(&escaped).data;
    text_add(page, "<!doctype html>\n<html lang=en><meta charset=utf-8>");
    text_add(page, "<meta name=viewport content='width=device-width'>");
    text_add(page,
             "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">");
    text_printf(page, "<title>%s</title>\n", safe_title);
    text_printf(page, "<style>%s%s</style>\n", STYLE, DETAILS_STYLE);
    text_printf(page, "<h1>%s</h1>\n", safe_title);
    add_overview(page, history);
    add_scores(page, history);
    for (Stage stage = STAGE_BASE; stage < STAGE_COUNT; stage++) add_stage(page, history, stage);
    add_run_details(page, history);
    text_add(page, "</html>\n");
}
