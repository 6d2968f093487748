// `nanochat base-eval`: three measures of a base model.
// - CORE: accuracy on a suite of few-shot tasks, each centered so that guessing scores 0 and perfection 1.
// - Bits per byte (bpb): the loss on a text, in a unit that doesn't depend on the tokenizer.
// - Samples: a few texts that the model writes.
#include "cli/commands.h"
#include "cli/data_flags.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "eval/base_model.h"
#include "eval/core.h"
#include "eval/samples.h"
#include "metrics/metrics.h"
#include "os/progress.h"

enum { CORE, BPB, SAMPLE, MEASURE_COUNT };
static const char *const MEASURE_NAMES[MEASURE_COUNT] = {[CORE] = "core", [BPB] = "bpb", [SAMPLE] = "sample"};

enum { DEFAULT_SPLIT_TOKENS = 40 * 524288 }; // upstream's

typedef struct {
    Loaded loaded;
    const char *measure_list; // such as "core,bpb"
    bool is_wanted[MEASURE_COUNT];
    CoreOptions core_options;
    BpbOptions bpb_options;
    int64_t seed;

    // The results. Each is NULL if it was not measured.
    json_t *core;
    json_t *bpb; // for each split
    json_t *samples;
} BaseEval;

static void base_eval_close(BaseEval *eval) {
    json_decref(eval->core);
    json_decref(eval->bpb);
    json_decref(eval->samples);
    strings_free(&eval->bpb_options.data);
    strings_free(&eval->bpb_options.validation_data);
    loaded_close(&eval->loaded);
}

static void declare_flags(Flags *flags, BaseEval *eval) {
    flag_text(flags, "eval", &eval->measure_list, "what to measure");
    flag_text(flags, "bundle", &eval->core_options.bundle,
              "CORE's folder, or a list of tasks in it (default: downloaded)");
    flag_text(flags, "tasks", &eval->core_options.labels, "CORE's tasks to run, with commas between (default: all)");
    flag_integer(flags, "max-per-task", &eval->core_options.max_per_task, -1, INT32_MAX,
                 "most items of a task (default: all)");
    flag_list(flags, "data", &eval->bpb_options.data,
              "text for bits per byte, divided as in training (default: upstream's shards)");
    flag_list(flags, "val-data", &eval->bpb_options.validation_data, "text that is all validation");
    declare_columns(flags, &eval->bpb_options.reading, DATA_TEXT);
    flag_integer(flags, "split-tokens", &eval->bpb_options.tokens, 1, MAX_EXACT_INTEGER,
                 "most tokens to measure in each split");
    flag_choice(flags, "packing", &eval->bpb_options.packing, "split|crop",
                "of documents into rows (default: as in training)");
    flag_integer(flags, "max-seq-len", &eval->bpb_options.length, 1, 1 << 24,
                 "tokens in a row (default: the model's context, up to 8192)");
    flag_integer(flags, "device-batch-size", &eval->bpb_options.rows, 1, 1 << 20,
                 "rows at a time on each chip (default: chosen)");
    declare_seed(flags, &eval->seed);
    declare_inference(flags, &eval->loaded);
}

// -1 if there is none.
static int measure_named(const char *name) {
    for (int measure = 0; measure < MEASURE_COUNT; measure++)
        if (strcmp(name, MEASURE_NAMES[measure]) == 0) return measure;
    return -1;
}

static bool parse_measures(BaseEval *eval) {
    AUTO_FREE char *list = format_string("%s", eval->measure_list); // a copy, for strtok_r to cut up
    char *rest;
    char *name = strtok_r(list, ", ", &rest);
    if (!name) return fail_usage("--eval takes any of core, bpb and sample");
    while (name) {
        int measure = measure_named(name);
        if (measure < 0) return fail_usage("--eval takes any of core, bpb and sample, not \"%s\"", name);
        eval->is_wanted[measure] = true;
        name = strtok_r(NULL, ", ", &rest);
    }
    return true;
}

static void note_flags_of_other_measures(const Flags *flags, const bool *is_wanted) {
    if (!is_wanted[CORE]) flags_note_ignored(flags, "bundle|tasks|max-per-task", "as --eval leaves out core");
    if (!is_wanted[BPB])
        flags_note_ignored(flags, "data|val-data|text-column|split-tokens|packing|max-seq-len|device-batch-size",
                           "as --eval leaves out bpb");
    if (!is_wanted[SAMPLE]) flags_note_ignored(flags, "seed", "as --eval leaves out sample");
    if (!is_wanted[CORE] && !is_wanted[SAMPLE])
        flags_note_ignored(flags, "cache-dtype", "on bits per byte, which uses no KV cache");
}

// ---- Measuring ----

// Unlike loaded_open, this keeps the checkpoint's metadata, which tells how the run divided its data and where its
// scores belong.
static bool open_model(Loaded *loaded) {
    if (!loaded_open_checkpoint(loaded)) return false;
    if (!loaded_open_tokenizer(loaded, true)) return false;
    if (!loaded_open_device(loaded)) return false;
    if (!loaded_open_model(loaded)) return false;
    tensors_free(&loaded->checkpoint.weights);
    return true;
}

static bool take_measures(BaseEval *eval) {
    const Loaded *loaded = &eval->loaded;
    if (eval->is_wanted[SAMPLE]) {
        eval->samples = draw_samples(loaded->model, loaded->tokenizer, eval->seed);
        if (!eval->samples) return false;
    }
    if (eval->is_wanted[BPB]) {
        eval->bpb_options.threads = loaded->device_options.threads;
        if (!measure_splits(loaded->model, loaded->tokenizer, loaded->checkpoint.meta, &eval->bpb_options, &eval->bpb))
            return false;
    }
    if (eval->is_wanted[CORE]) {
        if (!core_evaluate(loaded->model, loaded->tokenizer, eval->core_options, &eval->core)) return false;
    }
    if (!eval->samples && !eval->bpb && !eval->core) return fail("there is no data to measure the model on");
    return true;
}

// ---- Saving and printing ----

// Upstream's table, which is also a CSV file.
static void format_core(json_t *core, Text *table) {
    json_t *accuracies = json_object_get(core, "results");
    const json_t *centered = json_object_get(core, "centered_results");
    text_printf(table, "%-35s, %-10s, %-10s\n", "Task", "Accuracy", "Centered");
    const char *task;
    json_t *accuracy;
    json_object_foreach(accuracies, task, accuracy) {
        text_printf(table, "%-35s, %-10.6f, %-10.6f\n", task, json_real_value(accuracy),
                    json_real_value(json_object_get(centered, task)));
    }
    const char *mean_name = json_member(core, "core_metric") ? "CORE" : "mean of these tasks";
    double mean = json_real_value(json_object_get(core, "mean_centered"));
    text_printf(table, "%-35s, %-10s, %-10.6f\n", mean_name, "", mean);
}

// Writes the table where upstream does, for a model from the base directory. A failure is only noted, so that a result
// that took hours is still printed.
static void save_core_table(const Loaded *loaded, json_t *core) {
    const json_t *step = json_member(loaded->checkpoint.meta, "step");
    if (loaded->choice.path || loaded->choice.stage != STAGE_BASE || !step) return;
    AUTO(text_free) Text table = {0};
    format_core(core, &table);
    AUTO_FREE char *name = format_string("base_eval/base_model_%06lld.csv", json_integer_value(step));
    AUTO_FREE char *path = base_dir_path(name);
    if (write_file(path, text_slice(&table)))
        note("Wrote %s", path);
    else
        note("%s", error_message());
}

// Keeps the scores for `nanochat report`.
static void record_results(const BaseEval *eval) {
    const Checkpoint *checkpoint = &eval->loaded.checkpoint;
    bool ran_every_task = eval->core && !eval->core_options.labels;
    if (ran_every_task) save_core_table(&eval->loaded, eval->core);

    AUTO_JSON json_t *bpb_scores = json_pack("{s:O*, s:O*}", "train bpb", json_member(eval->bpb, "train"), "val bpb",
                                             json_member(eval->bpb, "val"));
    record_scores(checkpoint, bpb_scores, NULL);

    AUTO_JSON json_t *core_scores = json_copy(json_object_get(eval->core, "results"));
    json_object_set(core_scores, "CORE", json_member(eval->core, "core_metric"));
    long long max_per_task = eval->core_options.max_per_task;
    AUTO_FREE char *remark = max_per_task > 0 ? format_string("up to %lld items a task", max_per_task) : NULL;
    record_scores(checkpoint, core_scores, remark);
}

// Each is quoted as a JSON string, so that a model cannot send commands to the terminal.
static void print_samples(const json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++) {
        json_dumpf(json_array_get(texts, i), stdout, JSON_ENCODE_ANY);
        putchar('\n');
    }
}

static void print_results(const BaseEval *eval) {
    print_samples(json_object_get(eval->samples, "conditioned"));
    print_samples(json_object_get(eval->samples, "unconditioned"));
    const char *split;
    json_t *bpb;
    json_object_foreach(eval->bpb, split, bpb) {
        if (json_is_real(bpb)) printf("%s bpb: %.6f\n", split, json_real_value(bpb));
    }
    if (eval->core) {
        AUTO(text_free) Text table = {0};
        format_core(eval->core, &table);
        fputs(table.items, stdout);
    }
}

static bool run(Flags *flags) {
    AUTO(base_eval_close)
    BaseEval eval = {
        .loaded = {.source = "base", .chips = CHIPS_ALL, .has_work_for_threads = true},
        .measure_list = "core,bpb,sample",
        .core_options = {.max_per_task = -1},
        .bpb_options = {.tokens = DEFAULT_SPLIT_TOKENS},
        .seed = DEFAULT_SEED,
    };
    declare_flags(flags, &eval);
    if (!flags_parse(flags)) return false;
    if (!parse_measures(&eval)) return false;
    note_flags_of_other_measures(flags, eval.is_wanted);
    eval.loaded.only_scores = !eval.is_wanted[SAMPLE];

    if (!open_model(&eval.loaded)) return false;
    if (!take_measures(&eval)) return false;
    if (loaded_records_scores(&eval.loaded)) record_results(&eval);

    if (flags->json)
        print_json(json_pack("{s:O*, s:O*, s:O*}", "core", eval.core, "bpb", eval.bpb, "samples", eval.samples));
    else
        print_results(&eval);
    return true;
}

const Command base_eval_command = {
    .name = "base-eval",
    .summary = "measure a base model: CORE, bits per byte, and samples",
    .example = "nanochat base-eval --max-per-task 100 --split-tokens 524288",
    .run = run,
};
