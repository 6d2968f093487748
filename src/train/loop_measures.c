#include <math.h>

#include "eval/score.h"
#include "os/progress.h"
#include "train/loop_state.h"

enum { FIRST_TRACED_STEP = 2, TRACED_STEPS = 3 }; // counted within this call

static bool measure_bits_per_byte(Loop *loop, json_t *metrics) {
    const Run *run = loop->run;
    if (!loop->scorer)
        loop->scorer = compile_scorer(loop->model, loop->train_step->shape.micro_rows, run->shape.length);
    if (!loop->scorer) return false;
    RowSource *rows = run->open_validation(run);
    double *bpb = &loop->result->validation_bpb;
    bool ok =
        bits_per_byte(loop->scorer, rows, MAX(1, loop->options->eval_tokens / run->shape.length), run->tokenizer, bpb);
    rows_close(rows);
    if (!ok || isnan(*bpb)) return ok;
    loop->validated_step = loop->step;
    json_object_set_new(metrics, "val/bpb", json_from_double(*bpb));
    note("step %lld | validation bpb %.6f", (long long)loop->step, *bpb);
    return true;
}

void add_details(json_t *metrics, const char *group, const json_t *values) {
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)values, name, value) {
        AUTO_FREE char *whole = format_string("%s/%s", group, name);
        json_object_set(metrics, whole, value);
    }
}

static bool measure(Loop *loop, Measure *stages_own, json_t *all) {
    AUTO_JSON json_t *metrics = json_object();
    AUTO(text_free) Text line = {0};
    if (!stages_own(loop->run, eval_model_of(loop), metrics)) return false;
    const char *name;
    json_t *value;
    json_object_foreach(metrics, name, value) {
        if (!strchr(name, '/')) text_printf(&line, " | %s %.4f", name, json_number_value(value));
    }
    if (line.count) note("step %lld%s", (long long)loop->step, line.items);
    json_object_update(all, metrics);
    return true;
}

bool loop_evaluate(Loop *loop) {
    const Run *run = loop->run;
    bool validates = is_due(loop, loop->options->eval_every) && (run->open_validation || run->validate);
    bool benchmarks = loop->step && is_due(loop, loop->options->benchmark_every) && run->benchmark;
    AUTO_JSON json_t *metrics = json_object();
    loop->evaluation_pending = validates || benchmarks;
    if (!loop->evaluation_pending || should_stop(loop)) return true;
    bool ok =
        !validates || (run->validate ? measure(loop, run->validate, metrics) : measure_bits_per_byte(loop, metrics));
    ok = ok && (!benchmarks || should_stop(loop) || measure(loop, run->benchmark, metrics));
    if (!ok && error_kind() != ERROR_INTERRUPTED) return loop->evaluation_pending = false;
    loop->stopping |= !ok;
    if (should_stop(loop)) return true;
    loop->evaluation_pending = false;
    metrics_add(loop->metrics, loop->step, metrics);
    json_object_update(loop->result->scores, metrics);
    return true;
}

bool loop_trace(Loop *loop, bool is_over) {
    int64_t done = loop->step - loop->result->resumed_from, left = loop->options->steps - loop->step;
    if (!loop->options->profile) return true;
    if (loop->tracing && (is_over || done == FIRST_TRACED_STEP + TRACED_STEPS)) {
        loop->tracing = false;
        return device_finish_profile(loop->device, loop->options->profile);
    }
    if (loop->tracing || is_over || (done != FIRST_TRACED_STEP && (done > FIRST_TRACED_STEP || left > 1))) return true;
    loop->tracing = device_start_profile(loop->device);
    if (!loop->tracing) note("No trace will be written: %s", error_message());
    return true;
}
