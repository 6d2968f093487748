// Works through a task's problems in rounds. In each, the engine scores the letters or writes the replies, and then
// they are graded.
#include "eval/chat_task.h"

#include "chat/conversation_json.h"
#include "chat/fit.h"
#include "data/tasks_grading.h"
#include "device/hosts.h"
#include "eval/sandbox.h"
#include "os/pool.h"
#include "os/progress.h"
#include "os/system.h"

// Sequences in a round, for each chip: enough to keep the engine full, and few enough to notice Ctrl-C between rounds.
enum { ACCELERATOR_ROUND_SEQUENCES = 512, CPU_ROUND_SEQUENCES = 64 };

typedef struct {
    EvalModel eval_model;
    const ChatTask *task;
    const json_t *problems;
    TaskEvalOptions options;
    ChatFormat format;
    Pool *pool;          // for grading
    int64_t cut_prompts; // how many were too long for the context
} TaskRun;

// The problems that go to the engine together.
typedef struct {
    TaskRun *run;
    size_t first; // an index in run->problems
    size_t count;
    bool *correct; // [count, samples]
    Job *jobs;     // [count, samples]
    char **errors; // [count, samples]: why a reply could not be graded, or NULL
} Round;

TaskEvalOptions task_eval_defaults(void) {
    return (TaskEvalOptions){.sampling = {.top_k = 50, .top_p = 1}, .max_tokens = 512, .samples = 1, .seed = 42};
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
        round->correct[i * run->options.samples] = slice_equal(letter, problem_solution(problem));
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
static void grade_reply(void *context, int64_t index, int worker) {
    (void)worker;
    const Round *round = context;
    const TaskRun *run = round->run;
    const json_t *problem = problem_in(round, index / run->options.samples);
    AUTO(text_free) Text reply = job_reply(&round->jobs[index], run->eval_model.tokenizer);
    if (run->task->grading != BY_TEST) {
        round->correct[index] = is_right_answer(problem, text_slice(&reply));
        return;
    }
    AUTO(text_free) Text program = {0};
    program_of_reply(problem, text_slice(&reply), &program);
    if (!sandbox_run(text_slice(&program), HUMAN_EVAL_LIMITS, &round->correct[index]))
        round->errors[index] = format_string("%s", error_message());
}

static bool generate_and_grade(Round *round, size_t job_count) {
    if (!make_jobs(round)) return false;
    if (!engine_run_unless(round->run->eval_model.engine, round->jobs, job_count, lone_host_interrupted)) return false;
    pool_run(round->run->pool, (int64_t)job_count, grade_reply, round);
    for (size_t i = 0; i < job_count; i++)
        if (round->errors[i]) return fail("%s", round->errors[i]);
    return true;
}

static bool write_replies(Round *round) {
    size_t job_count = round->count * round->run->options.samples;
    round->jobs = NEW(Job, job_count);
    round->errors = NEW(char *, job_count);
    bool ok = generate_and_grade(round, job_count);
    for (size_t i = 0; i < job_count; i++) {
        free(round->errors[i]);
        job_free(&round->jobs[i]);
    }
    free(round->errors);
    free(round->jobs);
    return ok;
}

// ---- A whole task ----

// Evaluates `count` problems from `first`. Each that has a right reply among its first k + 1 adds one to
// solved_within[k].
static bool run_round(TaskRun *run, size_t first, size_t count, double *solved_within) {
    int64_t samples = run->options.samples;
    size_t reply_count = count * samples;
    AUTO_FREE bool *correct = NEW(bool, reply_count);
    Round round = {.run = run, .first = first, .count = count, .correct = correct};
    bool ok = run->task->grading == BY_LETTER ? choose_letters(&round) : write_replies(&round);
    if (!ok) return false;
    for (size_t i = 0; i < count; i++) {
        bool is_solved = false;
        for (int64_t k = 0; k < samples; k++) {
            if (correct[i * samples + k]) is_solved = true;
            if (is_solved) solved_within[k]++;
        }
    }
    return hosts_carry_on(run->eval_model.model->device);
}

static bool run_rounds(TaskRun *run, size_t total, double *solved_within) {
    const Device *device = run->eval_model.model->device;
    int64_t samples = run->options.samples;
    int64_t sequences_per_chip = device->is_accelerator ? ACCELERATOR_ROUND_SEQUENCES : CPU_ROUND_SEQUENCES;
    size_t problems_per_round = (size_t)divide_up(sequences_per_chip * device->replicas, samples);
    Progress progress = progress_start(0, (int64_t)total);
    size_t done = 0;
    while (done < total) {
        size_t count = MIN(problems_per_round, total - done);
        if (!run_round(run, done, count, solved_within)) return false;
        done += count;
        progress_show(&progress, (int64_t)done, "%s: %.0f right of %zu", run->task->name, solved_within[samples - 1],
                      done);
    }
    return true;
}

bool evaluate_task(EvalModel eval_model, const ChatTask *task, const json_t *problems, TaskEvalOptions options,
                   double *pass_at) {
    size_t total = json_array_size(problems);
    if (options.max_problems > 0) total = MIN(total, (size_t)options.max_problems);
    int grading_threads = task->grading == BY_TEST ? (int)options.threads : 1; // only running programs is slow
    TaskRun run = {
        .eval_model = eval_model,
        .task = task,
        .problems = problems,
        .options = options,
        .format = chat_format_of(eval_model.tokenizer),
        .pool = pool_new(grading_threads),
    };
    AUTO_FREE double *solved_within = NEW(double, options.samples);
    bool ok = run_rounds(&run, total, solved_within);
    pool_free(run.pool);
    for (int64_t k = 0; k < options.samples; k++) pass_at[k] = solved_within[k] / (double)total;
    if (run.cut_prompts)
        note("%s: cut %lld prompts to fit the context of %lld tokens", task->name, (long long)run.cut_prompts,
             (long long)eval_model.model->config.context);
    return ok;
}
