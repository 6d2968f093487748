// Works through a task's problems in rounds. In each, the engine scores the letters or writes the replies, and then
// they are graded.
#include "eval/chat_task.h"

#include "chat/conversation_json.h"
#include "chat/fit.h"
#include "data/tasks_grading.h"
#include "device/hosts.h"
#include "eval/replies.h"
#include "eval/sandbox.h"
#include "os/pool.h"
#include "os/progress.h"
#include "os/system.h"

// Sequences in a round, for each chip. Ctrl-C is noticed only between rounds of scoring, so on a CPU those are short.
// A round of replies is long, because the batch empties at its end.
enum { ACCELERATOR_ROUND_SEQUENCES = 512, CPU_ROUND_SEQUENCES = 64, ROUND_REPLIES = 2048 };

typedef struct {
    EvalModel eval_model;
    const ChatTask *task;
    const json_t *problems;
    TaskEvalOptions options;
    ChatFormat format;
    Pool *pool;          // for grading
    int64_t cut_prompts; // how many were too long for the context
    Progress progress;   // in replies
} TaskRun;

// The problems that go to the engine together.
typedef struct {
    TaskRun *run;
    size_t first; // an index in run->problems
    size_t count;
    MarkedReply *replies; // [count, samples]
    Job *jobs;            // [count, samples]
    char **errors;        // [count, samples]: why a reply could not be graded, or NULL
} Round;

TaskEvalOptions task_eval_defaults(void) {
    return (TaskEvalOptions){
        .sampling = {.top_k = 50, .top_p = 1}, .max_tokens = USUAL_MAX_TOKENS, .samples = 1, .seed = 42};
}

Text job_reply(const Job *job, const Tokenizer *tokenizer) {
    Text reply = {0};
    tokenizer_decode(tokenizer, job->tokens.items + job->prompt_size, job_reply_size(job), &reply);
    return reply;
}

static const json_t *problem_in(const Round *round, size_t index) {
    return json_array_get(round->run->problems, round->first + index);
}

// The problem's conversation without its last message, cut if it would not leave `reserve` tokens of the context free.
static bool render_prompt(TaskRun *run, const json_t *problem, int64_t reserve, Ints *ids) {
    AUTO(conversation_free) Conversation conversation = {0};
    if (!prompt_from_problem(problem, &conversation)) return false;
    int64_t max_tokens = run->eval_model.model->config.context - reserve;
    bool was_cut;
    if (!render_cut_prompt(&conversation, &run->format, max_tokens, ids, &was_cut)) return false;
    if (was_cut) run->cut_prompts++;
    return true;
}

// ---- Multiple choice: the model's answer is the letter that it finds likeliest after the prompt ----

typedef ARRAY(Scoring) Scorings;

static void scorings_free(Scorings *scorings) {
    for (size_t i = 0; i < scorings->count; i++) ints_free(&scorings->items[i].tokens);
    free(scorings->items);
}

// Adds the prompt followed by a letter, once for each of the problem's letters.
static bool add_choices(TaskRun *run, const json_t *problem, Scorings *choices) {
    const json_t *letters = json_object_get(problem, "letters");
    AUTO(ints_free) Ints prompt = {0};
    if (!render_prompt(run, problem, 1, &prompt)) return false;
    for (size_t i = 0; i < json_array_size(letters); i++) {
        PUSH(choices, (Scoring){.first = prompt.count});
        Ints *tokens = &choices->items[choices->count - 1].tokens;
        ints_append(tokens, prompt.items, prompt.count);
        Slice letter = json_slice(json_array_get(letters, i));
        if (!tokenizer_encode(run->eval_model.tokenizer, letter, tokens)) return false;
    }
    return true;
}

// Which of the `count` choices from `first` has the lowest loss, counted from `first`. The earliest wins a tie.
static size_t likeliest_choice(const Scorings *choices, size_t first, size_t count) {
    size_t best = first;
    for (size_t i = first + 1; i < MIN(first + count, choices->count); i++)
        if (choices->items[i].nats < choices->items[best].nats) best = i;
    return best - first;
}

static bool choose_letters(Round *round) {
    TaskRun *run = round->run;
    AUTO(scorings_free) Scorings choices = {0};
    for (size_t i = 0; i < round->count; i++)
        if (!add_choices(run, problem_in(round, i), &choices)) return false;
    if (!engine_score(run->eval_model.engine, choices.items, choices.count)) return false;

    size_t first_choice = 0;
    for (size_t i = 0; i < round->count; i++) {
        const json_t *problem = problem_in(round, i);
        const json_t *letters = json_object_get(problem, "letters");
        size_t chosen = likeliest_choice(&choices, first_choice, json_array_size(letters));
        Slice letter = json_slice(json_array_get(letters, chosen));
        MarkedReply *reply = &round->replies[i * run->options.samples];
        text_append(&reply->reply, letter.data, letter.size);
        reply->mark = slice_equal(letter, problem_solution(problem)) ? 1 : 0;
        first_choice += json_array_size(letters);
    }
    return true;
}

// ---- Other tasks: the model writes replies, which are graded ----

// Each reply has a random stream of its own, so that it does not depend on how problems fall into rounds.
static Random reply_random(int64_t seed, size_t problem, int64_t sample) {
    return random_stream(seed, (uint64_t)problem << 32 | (uint64_t)sample);
}

static bool make_jobs(Round *round) {
    TaskRun *run = round->run;
    const TaskEvalOptions *options = &run->options;
    int64_t reserve = reply_reserve(run->eval_model.model->config.context, options->max_tokens);
    for (size_t i = 0; i < round->count; i++) {
        AUTO(ints_free) Ints prompt = {0};
        if (!render_prompt(run, problem_in(round, i), reserve, &prompt)) return false;
        for (int64_t sample = 0; sample < options->samples; sample++) {
            Job *job = &round->jobs[i * options->samples + sample];
            *job = (Job){
                .sampling = options->sampling,
                .max_tokens = options->max_tokens,
                .random = reply_random(options->seed, round->first + i, sample),
            };
            ints_append(&job->tokens, prompt.items, prompt.count);
        }
    }
    return true;
}

// A task for the thread pool.
static void test_program(void *context, int64_t index, int worker) {
    (void)worker;
    const Round *round = context;
    MarkedReply *reply = &round->replies[index];
    AUTO(text_free) Text program = {0};
    program_of_reply(reply->problem, text_slice(&reply->reply), &program);
    bool passed;
    if (!sandbox_run(text_slice(&program), HUMAN_EVAL_LIMITS, &passed))
        round->errors[index] = format_string("%s", error_message());
    reply->mark = passed ? 1 : 0;
}

// Like engine_run, but it shows its progress.
static bool finish_jobs(Round *round, size_t job_count) {
    TaskRun *run = round->run;
    Engine *engine = run->eval_model.engine;
    for (size_t i = 0; i < job_count; i++)
        if (!engine_submit(engine, &round->jobs[i])) return false;
    while (!engine_is_idle(engine)) {
        if (lone_host_interrupted(run->eval_model.model->device)) return fail_interrupted();
        if (!engine_step(engine)) return false;
        int64_t done = (int64_t)round->first * run->options.samples;
        for (size_t i = 0; i < job_count; i++) done += round->jobs[i].is_done;
        if (done < run->progress.total)
            progress_show(&run->progress, done, "%s: %lld of %lld replies written", run->task->name, (long long)done,
                          (long long)run->progress.total);
    }
    return true;
}

static bool write_replies(Round *round, size_t job_count) {
    TaskRun *run = round->run;
    if (!make_jobs(round)) return false;
    if (!finish_jobs(round, job_count)) {
        for (size_t i = 0; i < job_count; i++)
            if (round->jobs[i].prompt_size) engine_cancel(run->eval_model.engine, &round->jobs[i]); // it was submitted
        return false;
    }
    for (size_t i = 0; i < job_count; i++)
        round->replies[i].reply = job_reply(&round->jobs[i], run->eval_model.tokenizer);
    if (run->task->grading != BY_TEST) return grade_replies(run->options.grader, run->pool, round->replies, job_count);
    pool_run(run->pool, (int64_t)job_count, test_program, round);
    for (size_t i = 0; i < job_count; i++)
        if (round->errors[i]) return fail("%s", round->errors[i]);
    return true;
}

// ---- A whole task ----

static void keep_reply(const Round *round, size_t index) {
    const TaskRun *run = round->run;
    const MarkedReply *reply = &round->replies[index];
    size_t samples = (size_t)run->options.samples;
    size_t problem = round->first + index / samples + 1;
    size_t sample = index % samples + 1;
    json_t *graded = json_pack("{s:s, s:I, s:I}", "task", run->task->name, "problem", (json_int_t)problem, "sample",
                               (json_int_t)sample);
    Finish finish = round->jobs[index].finish;
    bool was_cut = finish == FINISH_LENGTH || finish == FINISH_CONTEXT;
    json_object_update_new(graded, graded_reply_new(reply->problem, text_slice(&reply->reply), reply->mark, was_cut));
    json_array_append_new(run->options.replies, graded);
}

// Each problem adds the best mark of its first k + 1 replies to best_within[k].
static void add_marks(const Round *round, double *best_within) {
    int64_t samples = round->run->options.samples;
    for (size_t i = 0; i < round->count; i++) {
        double best = round->replies[i * samples].mark;
        for (int64_t k = 0; k < samples; k++) {
            best = MAX(best, round->replies[i * samples + k].mark);
            best_within[k] += best;
            if (round->run->options.replies) keep_reply(round, i * samples + k);
        }
    }
}

// Evaluates `count` problems from `first`.
static bool run_round(TaskRun *run, size_t first, size_t count, double *best_within) {
    size_t reply_count = count * run->options.samples;
    AUTO_FREE MarkedReply *replies = NEW(MarkedReply, reply_count);
    AUTO_FREE Job *jobs = NEW(Job, reply_count);
    AUTO_FREE char **errors = NEW(char *, reply_count);
    Round round = {.run = run, .first = first, .count = count, .replies = replies, .jobs = jobs, .errors = errors};
    for (size_t i = 0; i < reply_count; i++) replies[i].problem = problem_in(&round, i / run->options.samples);

    bool ok = run->task->grading == BY_LETTER ? choose_letters(&round) : write_replies(&round, reply_count);
    if (ok) add_marks(&round, best_within);
    for (size_t i = 0; i < reply_count; i++) {
        text_free(&replies[i].reply);
        job_free(&jobs[i]);
        free(errors[i]);
    }
    return ok && hosts_carry_on(run->eval_model.model->device);
}

static size_t problems_in_round(const TaskRun *run, size_t done) {
    if (run->options.grader.command && done == 0) return 1; // so that a faulty command shows at once
    const Device *device = run->eval_model.model->device;
    int64_t sequences = device->is_accelerator ? ACCELERATOR_ROUND_SEQUENCES : CPU_ROUND_SEQUENCES;
    bool stops_within_round = run->task->grading != BY_LETTER && device->hosts == 1;
    if (stops_within_round) sequences = ROUND_REPLIES;
    return (size_t)divide_up(sequences * device->replicas, run->options.samples);
}

static bool run_rounds(TaskRun *run, size_t total, double *best_within) {
    int64_t samples = run->options.samples;
    run->progress = progress_start(0, (int64_t)total * samples);
    size_t done = 0;
    while (done < total) {
        size_t count = MIN(problems_in_round(run, done), total - done);
        if (!run_round(run, done, count, best_within)) return false;
        done += count;
        progress_show(&run->progress, (int64_t)done * samples, "%s: %g right of %zu", run->task->name,
                      best_within[samples - 1], done);
    }
    return true;
}

bool evaluate_task(EvalModel eval_model, const ChatTask *task, const json_t *problems, TaskEvalOptions options,
                   double *pass_at) {
    size_t total = json_array_size(problems);
    if (options.max_problems > 0) total = MIN(total, (size_t)options.max_problems);
    if (task->grading != BY_ANSWER) options.grader = (Grader){0};
    bool runs_programs = task->grading == BY_TEST || options.grader.command; // no other grading is slow
    int grading_threads = runs_programs ? (int)options.threads : 1;
    TaskRun run = {
        .eval_model = eval_model,
        .task = task,
        .problems = problems,
        .options = options,
        .format = chat_format_of(eval_model.tokenizer),
        .pool = pool_new(grading_threads),
    };
    AUTO_FREE double *best_within = NEW(double, options.samples);
    bool ok = run_rounds(&run, total, best_within);
    pool_free(run.pool);
    for (int64_t k = 0; k < options.samples; k++) pass_at[k] = best_within[k] / (double)total;
    if (run.cut_prompts)
        note("%s: cut %lld prompts to fit the context of %lld tokens", task->name, (long long)run.cut_prompts,
             (long long)eval_model.model->config.context);
    return ok;
}
