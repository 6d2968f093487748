#include "eval/chat_task.h"

#include "chat/conversation_json.h"
#include "chat/fit.h"
#include "data/tasks_grading.h"
#include "device/hosts.h"
#include "eval/sandbox.h"
#include "os/pool.h"
#include "os/progress.h"
#include "os/system.h"

// Sequences in a round, for each chip: enough to keep the engine full, and few enough to heed a signal between rounds.
enum { ACCELERATOR_ROUND = 512, CPU_ROUND = 64 };

typedef struct {
    EvalModel eval_model;
    const ChatTask *task;
    const json_t *problems;
    TaskEvalOptions options;
    ChatFormat format;
    Pool *pool;
    int64_t cut;
    size_t first, count; // this round's problems
    bool *right;         // [count, samples]
    Job *jobs;           // [count, samples]
    char **errors;       // [count, samples]
} TaskRun;

TaskEvalOptions task_eval_defaults(void) {
    return (TaskEvalOptions){.sampling = {.top_k = 50, .top_p = 1}, .max_tokens = 512, .samples = 1, .seed = 42};
}

Text job_reply(const Job *job, const Tokenizer *tokenizer) {
    Text reply = {0};
    tokenizer_decode(tokenizer, job->tokens.items + job->prompt_size, job_reply_size(job), &reply);
    return reply;
}

// The prompt is cut if it would not leave `reserve` tokens of the context.
static bool render_prompt(TaskRun *task_run, const json_t *problem, int64_t reserve, Ints *ids) {
    AUTO(conversation_free) Conversation conversation = {0};
    if (!prompt_from_json(problem_messages(problem), &conversation)) return false;
    int64_t max_tokens = task_run->eval_model.model->config.context - reserve;
    bool was_cut;
    if (!render_cut_prompt(&conversation, &task_run->format, max_tokens, ids, &was_cut)) return false;
    if (was_cut) task_run->cut++;
    return true;
}

typedef ARRAY(Scoring) Scorings;

static void scorings_free(Scorings *scorings) {
    for (size_t i = 0; i < scorings->count; i++) ints_free(&scorings->items[i].tokens);
    free(scorings->items);
}

static bool add_choices(TaskRun *task_run, const json_t *problem, Scorings *choices) {
    const json_t *letters = json_object_get(problem, "letters");
    AUTO(ints_free) Ints prompt = {0};
    if (!render_prompt(task_run, problem, 1, &prompt)) return false;
    for (size_t i = 0; i < json_array_size(letters); i++) {
        PUSH(choices, (Scoring){.first = prompt.count});
        Ints *tokens = &choices->items[choices->count - 1].tokens;
        ints_append(tokens, prompt.items, prompt.count);
        if (!tokenizer_encode(task_run->eval_model.tokenizer, json_slice(json_array_get(letters, i)), tokens))
            return false;
    }
    return true;
}

static bool choose_letters(TaskRun *task_run) {
    AUTO(scorings_free) Scorings choices = {0};
    for (size_t i = 0; i < task_run->count; i++)
        if (!add_choices(task_run, json_array_get(task_run->problems, task_run->first + i), &choices)) return false;
    if (!engine_score(task_run->eval_model.engine, choices.items, choices.count)) return false;
    for (size_t i = 0, at = 0; i < task_run->count; i++) {
        const json_t *problem = json_array_get(task_run->problems, task_run->first + i);
        const json_t *letters = json_object_get(problem, "letters");
        size_t best = 0;
        for (size_t j = 1; j < json_array_size(letters) && at + j < choices.count; j++)
            if (choices.items[at + j].nats < choices.items[at + best].nats) best = j;
        task_run->right[i * task_run->options.samples] =
            slice_equal(json_slice(json_array_get(letters, best)), problem_solution(problem));
        at += json_array_size(letters);
    }
    return true;
}

static void grade(void *context, int64_t index, int worker) {
    (void)worker;
    const TaskRun *task_run = context;
    const json_t *problem = json_array_get(task_run->problems, task_run->first + index / task_run->options.samples);
    AUTO(text_free) Text reply = job_reply(&task_run->jobs[index], task_run->eval_model.tokenizer);
    if (task_run->task->grading != BY_TEST) {
        task_run->right[index] = is_right_answer(problem, text_slice(&reply));
        return;
    }
    AUTO(text_free) Text program = {0};
    program_of_reply(problem, text_slice(&reply), &program);
    if (!sandbox_run(text_slice(&program), HUMAN_EVAL_LIMITS, &task_run->right[index]))
        task_run->errors[index] = format_string("%s", error_message());
}

static bool make_jobs(TaskRun *task_run) {
    TaskEvalOptions o = task_run->options;
    int64_t room = reply_reserve(task_run->eval_model.model->config.context, o.max_tokens);
    for (size_t i = 0; i < task_run->count; i++) {
        AUTO(ints_free) Ints prompt = {0};
        if (!render_prompt(task_run, json_array_get(task_run->problems, task_run->first + i), room, &prompt))
            return false;
        for (int64_t sample = 0; sample < o.samples; sample++) {
            Job *job = &task_run->jobs[i * o.samples + sample];
            *job = (Job){.sampling = o.sampling,
                         .max_tokens = o.max_tokens,
                         .random = random_stream(o.seed, (uint64_t)(task_run->first + i) << 32 | (uint64_t)sample)};
            ints_append(&job->tokens, prompt.items, prompt.count);
        }
    }
    return true;
}

static bool write_replies(TaskRun *task_run) {
    size_t count = task_run->count * task_run->options.samples;
    task_run->jobs = NEW(Job, count);
    task_run->errors = NEW(char *, count);
    bool ok = make_jobs(task_run) &&
              engine_run_unless(task_run->eval_model.engine, task_run->jobs, count, lone_host_interrupted);
    if (ok) pool_run(task_run->pool, (int64_t)count, grade, task_run);
    for (size_t i = 0; i < count; i++) {
        ok = ok && (!task_run->errors[i] || fail("%s", task_run->errors[i]));
        free(task_run->errors[i]);
        job_free(&task_run->jobs[i]);
    }
    free(task_run->errors);
    free(task_run->jobs);
    return ok;
}

static bool take_round(TaskRun *task_run, double *passed) {
    int64_t samples = task_run->options.samples;
    AUTO_FREE bool *right = task_run->right = NEW(bool, task_run->count *samples);
    if (!(task_run->task->grading == BY_LETTER ? choose_letters(task_run) : write_replies(task_run))) return false;
    for (size_t i = 0; i < task_run->count; i++) {
        bool any = false;
        for (int64_t k = 0; k < samples; k++) passed[k] += any |= right[i * samples + k];
    }
    return hosts_carry_on(task_run->eval_model.model->device);
}

bool evaluate_task(EvalModel eval_model, const ChatTask *task, const json_t *problems, TaskEvalOptions options,
                   double *pass_at) {
    const Device *device = eval_model.model->device;
    size_t total = json_array_size(problems);
    if (options.max_problems > 0) total = MIN(total, (size_t)options.max_problems);
    int64_t sequences = (int64_t)(device->is_accelerator ? ACCELERATOR_ROUND : CPU_ROUND) * device->replicas;
    size_t round = (size_t)divide_up(sequences, options.samples);
    TaskRun task_run = {eval_model,
                        task,
                        problems,
                        options,
                        .format = chat_format_of(eval_model.tokenizer),
                        .pool = pool_new(task->grading == BY_TEST ? (int)options.threads : 1)};
    Progress progress = progress_start(0, (int64_t)total);
    memset(pass_at, 0, options.samples * sizeof *pass_at);
    bool ok = true;
    for (; task_run.first < total && ok; task_run.first += round) {
        task_run.count = MIN(round, total - task_run.first);
        ok = take_round(&task_run, pass_at);
        if (ok)
            progress_show(&progress, (int64_t)(task_run.first + task_run.count), "%s: %.0f right of %zu", task->name,
                          pass_at[options.samples - 1], task_run.first + task_run.count);
    }
    pool_free(task_run.pool);
    for (int64_t k = 0; k < options.samples; k++) pass_at[k] /= (double)total;
    if (task_run.cut)
        note("%s: cut %lld prompts to fit the context of %lld tokens", task->name, (long long)task_run.cut,
             (long long)eval_model.model->config.context);
    return ok;
}
