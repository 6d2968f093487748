// Supervised fine-tuning is tuning.c's run, with ChatCORE as its benchmark.
#include "train/stages/sft.h"

#include <math.h>

#include "engine/text_engine.h"
#include "eval/chatcore.h"
#include "train/loop.h"
#include "train/stages/tuning.h"

enum { CHATCORE_EVERY = 200 };

typedef struct {
    Tuning tuning; // first, since the run's stage_data points to it
    ChatCore chatcore;
    bool has_sought_chatcore; // its data is looked for only once
} FineTuning;

static void fine_tuning_close(FineTuning *stage) {
    chatcore_free(&stage->chatcore);
    tuning_close(&stage->tuning);
}

static void add_unless_nan(json_t *metrics, const char *name, double value) {
    if (!isnan(value)) json_object_set_new(metrics, name, json_real(value));
}

static bool has_any_task(const ChatCore *chatcore) {
    for (int task = 0; task < CHATCORE_TASK_COUNT; task++)
        if (chatcore->problems[task]) return true;
    return false;
}

static bool measure_chatcore(const Run *run, EvalModel model, json_t *metrics) {
    FineTuning *stage = run->stage_data;
    if (!stage->has_sought_chatcore) {
        for (int task = 0; task < CHATCORE_TASK_COUNT; task++)
            if (!chatcore_add(&stage->chatcore, task, false, model.model->device)) return false;
        stage->has_sought_chatcore = true;
    }
    if (!has_any_task(&stage->chatcore)) return true;

    TaskEvalOptions options = task_eval_defaults();
    options.max_problems = run->options->benchmark_items;
    options.threads = run->options->device.threads;
    AUTO_JSON json_t *accuracies = json_object();
    // The engine lives only this long, since training may need its memory.
    model.engine = text_engine_new(model.model, model.tokenizer, (EngineOptions){0});
    bool ok = chatcore_run(&stage->chatcore, model, options, stage->tuning.options.benchmark_choices, accuracies);
    engine_free(model.engine);
    add_unless_nan(metrics, "chatcore_metric", chatcore_metric(accuracies, false));
    add_unless_nan(metrics, "chatcore_cat", chatcore_metric(accuracies, true));
    add_details(metrics, "chatcore", accuracies);
    return ok;
}

bool fine_tune(const TuningOptions *options, TrainResult *result) {
    AUTO(fine_tuning_close) FineTuning stage = {0};
    Tuning *tuning = &stage.tuning;
    if (!tuning_open(tuning, STAGE_SFT, options)) return false;
    decide_benchmarks(&tuning->options.train, CHATCORE_EVERY);
    if (!tuning_read_data(tuning) || !tuning_plan_run(tuning)) return false;
    tuning->run.benchmark = measure_chatcore;
    return train(&tuning->run, result);
}
