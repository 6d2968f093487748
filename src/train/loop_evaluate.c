// What the loop measures between steps: validation, benchmarks, and a profile of the device.
#include <math.h>

#include "eval/score.h"
#include "os/progress.h"
#include "train/loop_state.h"

enum { FIRST_TRACED_STEP = 2, TRACED_STEPS = 3 }; // counted from where this process began

// Bits per byte is the loss over the text's size in bytes, so that models with different tokenizers compare.
static bool measure_bits_per_byte(Loop *loop, json_t *metrics) {
    const Run *run = loop->run;
    if (!loop->scorer)
        loop->scorer = compile_scorer(loop->model, loop->train_step->shape.micro_rows, run->shape.length);
    if (!loop->scorer) return false;
    int64_t max_rows = MAX(1, loop->options->eval_tokens / run->shape.length);
    RowSource *rows = run->open_validation(run);
    bool ok = bits_per_byte(loop->scorer, rows, max_rows, run->tokenizer, &loop->result->validation_bpb);
    rows_close(rows);
    if (!ok) return false;

    double bpb = loop->result->validation_bpb;
    if (isnan(bpb)) return true; // there was nothing to score
    loop->validated_step = loop->step;
    json_object_set_new(metrics, "val/bpb", json_from_double(bpb));
    note("step %lld | validation bpb %.6f", (long long)loop->step, bpb);
    return true;
}

// Runs one of the stage's own evaluations, and prints its main results.
static bool run_evaluation(Loop *loop, Evaluation *evaluation, json_t *metrics) {
    AUTO_JSON json_t *found = json_object();
    if (!evaluation(loop->run, eval_model_of(loop), found)) return false;
    AUTO(text_free) Text line = {0};
    const char *name;
    json_t *value;
    json_object_foreach(found, name, value) {
        bool is_detail = strchr(name, '/');
        if (!is_detail) text_printf(&line, " | %s %.4f", name, json_number_value(value));
    }
    if (line.count) note("step %lld%s", (long long)loop->step, line.items);
    json_object_update(metrics, found);
    return true;
}

static bool validate(Loop *loop, json_t *metrics) {
    if (loop->run->validation_examples) return loop_validate_examples(loop, metrics);
    if (loop->run->validate) return run_evaluation(loop, loop->run->validate, metrics);
    return measure_bits_per_byte(loop, metrics);
}

bool loop_evaluate(Loop *loop) {
    const Run *run = loop->run;
    bool has_validation = run->open_validation || run->validate || run->validation_examples;
    bool validates = has_validation && is_due(loop, loop->options->eval_every);
    bool benchmarks = run->benchmark && loop->step > 0 && is_due(loop, loop->options->benchmark_every);
    loop->evaluation_pending = validates || benchmarks;
    if (!loop->evaluation_pending || should_stop(loop)) return true;

    AUTO_JSON json_t *metrics = json_object();
    bool ok = true;
    if (validates) ok = validate(loop, metrics);
    if (ok && benchmarks && !should_stop(loop)) ok = run_evaluation(loop, run->benchmark, metrics);
    if (!ok && error_kind() != ERROR_INTERRUPTED) {
        loop->evaluation_pending = false; // or every later start would begin with the same fault
        return false;
    }
    if (!ok) loop->stopping = true;
    if (should_stop(loop)) return true; // it stays pending, for the next start

    loop->evaluation_pending = false;
    metrics_add(loop->metrics, loop->step, metrics);
    json_object_update(loop->result->scores, metrics);
    return true;
}

bool loop_trace(Loop *loop, bool is_over) {
    if (!loop->options->profile) return true;
    int64_t done = loop->step - loop->result->resumed_from;
    if (loop->tracing) {
        if (!is_over && done < FIRST_TRACED_STEP + TRACED_STEPS) return true;
        loop->tracing = false;
        return device_finish_profile(loop->device, loop->options->profile);
    }
    // The first steps are not typical, so they are traced only if the run is too short to have others.
    bool is_last_chance = done < FIRST_TRACED_STEP && loop->options->steps - loop->step <= 1;
    if (is_over || (done != FIRST_TRACED_STEP && !is_last_chance)) return true;
    loop->tracing = device_start_profile(loop->device);
    if (!loop->tracing) note("No trace will be written: %s", error_message());
    return true;
}
