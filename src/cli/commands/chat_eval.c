// `nanochat chat-eval`: a chat model's accuracy on five benchmarks, or on the user's own problems. ChatCORE is the mean
// of the five accuracies, each centered so that guessing scores 0 and perfection 1.
#include <math.h>
#include <strings.h>

#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "data/files.h"
#include "engine/text_engine.h"
#include "eval/chatcore.h"
#include "metrics/metrics.h"

typedef struct {
    Loaded loaded;
    const char *task_list; // such as "MMLU|GSM8K"; NULL if not given
    bool is_named[CHATCORE_TASK_COUNT];
    Strings data;
    TaskEvalOptions options;
    EngineOptions engine_options;

    ChatCore chatcore;    // the benchmarks' problems
    json_t *own_problems; // from --data
    json_t *accuracies;   // by the task's name
} ChatEval;

static void chat_eval_close(ChatEval *eval) {
    json_decref(eval->accuracies);
    json_decref(eval->own_problems);
    chatcore_free(&eval->chatcore);
    strings_free(&eval->data);
    loaded_close(&eval->loaded);
}

static void declare_flags(Flags *flags, ChatEval *eval) {
    TaskEvalOptions *options = &eval->options;
    flag_text(flags, "task-name|a", &eval->task_list,
              "any of ARC-Easy|ARC-Challenge|MMLU|GSM8K|HumanEval (default: all)");
    flag_list(flags, "data", &eval->data, "or a file or folder of your own problems; may be repeated");
    flag_integer(flags, "max-problems|x", &options->max_problems, 1, INT32_MAX, "most from each task (default: all)");
    flag_integer(flags, "max-new-tokens|m", &options->max_tokens, 1, INT32_MAX, "most tokens in a reply");
    flag_integer(flags, "num-samples|n", &options->samples, 1, 1 << 16,
                 "replies to each problem, of which one must be right");
    flag_real(flags, "temperature|t", &options->sampling.temperature, 0, 1000, "0 always takes the likeliest token");
    flag_integer(flags, "top-k|k", &options->sampling.top_k, 0, INT32_MAX, "sample among this many tokens; 0 for all");
    flag_integer(flags, "batch-size|b", &eval->engine_options.rows, 1, 1 << 12,
                 "sequences at once on each chip (default: chosen)");
    declare_seed(flags, &options->seed);
    declare_inference(flags, &eval->loaded);
}

// An index into CHATCORE_TASKS, or -1 if there is none.
static int task_named(const char *name) {
    for (int task = 0; task < CHATCORE_TASK_COUNT; task++)
        if (strcasecmp(name, CHATCORE_TASKS[task]->name) == 0) return task;
    return -1;
}

static bool parse_task_list(ChatEval *eval) {
    if (!eval->task_list) return true;
    AUTO_FREE char *list = format_string("%s", eval->task_list); // a copy, for strsep to cut up
    char *rest = list;
    while (rest) {
        const char *name = strsep(&rest, "|,");
        int task = task_named(name);
        if (task < 0)
            return fail_usage("--task-name takes ARC-Easy, ARC-Challenge, MMLU, GSM8K or HumanEval, not \"%s\"", name);
        eval->is_named[task] = true;
    }
    return true;
}

// ---- Measuring ----

// Every task is read before any is run, so that a fault in the last does not show only after hours.
static bool read_tasks(ChatEval *eval) {
    AUTO(strings_free) Strings files = {0};
    if (!find_data_files(&eval->data, &files)) return false;
    eval->own_problems = json_array();
    if (!problems_read(&OWN_PROBLEMS, &files, TASK_SEED, eval->own_problems)) return false;

    bool wants_all = !eval->task_list && files.count == 0;
    bool has_problems = files.count > 0;
    for (int task = 0; task < CHATCORE_TASK_COUNT; task++) {
        if (!wants_all && !eval->is_named[task]) continue;
        // A task that can't be had is an error only if the user named it.
        if (!chatcore_add(&eval->chatcore, task, eval->is_named[task], eval->loaded.device)) return false;
        if (eval->chatcore.problems[task]) has_problems = true;
    }
    if (!has_problems) return fail("there is no data to measure the model on");
    return true;
}

static bool evaluate_own_problems(ChatEval *eval, EvalModel eval_model) {
    if (json_array_size(eval->own_problems) == 0) return true;
    int64_t samples = eval->options.samples;
    // pass_at[k - 1] is pass@k: the share of problems for which one of the first k replies is right.
    AUTO_FREE double *pass_at = NEW(double, samples);
    if (!evaluate_task(eval_model, &OWN_PROBLEMS, eval->own_problems, eval->options, pass_at)) return false;
    json_object_set_new(eval->accuracies, OWN_PROBLEMS.name, json_real(pass_at[samples - 1]));
    return true;
}

static bool evaluate_tasks(ChatEval *eval) {
    const Loaded *loaded = &eval->loaded;
    EvalModel eval_model = {
        .model = loaded->model,
        .tokenizer = loaded->tokenizer,
        .engine = text_engine_new(loaded->model, loaded->tokenizer, eval->engine_options),
    };
    eval->options.threads = loaded->device_options.threads;
    bool ok = chatcore_run(&eval->chatcore, eval_model, eval->options, eval->options.max_problems, eval->accuracies);
    if (ok) ok = evaluate_own_problems(eval, eval_model);
    engine_free(eval_model.engine);
    return ok;
}

// ---- Saving and printing ----

// Keeps the scores for `nanochat report`, with a remark on the settings that make them differ from the usual ones.
static void record_results(const ChatEval *eval, double chatcore) {
    AUTO_JSON json_t *scores = json_copy(eval->accuracies);
    if (!isnan(chatcore)) json_object_set_new(scores, "ChatCORE", json_real(chatcore));

    const TaskEvalOptions *options = &eval->options;
    AUTO(text_free) Text settings = {0};
    if (options->max_problems) text_printf(&settings, ", up to %lld problems a task", (long long)options->max_problems);
    if (options->samples > 1) text_printf(&settings, ", best of %lld", (long long)options->samples);
    if (options->sampling.temperature > 0) text_printf(&settings, ", temperature %g", options->sampling.temperature);
    if (options->max_tokens != task_eval_defaults().max_tokens)
        text_printf(&settings, ", up to %lld tokens", (long long)options->max_tokens);
    const char *remark = settings.count > 0 ? settings.items + strlen(", ") : NULL;
    record_scores(&eval->loaded.checkpoint, scores, remark);
}

static void print_results(json_t *accuracies, double chatcore) {
    const char *task;
    json_t *accuracy;
    json_object_foreach(accuracies, task, accuracy) {
        printf("%s accuracy: %.2f%%\n", task, 100 * json_real_value(accuracy));
    }
    if (!isnan(chatcore)) printf("ChatCORE metric: %.4f\n", chatcore);
}

static bool run(Flags *flags) {
    AUTO(chat_eval_close)
    ChatEval eval = {
        .loaded = {.source = "sft", .chips = CHIPS_ALL},
        .options = task_eval_defaults(),
        .accuracies = json_object(),
    };
    declare_flags(flags, &eval);
    if (!flags_parse(flags)) return false;
    if (!parse_task_list(&eval)) return false;

    Loaded *loaded = &eval.loaded;
    if (!loaded_open_checkpoint(loaded)) return false;
    if (!loaded_open_tokenizer(loaded, true)) return false;
    if (!loaded_open_device(loaded)) return false;
    if (!read_tasks(&eval)) return false; // before the weights, which are slow to load
    if (!loaded_open_model(loaded)) return false;
    if (!evaluate_tasks(&eval)) return false;
    double chatcore = chatcore_metric(eval.accuracies, false); // NaN unless all five tasks ran
    if (loaded_records_scores(loaded)) record_results(&eval, chatcore);

    if (flags->json)
        print_json(json_pack("{s:O, s:o}", "results", eval.accuracies, "chatcore_metric", json_from_double(chatcore)));
    else
        print_results(eval.accuracies, chatcore);
    return true;
}

const Command chat_eval_command = {
    .name = "chat-eval",
    .summary = "measure a chat model: ARC, MMLU, GSM8K, HumanEval and ChatCORE",
    .example = "nanochat chat-eval --source sft --task-name 'ARC-Easy|GSM8K' --max-problems 100",
    .run = run,
};
