#include "eval/chat_task.h"

#include "chat/conversation.h"
#include "chat/history.h"
#include "data/tasks_grading.h"
#include "device/hosts.h"
#include "eval/sandbox.h"
#include "os/pool.h"
#include "os/progress.h"
#include "os/system.h"

// Sequences in a round, for each chip: enough to keep the engine full, and few enough to heed a signal between rounds.
enum { ACCELERATOR_ROUND = 512, CPU_ROUND = 64 };

typedef struct {
    Examinee examinee;
    const ChatTask *task;
    const json_t *problems;
    ExamOptions options;
    Pool *pool;
    int64_t cut;
    size_t first, count; // this round's problems
    bool *right;         // [count, samples]
    Job *jobs;           // [count, samples]
    char **errors;       // [count, samples]
} Exam;

ExamOptions exam_defaults(void) {
    return (ExamOptions){.sampling = {.top_k = 50, .top_p = 1}, .max_tokens = 512, .samples = 1, .seed = 42};
}

char *job_reply(const Job *job, const Tokenizer *tokenizer) {
    Text reply = {0};
    text_add(&reply, "");
    tokenizer_decode(tokenizer, job->tokens.items + job->prompt_size, job_reply_size(job), &reply);
    for (size_t i = 0; i < reply.count; i++)
        if (!reply.items[i]) reply.items[i] = '\x01'; // a NUL would hide the rest, and this is no more valid
    return reply.items;
}

// A prompt that leaves no `room` loses the start of its text, since the question and the choices come last.
static bool render_prompt(Exam *exam, const json_t *problem, int64_t room, Ints *ids) {
    enum { OPENING = 2 }; // tokens that start the conversation and the turn
    if (!render_for_last_reply(exam->examinee.tokenizer, problem_messages(problem), ids)) return false;
    size_t most = (size_t)MAX(exam->examinee.model->config.context - room, OPENING + 1);
    if (ids->count <= most) return true;
    memmove(ids->items + OPENING, ids->items + OPENING + ids->count - most, (most - OPENING) * sizeof *ids->items);
    ids->count = most;
    exam->cut++;
    return true;
}

typedef ARRAY(Scoring) Scorings;

static void scorings_free(Scorings *scorings) {
    for (size_t i = 0; i < scorings->count; i++) ints_free(&scorings->items[i].tokens);
    free(scorings->items);
}

static bool add_choices(Exam *exam, const json_t *problem, Scorings *choices) {
    const json_t *letters = json_object_get(problem, "letters");
    AUTO(ints_free) Ints prompt = {0};
    if (!render_prompt(exam, problem, 1, &prompt)) return false;
    for (size_t i = 0; i < json_array_size(letters); i++) {
        PUSH(choices, (Scoring){.first = prompt.count});
        Ints *tokens = &choices->items[choices->count - 1].tokens;
        ints_append(tokens, prompt.items, prompt.count);
        if (!tokenizer_encode(exam->examinee.tokenizer, json_slice(json_array_get(letters, i)), tokens)) return false;
    }
    return true;
}

static bool choose_letters(Exam *exam) {
    AUTO(scorings_free) Scorings choices = {0};
    for (size_t i = 0; i < exam->count; i++)
        if (!add_choices(exam, json_array_get(exam->problems, exam->first + i), &choices)) return false;
    if (!engine_score(exam->examinee.engine, choices.items, choices.count)) return false;
    for (size_t i = 0, at = 0; i < exam->count; i++) {
        const json_t *problem = json_array_get(exam->problems, exam->first + i);
        const json_t *letters = json_object_get(problem, "letters");
        size_t best = 0;
        for (size_t j = 1; j < json_array_size(letters) && at + j < choices.count; j++)
            if (choices.items[at + j].nats < choices.items[at + best].nats) best = j;
        exam->right[i * exam->options.samples] =
            !strcmp(json_string_value(json_array_get(letters, best)), problem_solution(problem));
        at += json_array_size(letters);
    }
    return true;
}

static void grade(void *context, int64_t index, int worker) {
    (void)worker;
    const Exam *exam = context;
    const json_t *problem = json_array_get(exam->problems, exam->first + index / exam->options.samples);
    AUTO_FREE char *reply = job_reply(&exam->jobs[index], exam->examinee.tokenizer);
    AUTO_FREE char *program = exam->task->grading == BY_TEST ? program_of_reply(problem, reply) : NULL;
    if (!program)
        exam->right[index] = is_right_answer(problem, reply);
    else if (!sandbox_run(program, HUMAN_EVAL_LIMITS, &exam->right[index]))
        exam->errors[index] = format_string("%s", error_message());
}

static bool make_jobs(Exam *exam) {
    ExamOptions o = exam->options;
    int64_t room = dialogue_room(exam->examinee.model->config.context, o.max_tokens);
    for (size_t i = 0; i < exam->count; i++) {
        AUTO(ints_free) Ints prompt = {0};
        if (!render_prompt(exam, json_array_get(exam->problems, exam->first + i), room, &prompt)) return false;
        for (int64_t sample = 0; sample < o.samples; sample++) {
            Job *job = &exam->jobs[i * o.samples + sample];
            *job = (Job){.sampling = o.sampling,
                         .max_tokens = o.max_tokens,
                         .random = random_stream(o.seed, (uint64_t)(exam->first + i) << 32 | (uint64_t)sample)};
            ints_append(&job->tokens, prompt.items, prompt.count);
        }
    }
    return true;
}

static bool write_replies(Exam *exam) {
    size_t count = exam->count * exam->options.samples;
    exam->jobs = NEW(Job, count);
    exam->errors = NEW(char *, count);
    bool ok = make_jobs(exam) && engine_run_unless(exam->examinee.engine, exam->jobs, count, lone_host_interrupted);
    if (ok) pool_run(exam->pool, (int64_t)count, grade, exam);
    for (size_t i = 0; i < count; i++) {
        ok = ok && (!exam->errors[i] || fail("%s", exam->errors[i]));
        free(exam->errors[i]);
        job_free(&exam->jobs[i]);
    }
    free(exam->errors);
    free(exam->jobs);
    return ok;
}

static bool take_round(Exam *exam, double *passed) {
    int64_t samples = exam->options.samples;
    AUTO_FREE bool *right = exam->right = NEW(bool, exam->count *samples);
    if (!(exam->task->grading == BY_LETTER ? choose_letters(exam) : write_replies(exam))) return false;
    for (size_t i = 0; i < exam->count; i++) {
        bool any = false;
        for (int64_t k = 0; k < samples; k++) passed[k] += any |= right[i * samples + k];
    }
    return hosts_carry_on(exam->examinee.model->device);
}

bool take_exam(Examinee examinee, const ChatTask *task, const json_t *problems, ExamOptions options, double *pass_at) {
    const Device *device = examinee.model->device;
    size_t total = json_array_size(problems);
    if (options.most_problems > 0) total = MIN(total, (size_t)options.most_problems);
    int64_t sequences = (int64_t)(device->is_accelerator ? ACCELERATOR_ROUND : CPU_ROUND) * device->replicas;
    size_t round = (size_t)divide_up(sequences, options.samples);
    Exam exam = {examinee, task, problems, options,
                 .pool = pool_new(task->grading == BY_TEST ? (int)options.threads : 1)};
    Progress progress = progress_start(0, (int64_t)total);
    memset(pass_at, 0, options.samples * sizeof *pass_at);
    bool ok = true;
    for (; exam.first < total && ok; exam.first += round) {
        exam.count = MIN(round, total - exam.first);
        ok = take_round(&exam, pass_at);
        if (ok)
            progress_show(&progress, (int64_t)(exam.first + exam.count), "%s: %.0f right of %zu", task->name,
                          pass_at[options.samples - 1], exam.first + exam.count);
    }
    pool_free(exam.pool);
    for (int64_t k = 0; k < options.samples; k++) pass_at[k] /= (double)total;
    if (exam.cut)
        note("%s: cut %lld prompts to fit the context of %lld tokens", task->name, (long long)exam.cut,
             (long long)examinee.model->config.context);
    return ok;
}
