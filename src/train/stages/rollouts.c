#include "train/stages/rollouts.h"

#include "chat/chat.h"
#include "chat/conversation_json.h"
#include "data/tasks_grading.h"
#include "device/hosts.h"
#include "os/progress.h"

bool prompts_render(Prompts *prompts, const json_t *problems, const Tokenizer *tokenizer, int64_t max_tokens) {
    ChatFormat format = chat_format_of(tokenizer);
    RenderOptions options = {.add_generation_prompt = true, .numbers_messages = true};
    prompts->problems = json_array();
    for (size_t i = 0; i < json_array_size(problems); i++) {
        AUTO(ints_free) Ints ids = {0};
        AUTO(conversation_free) Conversation conversation = {0};
        if (!prompt_from_json(problem_messages(json_array_get(problems, i)), &conversation)) return false;
        if (!chat_render(&format, &conversation, options, &ids, NULL)) return false;
        if ((int64_t)ids.count > max_tokens) continue;
        json_array_append(prompts->problems, json_array_get(problems, i));
        ints_append(&prompts->tokens, ids.items, ids.count);
        PUSH(&prompts->ends, prompts->tokens.count);
        prompts->longest = MAX(prompts->longest, (int64_t)ids.count);
    }
    size_t skipped = json_array_size(problems) - prompts->ends.count;
    if (!prompts->ends.count)
        return fail("no problem's question fits the context of %lld tokens", (long long)max_tokens);
    if (skipped)
        note("Skipped %zu problems whose questions exceed the context of %lld tokens", skipped, (long long)max_tokens);
    return true;
}

void prompts_free(Prompts *prompts) {
    json_decref(prompts->problems);
    ints_free(&prompts->tokens);
    free(prompts->ends.items);
}

typedef struct {
    const Prompts *prompts;
    const RlOptions *options;
    const Tokenizer *tokenizer;
    int64_t step;
    ARRAY(Job) jobs; // [problems_per_step, samples]
    Text *log;
} Rollouts;

static void rollouts_free(Rollouts *r) {
    for (size_t i = 0; i < r->jobs.count; i++) job_free(&r->jobs.items[i]);
    free(r->jobs.items);
}

static size_t problem_index(const Rollouts *r, int64_t group) {
    return (size_t)(r->step * r->options->problems_per_step + group) % r->prompts->ends.count;
}

static void add_jobs(Rollouts *r, int64_t group) {
    const RlOptions *o = r->options;
    size_t index = problem_index(r, group), begin = index ? r->prompts->ends.items[index - 1] : 0;
    size_t size = r->prompts->ends.items[index] - begin;
    for (int64_t sample = 0; sample < o->samples; sample++) {
        Job job = {.sampling = o->sampling,
                   .max_tokens = MIN(o->max_tokens, o->train.length + 1 - (int64_t)size),
                   .random = random_stream(o->train.seed, (uint64_t)(r->step + 1) << 32 | r->jobs.count)};
        ints_append(&job.tokens, r->prompts->tokens.items + begin, size);
        PUSH(&r->jobs, job);
    }
}

static void log_reply(const Rollouts *r, int64_t group, const Job *job, Slice reply, double reward) {
    AUTO_JSON json_t *line =
        json_pack("{s:I, s:I, s:f, s:s%, s:o, s:o, s:o}", "step", (json_int_t)r->step + 1, "problem",
                  (json_int_t)problem_index(r, group), "reward", reward, "text", reply.data, reply.size, "prompt_ids",
                  json_from_ids(job->tokens.items, job->prompt_size), "ids",
                  json_from_ids(job->tokens.items + job->prompt_size, job_reply_size(job)), "is_forced",
                  json_from_ids(job->is_forced.items, job->is_forced.count));
    AUTO_FREE char *dumped = json_dumps(line, 0);
    text_printf(r->log, "%s\n", dumped);
}

static int64_t sampled_tokens(const Job *job) {
    int64_t count = 0;
    for (size_t i = 0; i < job->is_forced.count; i++) count += !job->is_forced.items[i];
    return count;
}

static void add_row(RolloutBatch *e, const Job *job, int64_t length, double weight) {
    AUTO_FREE int32_t *trained = NEW(int32_t, job->tokens.count);
    for (size_t i = job->prompt_size; i < job->tokens.count; i++)
        trained[i] = !job->is_forced.items[i - job->prompt_size];
    fill_row(job->tokens.items, trained, (int64_t)job->tokens.count, length, e->inputs + e->count * length,
             e->targets + e->count * length);
    e->weights[e->count++] = (float)weight;
}

// A problem's loss is -sum(advantage * log p) over its sampled tokens, divided by their count. Problems weigh the same.
static void add_group(const Rollouts *r, int64_t group, RolloutBatch *e) {
    const RlOptions *o = r->options;
    const Job *jobs = r->jobs.items + group * o->samples;
    const json_t *problem = json_array_get(r->prompts->problems, problem_index(r, group));
    AUTO_FREE bool *right = NEW(bool, o->samples);
    int64_t sampled = 0, rewarded = 0;
    for (int64_t i = 0; i < o->samples; i++) {
        AUTO(text_free) Text reply = job_reply(&jobs[i], r->tokenizer);
        rewarded += right[i] = is_right_answer(problem, text_slice(&reply));
        sampled += sampled_tokens(&jobs[i]);
        e->tokens += job_reply_size(&jobs[i]);
        if (r->log) log_reply(r, group, &jobs[i], text_slice(&reply), right[i]);
    }
    double mean = (double)rewarded / (double)o->samples;
    e->reward += mean / (double)o->problems_per_step;
    for (int64_t i = 0; i < o->samples && rewarded && rewarded < o->samples; i++)
        add_row(e, &jobs[i], o->train.length, (right[i] - mean) / (double)(MAX(1, sampled) * o->problems_per_step));
}

bool roll_out(const Prompts *prompts, const RlOptions *options, EvalModel eval_model, int64_t step,
              RolloutBatch *rollouts, json_t *metrics, Text *log) {
    AUTO(rollouts_free) Rollouts r = {prompts, options, eval_model.tokenizer, step, .log = log};
    for (int64_t group = 0; group < options->problems_per_step; group++) add_jobs(&r, group);
    if (!engine_run_unless(eval_model.engine, r.jobs.items, r.jobs.count, lone_host_interrupted)) return false;
    rollouts->count = rollouts->tokens = 0;
    rollouts->reward = 0;
    for (int64_t group = 0; group < options->problems_per_step; group++) add_group(&r, group, rollouts);
    double tokens = 0;
    for (size_t i = 0; i < r.jobs.count; i++) tokens += (double)r.jobs.items[i].tokens.count;
    json_object_set_new(metrics, "reward", json_real(rollouts->reward));
    json_object_set_new(metrics, "sequence_length", json_real(tokens / (double)r.jobs.count));
    return true;
}
