// Compiles a program for each shape of micro-batch as it is needed, and runs a batch's rows through them.
#include "train/packed/step.h"

#include "device/hosts.h"
#include "model/head.h"
#include "optim/objective.h"
#include "optim/preference.h"
#include "os/progress.h"
#include "train/step_memory.h"

enum { MAX_QUICK_PROGRAMS = 8 }; // that are kept, on a device that compiles quickly
enum { MIN_MICRO_TOKENS = 128 }; // below which recomputing is the better way to save memory

PackedStep *packed_step_new(const Model *model, const Tokenizer *tokenizer, PackingOptions options) {
    PackedStep *step = NEW(PackedStep, 1);
    *step = (PackedStep){.model = model, .tokenizer = tokenizer, .options = options};
    step->usual =
        usual_shape(model, &options, options.micro_tokens ? options.micro_tokens : default_micro_tokens(model));
    return step;
}

void packed_step_free(PackedStep *step) {
    if (!step) return;
    for (size_t i = 0; i < step->programs.count; i++) program_free(step->programs.items[i].program);
    free(step->programs.items);
    free(step);
}

// ---- Compiling ----

// Declares the feeds of the tokens. A plain row needs only the first.
static Pass pass_over_feeds(const Model *model, Graph *graph, PackedShape shape) {
    Type type = TYPE(I32, shape.rows, shape.room.length); // [B, T]
    Value tokens = graph_feed_split(graph, type);
    Value previous = graph_feed_split(graph, type);
    RowLayout layout;
    layout.positions = graph_feed_split(graph, type);
    layout.ends = graph_feed_split(graph, type);
    return shape.is_plain ? pass_over_rows(model, tokens) : pass_over_packed_rows(model, tokens, previous, layout);
}

static PairInputs pair_feeds(Graph *graph, PackedShape shape) {
    PairInputs pairs;
    pairs.owners = graph_feed_split(graph, TYPE(I32, shape.rows, shape.room.targets));
    pairs.signs = graph_feed_split(graph, TYPE(F32, shape.rows, shape.room.targets));
    pairs.weights = graph_feed_split(graph, TYPE(F32, shape.rows, shape.room.examples));
    pairs.reference_margins = graph_feed_split(graph, pairs.weights->type);
    pairs.beta = graph_feed(graph, SCALAR(F32));
    return pairs;
}

// Its feeds are those of run_micro_batch. Unless it trains on conversations, it fetches each target's loss.
static Program *compile(const PackedStep *step, PackedProgram wanted) {
    Device *device = step->model->device;
    Graph *graph = graph_new_for(device, wanted.trains ? "accumulate" : "score");
    Pass pass = pass_over_feeds(step->model, graph, wanted.shape);
    pass.recomputes = wanted.recomputes;
    int64_t count = wanted.shape.rows * wanted.shape.room.targets;
    Targets targets;
    targets.ids = graph_feed_split(graph, TYPE(I32, count));
    targets.sources = graph_feed_split(graph, TYPE(I32, count));
    targets.weights = op_broadcast(graph_feed(graph, SCALAR(F32)), TYPE(F32, count));
    if (!wanted.trains) {
        Value hidden = at_targets(pass_forward(&pass), targets);
        graph_fetch(op_all_gather(pass_loss(&pass, hidden, targets.ids, targets.weights).each, device->replicas));
        return program_compile(device, graph);
    }
    bool has_pairs = step->options.beta > 0;
    Objective objective = has_pairs ? preference_objective(&pass, targets, pair_feeds(graph, wanted.shape))
                                    : pass_objective(&pass, targets);
    graph_assign(step->loss, op_add(graph_read(graph, step->loss), objective.loss));
    optimizer_accumulate(step->optimizer, objective.minimized);
    if (has_pairs) graph_fetch(op_all_gather(objective.each, device->replicas));
    return program_compile(device, graph);
}

static bool is_likely_to_fit(const Model *model, PackedShape shape) {
    BatchShape wanted = {.length = shape.room.length, .rows = shape.rows, .micro_rows = shape.rows};
    return !guess_fitting_shape(model, wanted).recompute;
}

static bool compile_to_fit(const PackedStep *step, PackedProgram *wanted) {
    const Device *device = step->model->device;
    wanted->program = compile(step, *wanted);
    if (wanted->program) {
        int64_t bytes = device->variable_bytes + wanted->program->code_bytes + wanted->program->temporary_bytes;
        if (check_device_holds(device, bytes)) return true;
        program_free(wanted->program);
    }
    if (error_kind() != ERROR_MEMORY || !wanted->trains || wanted->recomputes) return false;
    wanted->recomputes = true;
    return compile_to_fit(step, wanted);
}

static void note_if_largest(PackedStep *step, PackedProgram compiled) {
    int64_t bytes = compiled.program->code_bytes + compiled.program->temporary_bytes;
    if (!compiled.trains || (step->largest.trains && bytes <= step->peak_bytes)) return;
    step->peak_bytes = bytes;
    step->largest = compiled;
    step->largest.program = NULL;
}

static Program *program_for(PackedStep *step, PackedShape shape, bool trains) {
    for (size_t i = 0; i < step->programs.count; i++) {
        const PackedProgram *known = &step->programs.items[i];
        if (known->trains == trains && same_packed_shape(known->shape, shape)) return known->program;
    }
    if (step->model->device->compiles_quickly && step->programs.count == MAX_QUICK_PROGRAMS) { // the oldest goes
        program_free(step->programs.items[0].program);
        step->programs.count--;
        memmove(step->programs.items, step->programs.items + 1, step->programs.count * sizeof(PackedProgram));
    }
    PackedProgram wanted = {.shape = shape, .trains = trains};
    wanted.recomputes = trains && (step->options.recompute || !is_likely_to_fit(step->model, shape));
    if (!compile_to_fit(step, &wanted)) return NULL;
    PUSH(&step->programs, wanted);
    note_if_largest(step, wanted);
    return wanted.program;
}

// The shape of the fullest micro-batch that a step is likely to have.
static PackedShape full_shape(const PackedStep *step) {
    const PackingOptions *options = &step->options;
    RowSize room = step->usual.room;
    int64_t mean_tokens = divide_up(examples_tokens(options->all), (int64_t)options->all->count);
    room.examples = MIN(room.examples, options->per_step);
    room.length = MIN(room.length, room.examples * mean_tokens);
    room.targets = MIN(room.targets, room.length);
    return shape_for_row(step->model, options, step->usual, room);
}

static bool compile_for_longest(PackedStep *step) {
    const ExampleList *all = step->options.all;
    RowSize longest = {0};
    for (size_t i = 0; i < all->count; i++) {
        RowSize size = row_size_of(&all->items[i]);
        if (size.length > longest.length) longest = size;
    }
    if (program_for(step, shape_for_row(step->model, &step->options, step->usual, longest), true)) return true;
    if (error_kind() != ERROR_MEMORY) return false;
    return fail_memory("%s: the longest example has %lld tokens, so try a lower --max-seq-len", error_message(),
                       (long long)longest.length);
}

bool packed_step_prepare_training(PackedStep *step, const Optimizer *optimizer, Variable *loss) {
    step->optimizer = optimizer;
    step->loss = loss;
    bool may_shrink = !step->options.micro_tokens && !step->options.micro_examples;
    for (int64_t tokens = default_micro_tokens(step->model);; tokens /= 2) {
        if (may_shrink) step->usual = usual_shape(step->model, &step->options, tokens);
        bool is_last_try = !may_shrink || tokens <= MIN_MICRO_TOKENS;
        PackedShape shape = full_shape(step);
        if (!is_last_try && !step->options.recompute && !is_likely_to_fit(step->model, shape)) continue;
        if (program_for(step, shape, true)) return compile_for_longest(step);
        if (is_last_try || error_kind() != ERROR_MEMORY) return false;
    }
}

// ---- Running ----

typedef struct {
    const ExampleList *batch;
    bool trains;
    float weight;         // of a target or, for DPO, of a pair
    ExampleScore *scores; // NULL if they are not fetched
} Job;

static bool run_micro_batch(PackedStep *step, const Job *job, PackedShape shape, const Rows *rows,
                            const Ints *members) {
    Program *program = program_for(step, shape, job->trains);
    if (!program) return false;
    AUTO(row_feeds_free) RowFeeds f = row_feeds_new(shape.room, shape.rows, step->model->device->replicas);
    for (size_t i = 0; i < members->count; i++)
        row_feeds_set(&f, (int64_t)i, &rows->items[members->items[i]], job->batch, job->weight);
    float beta = (float)step->options.beta;
    const void *feeds[] = {
        f.tokens,  f.previous, f.positions,  f.ends, // of pass_over_feeds
        f.targets, f.sources,  &job->weight,         // of the targets
        f.owners,  f.signs,    f.weights,    f.reference_margins,
        &beta, // of pair_feeds, if the program has them
    };
    if (!job->scores) return program_start(program, feeds, NULL);

    if (!program_run(program, feeds, FETCHES(f.losses))) return false;
    for (size_t i = 0; i < members->count; i++)
        row_feeds_score(&f, (int64_t)i, &rows->items[members->items[i]], step->tokenizer, job->scores);
    return true;
}

// A micro-batch is the first row that is left, and as many of the later ones with its shape as there is room for.
static bool run_job(PackedStep *step, const Job *job) {
    const Model *model = step->model;
    AUTO(rows_free) Rows rows = pack_examples(job->batch, step->usual.room);
    AUTO_FREE bool *is_done = NEW(bool, rows.count);
    for (size_t first = 0; first < rows.count; first++) {
        if (is_done[first]) continue;
        if (!job->trains && lone_host_interrupted(model->device)) return fail_interrupted();
        PackedShape shape = shape_for_row(model, &step->options, step->usual, rows.items[first].size);
        AUTO(ints_free) Ints members = {0};
        for (size_t i = first; i < rows.count && (int64_t)members.count < shape.rows * model->device->replicas; i++) {
            PackedShape own = shape_for_row(model, &step->options, step->usual, rows.items[i].size);
            if (is_done[i] || !same_packed_shape(own, shape)) continue;
            is_done[i] = true;
            PUSH(&members, (int32_t)i);
        }
        if (!run_micro_batch(step, job, shape, &rows, &members)) return false;
    }
    return true;
}

bool packed_step_accumulate(PackedStep *step, const ExampleList *batch, ExampleScore *scores) {
    if (step->options.beta > 0)
        return run_job(step,
                       &(Job){.batch = batch, .trains = true, .weight = 1 / (float)batch->count, .scores = scores});
    // The mean is over the whole step, so every target weighs the same however they fall among the micro-batches.
    int64_t targets = 0;
    for (size_t i = 0; i < batch->count; i++) targets += example_targets(&batch->items[i]);
    return run_job(step, &(Job){.batch = batch, .trains = true, .weight = 1 / (float)MAX(1, targets)});
}

bool packed_step_score(PackedStep *step, const ExampleList *batch, ExampleScore *scores) {
    return run_job(step, &(Job){.batch = batch, .scores = scores});
}
