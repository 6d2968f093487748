// Masks, biases, penalties, min-p and the prompt's log-probabilities. The right answers come from the model run on
// whole sequences, and plain arithmetic on its logits.
#include "support/support.h"

#include "engine/engine.h"
#include "measure/inference_speed.h"
#include "model/head.h"

enum { CONTEXT = 256, VOCAB = 330, END = 7, PAUSE = 8, JOBS = 12, REPLY = 40 };
typedef float Logits[CONTEXT][VOCAB];

static void whole_sequence_logits(const Ints *tokens, Logits logits) {
    Model *model = golden_model(test_device("cpu"));
    Graph *graph = graph_new("logits");
    Pass pass = pass_over_rows(model, graph_feed(graph, TYPE(I32, 1, (int64_t)MIN(tokens->count, CONTEXT))));
    graph_fetch(pass_logits(&pass, pass_forward(&pass)));
    Program *program = program_compile(model->device, graph);
    OK(program && program_run(program, FEEDS(tokens->items), FETCHES(logits)));
    program_free(program);
    model_free(model);
}

// ---- A constraint: by turns five free tokens, and three that depend on the one before ----

typedef struct {
    int32_t count, last;
    int32_t length; // at which the reply must end
} Pattern;

static bool is_free(int32_t count) { return count % 8 >= 3; }
static bool follows(int32_t last, int32_t token) { return (last + token) % 37 == 0 && token != END; }

static Allowed fill_pattern(void *state, uint32_t *mask, int64_t vocab_size) {
    const Pattern *pattern = state;
    if (pattern->count == pattern->length) return ALLOW_MASK_OR_END;
    if (is_free(pattern->count)) return ALLOW_ANY;
    mask_add(mask, END); // which the engine must take out
    for (int32_t token = 0; token < vocab_size; token++)
        if (follows(pattern->last, token)) mask_add(mask, token);
    return ALLOW_MASK;
}

static void accept_in_pattern(void *state, int32_t token) {
    Pattern *pattern = state;
    pattern->count++;
    pattern->last = token;
}

// ---- What each token should have been ----

static double adjusted_logit(const Job *job, size_t at, int32_t token, double logit) {
    int32_t count = (int32_t)(at - job->prompt_size);
    if (job->constraint.state && !is_free(count) && !follows(count ? job->tokens.items[at - 1] : 0, token))
        return -INFINITY;
    for (size_t i = 0; i < job->bias_count; i++)
        if (job->biases[i].token == token) logit += job->biases[i].bias;
    int anywhere = 0, in_reply = 0;
    for (size_t i = 0; i < at; i++) {
        anywhere += job->tokens.items[i] == token;
        in_reply += job->tokens.items[i] == token && i >= job->prompt_size;
    }
    double penalty = job->sampling.repetition_penalty;
    if (anywhere && penalty > 0) logit = logit < 0 ? logit * penalty : logit / penalty;
    return logit - in_reply * job->sampling.frequency_penalty - (in_reply > 0) * job->sampling.presence_penalty;
}

static void check_logprobs(const Logprobs *actual, const float *logits, int32_t token) {
    double sum = 0;
    int32_t best = 0;
    for (int32_t i = 0; i < VOCAB; i++) {
        sum += exp((double)logits[i]);
        if (logits[i] > logits[best]) best = i;
    }
    NEAR(actual->logprob, logits[token] - log(sum), 1e-4);
    NEAR(actual->top[0].logprob, logits[best] - log(sum), 1e-4);
    NEAR(actual->top[1].logprob, logits[(int32_t)actual->top[1].token] - log(sum), 1e-4);
    if (actual->top[0].token == (float)token) NEAR(actual->logprob, actual->top[0].logprob, 0);
}

// A greedy token has the best adjusted logit, and a sampled one is as near to it as min-p demands.
static void check_job(const Job *job) {
    static Logits logits;
    whole_sequence_logits(&job->tokens, logits);
    double temperature = job->sampling.temperature;
    double slack = 1e-4 - (temperature > 0 ? temperature * log(job->sampling.min_p) : 0);
    for (size_t at = job->prompt_size; at < job->tokens.count; at++) {
        double best = -INFINITY;
        for (int32_t token = 0; token < VOCAB; token++)
            best = fmax(best, adjusted_logit(job, at, token, logits[at - 1][token]));
        int32_t token = job->tokens.items[at];
        NEAR(adjusted_logit(job, at, token, logits[at - 1][token]), best, slack);
        if (job->wants_logprobs) check_logprobs(&job->logprobs.items[at - job->prompt_size], logits[at - 1], token);
    }
    assert_int_equal(job->prompt_logprobs.count, job->wants_prompt_logprobs ? job->prompt_size - 1 : 0);
    for (size_t i = 0; i < job->prompt_logprobs.count; i++)
        check_logprobs(&job->prompt_logprobs.items[i], logits[i], job->tokens.items[i + 1]);
}

// ---- A batch with some of everything ----

typedef struct {
    Job jobs[JOBS];
    Pattern patterns[JOBS];
} Batch;

static void batch_free(Batch *batch) {
    for (int i = 0; i < JOBS; i++) job_free(&batch->jobs[i]);
}

static const Sampling SETTINGS[JOBS] = {
    {.temperature = 0},
    {.repetition_penalty = 1.8},
    {.frequency_penalty = 0.3},
    {.presence_penalty = 1.5},
    {.temperature = 1.5, .min_p = 0.2},
    {.repetition_penalty = 0.5,
     .frequency_penalty = 0.1,
     .presence_penalty = -1}, // so it repeats, and drafts are right
    {.temperature = 0},
    {.temperature = 0.8, .min_p = 0.01, .repetition_penalty = 1.3},
    {.presence_penalty = -2, .frequency_penalty = 0.2},
    {.repetition_penalty = 0.3, .frequency_penalty = 0.5},
    {.temperature = 1, .min_p = 1e-30},
    {.temperature = 0},
};
static const LogitBias BIASES[] = {{3, 4}, {VOCAB - 1, 2.5F}, {VOCAB - 1, 1.5F}, {END, -100}, {200, -1}};

static void make_batch(Batch *batch, const Model *model) {
    for (int i = 0; i < JOBS; i++) {
        Job *job = &batch->jobs[i];
        *job = (Job){.sampling = SETTINGS[i], .max_tokens = REPLY, .random = random_stream(1, i), .top_logprobs = 2};
        job->tokens = random_prompt(model, 10 + 15 * i, &(Random){i % 2}); // they share their starts
        job->sampling.top_p = 1;
        job->wants_logprobs = i % 4 == 1;
        job->wants_prompt_logprobs = i % 5 == 3;
        job->biases = BIASES;
        job->bias_count = i % 3 == 2 ? COUNT_OF(BIASES) : 0;
        batch->patterns[i] = (Pattern){.length = 25 + i};
        if (i == 6 || i == 7 || i == 9)
            job->constraint =
                (Constraint){.fill_mask = fill_pattern, .accept = accept_in_pattern, .state = &batch->patterns[i]};
    }
}

static Engine *engine_with_end(const Model *model, EngineOptions options) {
    DecodingRules rules = {.end_tokens = {.items = (int32_t[]){END, VOCAB + 99}, .count = 2},
                           .pause_token = UNUSED_TOKEN};
    return engine_new(model, &rules, options);
}

static EngineStats run_batch(const Model *model, EngineOptions options, Batch *batch) {
    make_batch(batch, model);
    Engine *engine = engine_with_end(model, options);
    OK(engine_run(engine, batch->jobs, JOBS));
    EngineStats stats = engine_stats(engine);
    engine_free(engine);
    return stats;
}

static void check_same_replies(const Batch *actual, const Batch *expected) {
    for (int i = 0; i < JOBS; i++) {
        const Ints *tokens = &expected->jobs[i].tokens;
        assert_int_equal(actual->jobs[i].tokens.count, tokens->count);
        assert_memory_equal(actual->jobs[i].tokens.items, tokens->items, tokens->count * sizeof(int32_t));
        assert_int_equal(actual->jobs[i].finish, expected->jobs[i].finish);
        if (actual->jobs[i].constraint.state)
            assert_int_equal(actual->patterns[i].count, job_reply_size(&actual->jobs[i]));
    }
}

// With several tokens a launch, a cache that is too small, and drafts.
TEST(steered_replies_are_right_and_do_not_depend_on_the_batch) {
    Model *model = golden_model(test_device(*state));
    Model *reference = golden_model(test_device("cpu"));
    AUTO(batch_free) Batch alone, together;
    run_batch(reference, (EngineOptions){.rows = 1}, &alone);
    EngineOptions options = {.rows = 4, .cache_tokens = 448, .steps = 4, .is_brief = true, .drafts_from_prompt = true};
    EngineStats stats = run_batch(model, options, &together);
    assert_true(stats.reused > 0);
    for (int i = 0; i < JOBS; i++) check_job(&together.jobs[i]);
    check_same_replies(&together, &alone);
    assert_int_equal(job_reply_size(&together.jobs[6]), together.patterns[6].length);
    assert_int_equal(together.jobs[6].finish, FINISH_STOP);
    model_free(model);
    model_free(reference);
}

TEST(drafts_and_exits_heed_masks_and_penalties) {
    Model *model = golden_model(test_device("cpu"));
    const EngineOptions pairs[][2] = {
        {{.rows = 1}, {.rows = 3, .drafts_from_prompt = true, .never_backs_off = true}},
        {{.rows = 1}, {.rows = 2, .exit = EXIT_LOSSLESS, .confidence = 0.2, .never_backs_off = true}},
        {{.rows = 1, .exit = EXIT_CONFIDENT, .confidence = 0.25},
         {.rows = 5, .steps = 5, .exit = EXIT_CONFIDENT, .confidence = 0.25}},
    };
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        AUTO(batch_free) Batch expected, actual;
        run_batch(model, pairs[i][0], &expected);
        EngineStats stats = run_batch(model, pairs[i][1], &actual);
        assert_true(stats.accepted + stats.exited > 20);
        check_same_replies(&actual, &expected);
    }
    model_free(model);
}

TEST(a_preempted_job_keeps_its_constraint_and_its_count_of_cached_tokens) {
    Model *model = golden_model(test_device("cpu"));
    Engine *engine = engine_new(model, NULL, (EngineOptions){.rows = 3, .cache_tokens = 1, .steps = 3});
    Job jobs[3];
    Pattern patterns[3];
    for (int i = 0; i < COUNT_OF(jobs); i++) {
        patterns[i] = (Pattern){.length = 200};
        jobs[i] = (Job){.sampling = {.top_p = 1, .frequency_penalty = 0.2}, .max_tokens = 200, .top_logprobs = 2};
        jobs[i].tokens = random_prompt(model, 5, &(Random){i});
        jobs[i].constraint =
            (Constraint){.fill_mask = fill_pattern, .accept = accept_in_pattern, .state = &patterns[i]};
        jobs[i].biases = BIASES + 3; // against END, which is an ordinary token here
        jobs[i].bias_count = 1;
        jobs[i].wants_prompt_logprobs = true;
    }
    OK(engine_run(engine, jobs, COUNT_OF(jobs)));
    assert_true(engine_stats(engine).evictions > 0);
    for (int i = 0; i < COUNT_OF(jobs); i++) {
        check_job(&jobs[i]);
        assert_int_equal(patterns[i].count, 200);
        assert_int_equal(jobs[i].finish, FINISH_STOP); // it is whole, though it has max_tokens
        assert_int_equal(jobs[i].reused, 0);
        job_free(&jobs[i]);
    }
    engine_free(engine);
    model_free(model);
}

// ---- Edges ----

static Allowed allow_nothing(void *state, uint32_t *mask,
                             int64_t vocab_size) { // NOLINT(readability-non-const-parameter)
    (void)state, (void)mask, (void)vocab_size;
    return ALLOW_MASK;
}

static bool force_after_pause(const void *state, const Ints *tokens, Ints *forced) {
    (void)state;
    if (tokens->items[tokens->count - 1] == PAUSE) ints_append(forced, (int32_t[]){1, 2}, 2);
    return true;
}

TEST(a_tool_answers_only_a_free_reply_and_drafts_stop_for_it) {
    Model *model = golden_model(test_device("cpu"));
    DecodingRules rules = {.accept = force_after_pause, .pause_token = PAUSE};
    Engine *engine =
        engine_new(model, &rules, (EngineOptions){.steps = 4, .drafts_from_prompt = true, .never_backs_off = true});
    const LogitBias always_pause = {PAUSE, 100};
    Pattern pattern = {.count = 3, .length = 8}; // free to its end
    Job jobs[2];
    for (int i = 0; i < 2; i++) {
        jobs[i] = (Job){.sampling = {.top_p = 1}, .max_tokens = 6, .biases = &always_pause, .bias_count = 1};
        ints_append(&jobs[i].tokens, (int32_t[]){PAUSE, PAUSE, PAUSE}, 3);
    }
    jobs[1].constraint = (Constraint){.fill_mask = fill_pattern, .accept = accept_in_pattern, .state = &pattern};
    OK(engine_run(engine, jobs, 2));
    assert_int_equal(job_reply_size(&jobs[0]), 6);
    assert_memory_equal(jobs[0].tokens.items + 3, ((int32_t[]){PAUSE, 1, 2, PAUSE, 1, 2}), 6 * sizeof(int32_t));
    assert_int_equal(job_reply_size(&jobs[1]), 5);
    assert_memory_equal(jobs[1].tokens.items + 3, ((int32_t[]){PAUSE, PAUSE, PAUSE, PAUSE, PAUSE}),
                        5 * sizeof(int32_t));
    for (int i = 0; i < 2; i++) job_free(&jobs[i]);
    engine_free(engine);
    model_free(model);
}

TEST(replies_of_no_tokens_and_bad_ids) {
    Model *model = golden_model(test_device("cpu"));
    Engine *engine = engine_with_end(model, (EngineOptions){.rows = 2, .drafts_from_prompt = true});
    OK(engine_warm_up(engine));
    int64_t compilations = model->device->stats.compilations;
    const LogitBias always_end = {END, 100};
    enum { ECHO, ONE_TOKEN_ECHO, DEAD_END, ENDS_AT_ONCE, CASES };
    Job jobs[CASES] = {
        [ECHO] = {.wants_prompt_logprobs = true, .top_logprobs = 2},
        [ONE_TOKEN_ECHO] = {.wants_prompt_logprobs = true},
        [DEAD_END] = {.max_tokens = 5, .sampling = {.temperature = 1}, .constraint = {.fill_mask = allow_nothing}},
        [ENDS_AT_ONCE] =
            {.max_tokens = 5, .biases = &always_end, .bias_count = 1, .wants_logprobs = true, .top_logprobs = 2},
    };
    for (int i = 0; i < CASES; i++)
        jobs[i].tokens = random_prompt(model, i == ONE_TOKEN_ECHO ? 1 : CONTEXT, &(Random){0});
    OK(engine_run(engine, jobs, CASES));
    assert_int_equal(model->device->stats.compilations, compilations);
    const Finish finishes[CASES] = {FINISH_LENGTH, FINISH_LENGTH, FINISH_DEAD_END, FINISH_STOP};
    static Logits logits;
    whole_sequence_logits(&jobs[ENDS_AT_ONCE].tokens, logits);
    check_logprobs(&jobs[ENDS_AT_ONCE].end_logprobs, logits[CONTEXT - 1], END);
    for (int i = 0; i < CASES; i++) {
        check_job(&jobs[i]);
        assert_int_equal(job_reply_size(&jobs[i]), 0);
        assert_int_equal(jobs[i].finish, finishes[i]);
        assert_int_equal(jobs[i].end_token, i == ENDS_AT_ONCE ? END : UNUSED_TOKEN);
        job_free(&jobs[i]);
    }
    Job bad = {.tokens = {.items = (int32_t[]){1}, .count = 1},
               .max_tokens = 1,
               .biases = &(LogitBias){VOCAB, 1},
               .bias_count = 1};
    REFUSED(engine_submit(engine, &bad), "bias for token 330");
    bad.tokens.items[0] = -1;
    REFUSED(engine_submit(engine, &bad), "the prompt has token -1");
    engine_free(engine);
    model_free(model);
}

RUN_TESTS(ON_BOTH_UNLESS_SANITIZED(steered_replies_are_right_and_do_not_depend_on_the_batch),
          ONCE(drafts_and_exits_heed_masks_and_penalties),
          ONCE(a_preempted_job_keeps_its_constraint_and_its_count_of_cached_tokens),
          ONCE(a_tool_answers_only_a_free_reply_and_drafts_stop_for_it), ONCE(replies_of_no_tokens_and_bad_ids))
