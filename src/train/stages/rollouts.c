// Samples a step's replies with the engine, and weighs each by its advantage.
#include "train/stages/rollouts.h"

#include "chat/chat.h"
#include "chat/conversation_json.h"
#include "device/hosts.h"
#include "os/file.h"
#include "os/progress.h"

bool prompts_render(Prompts *prompts, const json_t *problems, const Tokenizer *tokenizer, int64_t max_tokens) {
    ChatFormat format = chat_format_of(tokenizer);
    AUTO_JSON json_t *left_out = json_object();
    RenderOptions options = {.add_generation_prompt = true, .numbers_messages = true, .left_out = left_out};
    for (size_t i = 0; i < json_array_size(problems); i++) {
        const json_t *problem = json_array_get(problems, i);
        AUTO(conversation_free) Conversation conversation = {0};
        AUTO(ints_free) Ints ids = {0};
        if (!prompt_from_problem(problem, &conversation)) return false;
        if (!chat_render(&format, &conversation, options, &ids, NULL)) return false;
        if ((int64_t)ids.count > max_tokens) continue;
        Prompt prompt = {.problem = problem};
        ints_append(&prompt.ids, ids.items, ids.count);
        PUSH(prompts, prompt);
    }
    note_left_out(left_out, "the problems");
    if (!prompts->count) return fail("no problem's question fits the context of %lld tokens", (long long)max_tokens);
    size_t skipped = json_array_size(problems) - prompts->count;
    if (skipped)
        note("Skipped %zu problems whose questions exceed the context of %lld tokens", skipped, (long long)max_tokens);
    return true;
}

int64_t longest_prompt(const Prompts *prompts) {
    size_t longest = 0;
    for (size_t i = 0; i < prompts->count; i++) longest = MAX(longest, prompts->items[i].ids.count);
    return (int64_t)longest;
}

void prompts_free(Prompts *prompts) {
    for (size_t i = 0; i < prompts->count; i++) ints_free(&prompts->items[i].ids);
    free(prompts->items);
}

typedef struct {
    BatchSource source;
    const Prompts *prompts;
    RolloutOptions options;
    int32_t *inputs, *targets; // [rows, length]; NULL until the first step
    float *weights;            // [rows]
    Pool *pool;                // for grading
    int64_t idle_steps;        // how many in a row have taught nothing
} RolloutSource;

// One step in the making.
typedef struct {
    RolloutSource *source;
    BatchRequest request;
    ARRAY(Job) jobs;      // [problems_per_step, samples]
    MarkedReply *replies; // likewise
    int64_t rows;         // of the batch that are filled
    double reward;        // the mean over all the rollouts
    Text log;
} Rollouts;

static void rollouts_free(Rollouts *rollouts) {
    for (size_t i = 0; i < rollouts->jobs.count; i++) job_free(&rollouts->jobs.items[i]);
    for (size_t i = 0; rollouts->replies && i < rollouts->jobs.count; i++) text_free(&rollouts->replies[i].reply);
    free(rollouts->replies);
    free(rollouts->jobs.items);
    text_free(&rollouts->log);
}

static size_t prompt_index(const Rollouts *rollouts, int64_t group) {
    const RolloutSource *source = rollouts->source;
    return (size_t)(rollouts->request.step * source->options.problems_per_step + group) % source->prompts->count;
}

static void add_jobs(Rollouts *rollouts, int64_t group) {
    const RolloutOptions *options = &rollouts->source->options;
    const Ints *prompt = &rollouts->source->prompts->items[prompt_index(rollouts, group)].ids;
    int64_t tokens_left =
        rollouts->request.shape.length + 1 - (int64_t)prompt->count; // a row's last token is only a target
    for (int64_t sample = 0; sample < options->samples; sample++) {
        // The random draws follow from the step and the rollout's place in it, so a resumed run makes the same ones.
        uint64_t stream = (uint64_t)(rollouts->request.step + 1) << 32 | rollouts->jobs.count;
        Job job = {
            .sampling = options->sampling,
            .max_tokens = MIN(options->max_tokens, tokens_left),
            .random = random_stream(options->seed, stream),
        };
        ints_append(&job.tokens, prompt->items, prompt->count);
        PUSH(&rollouts->jobs, job);
    }
}

static void log_rollout(Rollouts *rollouts, int64_t group, const Job *job, Slice reply, double reward) {
    AUTO_JSON json_t *line = json_object();
    json_object_set_new(line, "step", json_integer(rollouts->request.step + 1));
    json_object_set_new(line, "problem", json_integer((json_int_t)prompt_index(rollouts, group)));
    json_object_set_new(line, "reward", json_real(reward));
    json_object_set_new(line, "text", json_stringn(reply.size ? reply.data : "", reply.size));
    json_object_set_new(line, "prompt_ids", json_from_ids(job->tokens.items, job->prompt_size));
    json_object_set_new(line, "ids", json_from_ids(job->tokens.items + job->prompt_size, job_reply_size(job)));
    json_object_set_new(line, "is_forced", json_from_ids(job->is_forced.items, job->is_forced.count));
    AUTO_FREE char *dumped = json_dumps(line, 0);
    text_printf(&rollouts->log, "%s\n", dumped);
}

static bool grade_rollouts(Rollouts *rollouts) {
    const RolloutSource *source = rollouts->source;
    const Job *jobs = rollouts->jobs.items;
    size_t count = rollouts->jobs.count;
    MarkedReply *replies = NEW(MarkedReply, count);
    rollouts->replies = replies;
    for (size_t i = 0; i < count; i++) {
        int64_t group = (int64_t)i / source->options.samples;
        replies[i].problem = source->prompts->items[prompt_index(rollouts, group)].problem;
        replies[i].reply = job_reply(&jobs[i], rollouts->request.model.tokenizer);
    }
    if (!grade_replies(source->options.grader, source->pool, replies, count)) return false;
    for (size_t i = 0; source->options.log_path && i < count; i++) {
        int64_t group = (int64_t)i / source->options.samples;
        log_rollout(rollouts, group, &jobs[i], text_slice(&replies[i].reply), replies[i].mark);
    }
    return true;
}

// Those that the model chose, as against the calculator's answers.
static int64_t sampled_tokens(const Job *job) {
    int64_t count = 0;
    for (size_t i = 0; i < job->is_forced.count; i++)
        if (!job->is_forced.items[i]) count++;
    return count;
}

static void add_row(Rollouts *rollouts, const Job *job, double weight) {
    RolloutSource *source = rollouts->source;
    AUTO_FREE int32_t *loss_mask = NEW(int32_t, job->tokens.count); // 0 for the prompt
    for (size_t i = job->prompt_size; i < job->tokens.count; i++)
        loss_mask[i] = !job->is_forced.items[i - job->prompt_size];
    int64_t length = rollouts->request.shape.length;
    int64_t row = rollouts->rows;
    fill_row(job->tokens.items, loss_mask, (int64_t)job->tokens.count, length, source->inputs + row * length,
             source->targets + row * length);
    source->weights[row] = (float)weight;
    rollouts->rows++;
}

// A rollout's advantage is its reward less its group's mean. A group's loss is -sum(advantage * log p) over its sampled
// tokens, divided by their count, and all groups weigh the same.
static void add_group(Rollouts *rollouts, int64_t group) {
    const RolloutOptions *options = &rollouts->source->options;
    const Job *jobs = rollouts->jobs.items + group * options->samples;
    const MarkedReply *replies = rollouts->replies + group * options->samples;

    double total = 0;
    int64_t sampled = 0;
    bool are_all_equal = true;
    for (int64_t i = 0; i < options->samples; i++) {
        total += replies[i].mark;
        sampled += sampled_tokens(&jobs[i]);
        if (replies[i].mark != replies[0].mark) are_all_equal = false;
    }
    double mean = total / (double)options->samples;
    rollouts->reward += mean / (double)options->problems_per_step;
    if (are_all_equal) return; // no rollout has an advantage, so their rows would add nothing

    double divisor = (double)(MAX(1, sampled) * options->problems_per_step);
    for (int64_t i = 0; i < options->samples; i++) add_row(rollouts, &jobs[i], (replies[i].mark - mean) / divisor);
}

static void fill_batch(Rollouts *rollouts) {
    RolloutSource *source = rollouts->source;
    BatchShape shape = rollouts->request.shape;
    if (!source->inputs) {
        source->inputs = NEW(int32_t, shape.rows * shape.length);
        source->targets = NEW(int32_t, shape.rows * shape.length);
        source->weights = NEW(float, shape.rows);
    }
    for (int64_t group = 0; group < source->options.problems_per_step; group++) add_group(rollouts, group);
    for (int64_t row = rollouts->rows; row < shape.rows; row++) // the rest have no targets
        fill_row(NULL, NULL, 0, shape.length, source->inputs + row * shape.length,
                 source->targets + row * shape.length);
}

// A step in which every group's rewards are equal has no gradient. The note comes ever more rarely while that lasts.
static void note_if_idle(Rollouts *rollouts) {
    RolloutSource *source = rollouts->source;
    source->idle_steps = rollouts->rows ? 0 : source->idle_steps + 1;
    bool is_power_of_two = source->idle_steps && (source->idle_steps & (source->idle_steps - 1)) == 0;
    if (!is_power_of_two) return;
    const char *advice = "--rollouts FILE shows the replies";
    if (rollouts->reward == 0) advice = "fine-tune on the answers' form first, or see the replies with --rollouts FILE";
    if (rollouts->reward >= 1 - 1e-9) advice = "the problems may be too easy";
    note("step %lld | no problem has both right and wrong replies (mean reward %g), so nothing is learned: %s",
         (long long)rollouts->request.step + 1, rollouts->reward, advice);
}

static bool next_batch(BatchSource *batch_source, BatchRequest request, StepBatch *out, json_t *metrics) {
    RolloutSource *source = (RolloutSource *)batch_source;
    AUTO(rollouts_free) Rollouts rollouts = {.source = source, .request = request};
    for (int64_t group = 0; group < source->options.problems_per_step; group++) add_jobs(&rollouts, group);
    if (!engine_run_unless(request.model.engine, rollouts.jobs.items, rollouts.jobs.count, lone_host_interrupted))
        return false;
    if (!grade_rollouts(&rollouts)) return false;
    fill_batch(&rollouts);
    note_if_idle(&rollouts);

    *out = (StepBatch){
        .batch = {.inputs = source->inputs, .targets = source->targets, .weights = source->weights},
        .reward = rollouts.reward,
    };
    double tokens_with_prompts = 0;
    for (size_t i = 0; i < rollouts.jobs.count; i++) {
        out->tokens += job_reply_size(&rollouts.jobs.items[i]);
        tokens_with_prompts += (double)rollouts.jobs.items[i].tokens.count;
    }
    json_object_set_new(metrics, "reward", json_real(rollouts.reward));
    double mixed_share = (double)rollouts.rows / (double)rollouts.jobs.count; // of the groups: those with a gradient
    json_object_set_new(metrics, "mixed_groups", json_real(mixed_share));
    json_object_set_new(metrics, "sequence_length", json_real(tokens_with_prompts / (double)rollouts.jobs.count));

    bool is_first_host = request.model.model->device->host == 0;
    if (!source->options.log_path || !is_first_host) return true;
    return append_file(source->options.log_path, text_slice(&rollouts.log));
}

static void close_source(BatchSource *batch_source) {
    RolloutSource *source = (RolloutSource *)batch_source;
    free(source->inputs);
    free(source->targets);
    free(source->weights);
    pool_free(source->pool);
    free(source);
}

BatchSource *batches_of_rollouts(const Prompts *prompts, RolloutOptions options) {
    RolloutSource *source = NEW(RolloutSource, 1);
    source->source =
        (BatchSource){.next_batch = next_batch, .close = close_source, .generates = true, .weighs_rows = true};
    source->prompts = prompts;
    source->options = options;
    source->pool = pool_new(options.grader.command ? (int)options.threads : 1);
    return &source->source;
}
