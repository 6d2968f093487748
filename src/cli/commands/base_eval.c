#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "eval/base_model.h"
#include "eval/core.h"
#include "eval/samples.h"
#include "metrics/metrics.h"
#include "os/progress.h"

enum { CORE, BPB, SAMPLE, MEASURE_COUNT };
static const char *const MEASURE_NAMES[MEASURE_COUNT] = {"core", "bpb", "sample"};

static void bpb_options_free(BpbOptions *options) {
    strings_free(&options->data);
    strings_free(&options->validation_data);
}

static bool parse_parts(const char *list, bool *wanted) {
    AUTO_FREE char *copy = format_string("%s", list);
    int found = 0;
    for (char *rest, *name = strtok_r(copy, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest), found++) {
        int part = 0;
        while (part < MEASURE_COUNT && strcmp(name, MEASURE_NAMES[part]) != 0) part++;
        if (part == MEASURE_COUNT) return fail_usage("--eval takes any of core, bpb and sample, not \"%s\"", name);
        wanted[part] = true;
    }
    return found || fail_usage("--eval takes any of core, bpb and sample");
}

// Upstream's table, which is also a CSV file.
static void format_core(json_t *scores, Text *table) {
    text_printf(table, "%-35s, %-10s, %-10s\n", "Task", "Accuracy", "Centered");
    const char *label;
    json_t *accuracy;
    json_object_foreach(json_object_get(scores, "results"), label, accuracy) {
        text_printf(table, "%-35s, %-10.6f, %-10.6f\n", label, json_real_value(accuracy),
                    json_real_value(json_object_get(json_object_get(scores, "centered_results"), label)));
    }
    text_printf(table, "%-35s, %-10s, %-10.6f\n", json_member(scores, "core_metric") ? "CORE" : "mean of these tasks",
                "", json_real_value(json_object_get(scores, "mean_centered")));
}

// A result that took hours is still printed if this fails.
static void save_core(const Loaded *loaded, const Text *table) {
    const json_t *step = json_member(loaded->checkpoint.meta, "step");
    if (loaded->choice.path || loaded->choice.stage != STAGE_BASE || !step) return;
    AUTO_FREE char *name = format_string("base_eval/base_model_%06lld.csv", json_integer_value(step));
    AUTO_FREE char *path = base_dir_path(name);
    if (write_file(path, text_slice(table)))
        note("Wrote %s", path);
    else
        note("%s", error_message());
}

static void print_samples(const json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++) { // quoted, so that a model cannot command the terminal
        json_dumpf(json_array_get(texts, i), stdout, JSON_ENCODE_ANY);
        putchar('\n');
    }
}

static void print_results(const json_t *samples, json_t *splits, const Text *core) {
    print_samples(json_object_get(samples, "conditioned"));
    print_samples(json_object_get(samples, "unconditioned"));
    const char *split;
    json_t *bpb;
    json_object_foreach(splits, split, bpb) {
        if (json_is_real(bpb)) printf("%s bpb: %.6f\n", split, json_real_value(bpb));
    }
    fputs(text_slice(core).data, stdout);
}

static void record(const Checkpoint *checkpoint, const json_t *splits, const json_t *core, int64_t max_per_task) {
    AUTO_JSON json_t *bits =
        json_pack("{s:O*, s:O*}", "train bpb", json_member(splits, "train"), "val bpb", json_member(splits, "val"));
    record_scores(checkpoint, bits, NULL);
    AUTO_JSON json_t *scores = json_copy(json_object_get(core, "results"));
    json_object_set(scores, "CORE", json_member(core, "core_metric"));
    AUTO_FREE char *remark =
        max_per_task > 0 ? format_string("up to %lld items a task", (long long)max_per_task) : NULL;
    record_scores(checkpoint, scores, remark);
}

// The checkpoint's metadata stays, to tell how the run divided its data and where its scores belong.
static bool open_model(Loaded *loaded) {
    if (!loaded_open_checkpoint(loaded) || !loaded_open_tokenizer(loaded, true) || !loaded_open_device(loaded))
        return false;
    if (!loaded_open_model(loaded)) return false;
    tensors_free(&loaded->checkpoint.weights);
    return loaded->model;
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "base", .chips = CHIPS_ALL};
    AUTO(bpb_options_free) BpbOptions bpb = {.tokens = 40LL << 19};
    CoreOptions core = {.max_per_task = -1};
    const char *parts = "core,bpb,sample";
    int64_t seed = 42;
    flag_text(flags, "eval", &parts, "what to measure");
    flag_text(flags, "bundle", &core.bundle, "CORE's folder, or a list of tasks in it (default: downloaded)");
    flag_text(flags, "tasks", &core.labels, "CORE's tasks to run, with commas between (default: all)");
    flag_integer(flags, "max-per-task", &core.max_per_task, -1, INT32_MAX, "most items of a task (default: all)");
    flag_list(flags, "data", &bpb.data, "text for bits per byte, divided as in training (default: upstream's shards)");
    flag_list(flags, "val-data", &bpb.validation_data, "text that is all validation");
    flag_integer(flags, "split-tokens", &bpb.tokens, 1, 0x1p53, "most tokens to measure in each split");
    flag_choice(flags, "packing", &bpb.packing, "split|crop", "of documents into rows (default: as in training)");
    flag_integer(flags, "max-seq-len", &bpb.length, 1, 1 << 24, "tokens in a row (default: the model's context)");
    flag_integer(flags, "device-batch-size", &bpb.rows, 1, 1 << 20, "rows at a time on each chip (default: chosen)");
    declare_seed(flags, &seed);
    declare_inference(flags, &loaded);
    bool wanted[MEASURE_COUNT] = {0};
    if (!flags_parse(flags) || !parse_parts(parts, wanted) || !open_model(&loaded)) return false;
    bpb.threads = loaded.device_options.threads;

    AUTO_JSON json_t *samples = wanted[SAMPLE] ? draw_samples(loaded.model, loaded.tokenizer, seed) : NULL;
    AUTO_JSON json_t *splits = NULL;
    AUTO_JSON json_t *scores = NULL;
    if ((wanted[SAMPLE] && !samples) ||
        (wanted[BPB] && !measure_splits(loaded.model, loaded.tokenizer, loaded.checkpoint.meta, &bpb, &splits)) ||
        (wanted[CORE] && !core_evaluate(loaded.model, loaded.tokenizer, core, &scores)))
        return false;
    if (!samples && !splits && !scores) return fail("there is no data to measure the model on");
    AUTO(text_free) Text table = {0};
    if (scores) format_core(scores, &table);
    bool is_kept =
        !loaded.device->host && !loaded.model->options.weight_bits; // a quantized model's are not the checkpoint's
    if (scores && !core.labels && is_kept) save_core(&loaded, &table);
    if (is_kept) record(&loaded.checkpoint, splits, scores, core.max_per_task);
    if (flags->json)
        print_json(json_pack("{s:O*, s:O*, s:O*}", "core", scores, "bpb", splits, "samples", samples));
    else
        print_results(samples, splits, &table);
    return true;
}

const Command base_eval_command = {"base-eval", "measure a base model: CORE, bits per byte, and samples",
                                   "nanochat base-eval --max-per-task 100 --split-tokens 524288", run};
