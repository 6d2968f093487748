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
    const char *names;
    Strings data;
    TaskEvalOptions eval_options;
    EngineOptions engine_options;
    bool named[CHATCORE_TASK_COUNT];
    ChatCore chatcore;
    json_t *own_problems, *accuracies;
} ChatEval;

static void chat_eval_close(ChatEval *e) {
    json_decref(e->accuracies);
    json_decref(e->own_problems);
    chatcore_free(&e->chatcore);
    strings_free(&e->data);
    loaded_close(&e->loaded);
}

static void declare_flags(Flags *flags, ChatEval *e) {
    TaskEvalOptions *o = &e->eval_options;
    flag_text(flags, "task-name|a", &e->names, "any of ARC-Easy|ARC-Challenge|MMLU|GSM8K|HumanEval (default: all)");
    flag_list(flags, "data", &e->data, "or a file or folder of your own problems; may be repeated");
    flag_integer(flags, "max-problems|x", &o->max_problems, 1, INT32_MAX, "most from each task (default: all)");
    flag_integer(flags, "max-new-tokens|m", &o->max_tokens, 1, INT32_MAX, "most tokens in a reply");
    flag_integer(flags, "num-samples|n", &o->samples, 1, 1 << 16,
                 "replies to each problem, of which one must be right");
    flag_real(flags, "temperature|t", &o->sampling.temperature, 0, 1000, "0 always takes the likeliest token");
    flag_integer(flags, "top-k|k", &o->sampling.top_k, 0, INT32_MAX, "sample among this many tokens; 0 for all");
    flag_integer(flags, "batch-size|b", &e->engine_options.rows, 1, 1 << 12,
                 "sequences at once on each chip (default: chosen)");
    declare_seed(flags, &o->seed);
    declare_inference(flags, &e->loaded);
}

static bool parse_names(ChatEval *e) {
    AUTO_FREE char *list = e->names ? format_string("%s", e->names) : NULL;
    for (char *rest = list, *name; (name = strsep(&rest, "|,"));) {
        int task = 0;
        while (task < CHATCORE_TASK_COUNT && strcasecmp(name, CHATCORE_TASKS[task]->name) != 0) task++;
        if (task == CHATCORE_TASK_COUNT)
            return fail_usage("--task-name takes ARC-Easy, ARC-Challenge, MMLU, GSM8K or HumanEval, not \"%s\"", name);
        e->named[task] = true;
    }
    return true;
}

// Every task is read before any is run, so that a fault in the last does not show after hours.
static bool read_tasks(ChatEval *e) {
    AUTO(strings_free) Strings files = {0};
    e->own_problems = json_array();
    if (!find_data_files(&e->data, &files) || !problems_read(&OWN_PROBLEMS, &files, TASK_SEED, e->own_problems))
        return false;
    bool takes_all = !e->names && !files.count, has_any = files.count;
    for (int i = 0; i < CHATCORE_TASK_COUNT; i++) {
        if ((takes_all || e->named[i]) && !chatcore_add(&e->chatcore, i, e->named[i], e->loaded.device)) return false;
        has_any |= e->chatcore.problems[i] != NULL;
    }
    return has_any || fail("there is no data to measure the model on");
}

static bool evaluate_tasks(ChatEval *e) {
    const Loaded *loaded = &e->loaded;
    EvalModel eval_model = {loaded->model, loaded->tokenizer,
                            text_engine_new(loaded->model, loaded->tokenizer, e->engine_options)};
    AUTO_FREE double *pass_at = NEW(double, e->eval_options.samples);
    bool has_own = json_array_size(e->own_problems);
    e->eval_options.threads = loaded->device_options.threads;
    bool ok = chatcore_run(&e->chatcore, eval_model, e->eval_options, e->eval_options.max_problems, e->accuracies) &&
              (!has_own || evaluate_task(eval_model, &OWN_PROBLEMS, e->own_problems, e->eval_options, pass_at));
    if (ok && has_own)
        json_object_set_new(e->accuracies, OWN_PROBLEMS.name, json_real(pass_at[e->eval_options.samples - 1]));
    engine_free(eval_model.engine);
    return ok;
}

static void record(const ChatEval *e, double chatcore) {
    AUTO_JSON json_t *scores = json_copy(e->accuracies);
    AUTO(text_free) Text remark = {0};
    if (!isnan(chatcore)) json_object_set_new(scores, "ChatCORE", json_real(chatcore));
    if (e->eval_options.max_problems)
        text_printf(&remark, ", up to %lld problems a task", (long long)e->eval_options.max_problems);
    if (e->eval_options.samples > 1) text_printf(&remark, ", best of %lld", (long long)e->eval_options.samples);
    if (e->eval_options.sampling.temperature > 0)
        text_printf(&remark, ", temperature %g", e->eval_options.sampling.temperature);
    if (e->eval_options.max_tokens != task_eval_defaults().max_tokens)
        text_printf(&remark, ", up to %lld tokens", (long long)e->eval_options.max_tokens);
    record_scores(&e->loaded.checkpoint, scores, remark.count ? remark.items + strlen(", ") : NULL);
}

static bool run(Flags *flags) {
    AUTO(chat_eval_close)
    ChatEval e = {.loaded = {.source = "sft", .chips = CHIPS_ALL},
                  .eval_options = task_eval_defaults(),
                  .accuracies = json_object()};
    Loaded *loaded = &e.loaded;
    declare_flags(flags, &e);
    if (!flags_parse(flags) || !parse_names(&e) || !loaded_open_checkpoint(loaded) ||
        !loaded_open_tokenizer(loaded, true))
        return false;
    if (!loaded_open_device(loaded) || !read_tasks(&e)) return false;
    if (!loaded_open_model(loaded)) return false;
    if (!loaded->model || !evaluate_tasks(&e)) return false;
    double chatcore = chatcore_metric(e.accuracies, false);
    if (!loaded->device->host && !loaded->model->options.weight_bits) record(&e, chatcore);
    if (flags->json) {
        print_json(json_pack("{s:O, s:o}", "results", e.accuracies, "chatcore_metric", json_from_double(chatcore)));
        return true;
    }
    const char *name;
    json_t *accuracy;
    json_object_foreach(e.accuracies, name, accuracy)
        printf("%s accuracy: %.2f%%\n", name, 100 * json_real_value(accuracy));
    if (!isnan(chatcore)) printf("ChatCORE metric: %.4f\n", chatcore);
    return true;
}

const Command chat_eval_command = {"chat-eval", "measure a chat model: ARC, MMLU, GSM8K, HumanEval and ChatCORE",
                                   "nanochat chat-eval --source sft --task-name 'ARC-Easy|GSM8K' --max-problems 100",
                                   run};
