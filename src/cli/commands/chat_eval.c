// `nanochat chat-eval`: a chat model's accuracy on five benchmarks, or on the user's own problems. ChatCORE is the mean
// of the five accuracies, each centered so that guessing scores 0 and perfection 1.
#include <math.h>
#include <strings.h>

#include "base/python_random.h"
#include "cli/commands.h"
#include "cli/data_flags.h"
#include "cli/engine_flags.h"
#include "cli/grader_flags.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "data/splits.h"
#include "engine/text_engine.h"
#include "eval/chatcore.h"
#include "eval/replies.h"
#include "formats/record_writer.h"
#include "metrics/metrics.h"
#include "os/progress.h"
#include "os/system.h"

typedef struct {
    Loaded loaded;
    const char *task_list; // such as "MMLU|GSM8K"; NULL if not given
    bool is_named[CHATCORE_TASK_COUNT];
    Strings data;
    DataReading reading;
    TaskEvalOptions options; // for the benchmarks
    int64_t max_tokens;      // as given; 0 to choose
    Grader grader;
    const char *replies_path;
    EngineOptions engine_options;

    ChatCore chatcore;    // the benchmarks' problems
    json_t *own_problems; // from --data
    json_t *accuracies;   // by the task's name
    json_t *replies;      // all that were graded
    RecordWriter replies_file;
} ChatEval;

static void chat_eval_close(ChatEval *eval) {
    record_writer_close(&eval->replies_file);
    json_decref(eval->replies);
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
    declare_columns(flags, &eval->reading, DATA_EXAMPLES);
    declare_grader(flags, &eval->grader);
    flag_text(flags, "replies", &eval->replies_path, "write every prompt, reply and mark to this .jsonl or .csv file");
    flag_integer(flags, "max-problems|x", &options->max_problems, 1, INT32_MAX, "most from each task (default: all)");
    flag_integer(flags, "max-new-tokens|m", &eval->max_tokens, 1, INT32_MAX,
                 "most tokens in a reply (default: 512, or to suit the answers in --data)");
    flag_integer(flags, "num-samples|n", &options->samples, 1, 1 << 16,
                 "replies to each problem, of which one must be right");
    flag_real(flags, "temperature|t", &options->sampling.temperature, 0, 1000, "0 always takes the likeliest token");
    flag_integer(flags, "top-k|k", &options->sampling.top_k, 0, INT32_MAX, "sample among this many tokens; 0 for all");
    declare_penalties(flags, &options->sampling);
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

static bool open_replies_file(ChatEval *eval, const Strings *data_files) {
    AUTO_FREE char *path = realpath(eval->replies_path, NULL);
    for (size_t i = 0; path && i < data_files->count; i++) {
        AUTO_FREE char *data_path = realpath(data_files->items[i], NULL);
        if (data_path && !strcmp(path, data_path))
            return fail_usage("--replies would replace %s, which holds the problems", data_files->items[i]);
    }
    bool is_first_host = eval->loaded.device->host == 0;
    return !is_first_host || record_writer_open(&eval->replies_file, eval->replies_path, REPLY_COLUMNS);
}

// Every task is read before any is run, so that a fault in the last does not show only after hours.
static bool read_tasks(ChatEval *eval) {
    AUTO(strings_free) Strings files = {0};
    if (!find_test_files(&eval->data, &eval->reading, &files)) return false;
    eval->own_problems = json_array();
    if (!grader_read_problems(eval->grader, &files, &eval->reading, TASK_SEED, eval->own_problems)) return false;
    if (eval->replies_path && !open_replies_file(eval, &files)) return false;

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

// Problems are shuffled, so that --max-problems takes a fair sample. This numbers their replies as the user's files
// have them, and adds them in that order.
static void add_in_file_order(ChatEval *eval, const json_t *shuffled_replies) {
    size_t count = json_array_size(eval->own_problems);
    size_t samples = (size_t)eval->options.samples;
    AUTO_FREE int32_t *order = numpy_permutation(TASK_SEED, count);
    AUTO_FREE size_t *place = NEW(size_t, count); // of each of the files' problems, after the shuffle
    for (size_t i = 0; i < count; i++) place[order[i]] = i;
    for (size_t i = 0; i < count * samples; i++) {
        size_t problem = i / samples;
        json_t *graded = json_array_get(shuffled_replies, place[problem] * samples + i % samples);
        if (!graded) continue; // beyond --max-problems
        json_object_set_new(graded, "problem", json_integer(1 + (json_int_t)problem));
        json_array_append(eval->replies, graded);
    }
}

static void note_cut_replies(const json_t *replies, int64_t max_tokens) {
    size_t cut = 0;
    for (size_t i = 0; i < json_array_size(replies); i++)
        if (json_is_true(json_object_get(json_array_get(replies, i), "cut"))) cut++;
    if (cut)
        note("%zu replies were cut off, at %lld tokens (--max-new-tokens) or at the end of the context", cut,
             (long long)max_tokens);
}

static bool evaluate_own_problems(ChatEval *eval, EvalModel eval_model) {
    if (json_array_size(eval->own_problems) == 0) return true;
    AUTO_JSON json_t *replies = json_array();
    TaskEvalOptions options = eval->options;
    options.grader = eval->grader;
    options.replies = replies;
    if (!eval->max_tokens &&
        !choose_max_tokens(eval->own_problems, eval_model.tokenizer, eval->grader, &options.max_tokens))
        return false;
    // pass_at[k - 1] is pass@k: the share of problems for which one of the first k replies is right.
    AUTO_FREE double *pass_at = NEW(double, options.samples);
    if (!evaluate_task(eval_model, &OWN_PROBLEMS, eval->own_problems, options, pass_at)) return false;
    json_object_set_new(eval->accuracies, OWN_PROBLEMS.name, json_real(pass_at[options.samples - 1]));
    add_in_file_order(eval, replies);
    note_cut_replies(replies, options.max_tokens);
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
    eval->options.replies = eval->replies;
    if (eval->max_tokens) eval->options.max_tokens = eval->max_tokens;
    // A signal must end the grader's commands too, and leave no half-written file of replies.
    bool must_tidy_up = eval->grader.command || eval->replies_path;
    if (must_tidy_up) interrupts_catch();
    bool ok = chatcore_run(&eval->chatcore, eval_model, eval->options, eval->options.max_problems, eval->accuracies);
    if (ok) ok = evaluate_own_problems(eval, eval_model);
    if (must_tidy_up) interrupts_release();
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
    if (options->sampling.min_p > 0) text_printf(&settings, ", min-p %g", options->sampling.min_p);
    if (has_penalties(options->sampling)) text_add(&settings, ", with penalties");
    if (options->max_tokens != task_eval_defaults().max_tokens)
        text_printf(&settings, ", up to %lld tokens", (long long)options->max_tokens);
    if (eval->grader.rule) text_printf(&settings, ", grader %s", eval->grader.rule);
    if (eval->grader.command) text_add(&settings, ", graded by a command");
    const char *remark = settings.count > 0 ? settings.items + strlen(", ") : NULL;
    AUTO_JSON json_t *examples =
        json_pack("{s:o, s:o}", "right", few_right_replies(eval->replies), "wrong", few_wrong_replies(eval->replies));
    record_scores_with(&eval->loaded.checkpoint, scores, remark, examples);
}

static bool save_replies(ChatEval *eval) {
    if (!eval->replies_file.file.path) return true;
    for (size_t i = 0; i < json_array_size(eval->replies); i++)
        record_writer_add(&eval->replies_file, json_array_get(eval->replies, i));
    if (!record_writer_commit(&eval->replies_file)) return false;
    note("Wrote %zu replies to %s", json_array_size(eval->replies), eval->replies_path);
    return true;
}

static void print_results(const ChatEval *eval, double chatcore) {
    const char *task;
    json_t *accuracy;
    json_object_foreach(eval->accuracies, task, accuracy) {
        if (eval->grader.command && !strcmp(task, OWN_PROBLEMS.name))
            printf("%s mean mark: %.4f\n", task, json_real_value(accuracy));
        else
            printf("%s accuracy: %.2f%%\n", task, 100 * json_real_value(accuracy));
    }
    if (!isnan(chatcore)) printf("ChatCORE metric: %.4f\n", chatcore);
}

static bool run(Flags *flags) {
    AUTO(chat_eval_close)
    ChatEval eval = {
        .loaded = {.source = "sft", .chips = CHIPS_ALL, .has_work_for_threads = true},
        .options = task_eval_defaults(),
        .accuracies = json_object(),
        .replies = json_array(),
    };
    declare_flags(flags, &eval);
    if (!flags_parse(flags)) return false;
    if (!parse_task_list(&eval)) return false;
    if (!check_grader(flags, eval.grader, &eval.data)) return false;

    Loaded *loaded = &eval.loaded;
    if (!loaded_open_checkpoint(loaded)) return false;
    if (!loaded_open_tokenizer(loaded, true)) return false;
    if (!loaded_open_device(loaded)) return false;
    if (!read_tasks(&eval)) return false; // before the weights, which are slow to load
    if (!loaded_open_model(loaded)) return false;
    if (!evaluate_tasks(&eval)) return false;
    double chatcore = chatcore_metric(eval.accuracies, false); // NaN unless all five tasks ran
    if (loaded_records_scores(loaded)) record_results(&eval, chatcore);
    note_wrong_replies(eval.replies);

    if (flags->json)
        print_json(json_pack("{s:O, s:o}", "results", eval.accuracies, "chatcore_metric", json_from_double(chatcore)));
    else
        print_results(&eval, chatcore);
    return save_replies(&eval);
}

const Command chat_eval_command = {
    .name = "chat-eval",
    .summary = "measure a chat model: on your own problems, or ARC, MMLU, GSM8K and HumanEval",
    .example = "nanochat chat-eval --source sft --task-name 'ARC-Easy|GSM8K' --max-problems 100",
    .run = run,
};
