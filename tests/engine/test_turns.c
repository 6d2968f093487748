// Long prompts take turns with short ones and with decoding. The work is counted in tokens and launches, not timed.
#include "support/support.h"

#include "engine/engine.h"
#include "measure/inference_speed.h"

enum { LONG = 8000, MEDIUM = 1200, SHORT = 30 };

// Its attention still looks back only 256 tokens, which keeps these tests quick.
static Model *model_with_long_context(void) {
    AUTO(checkpoint_close) Checkpoint checkpoint = {0};
    OK(checkpoint_open(&checkpoint, (ModelChoice){.path = GOLDEN "home/base_checkpoints/start", .step = -1}));
    checkpoint.config.context = 8192;
    Model *model = checkpoint_model(&checkpoint, &checkpoint.config, test_device("cpu"), (ModelOptions){0});
    OK(model);
    return model;
}

static Job job_of(const Model *model, int64_t prompt_size, uint64_t seed, int64_t max_tokens) {
    return (Job){.tokens = random_prompt(model, prompt_size, &(Random){seed}),
                 .sampling = {.top_p = 1},
                 .max_tokens = max_tokens};
}

// Submits the job, and returns the tokens of all prompts that are computed before its reply begins.
static int64_t tokens_before_reply(Engine *engine, Job *job) {
    int64_t before = engine_stats(engine).read;
    OK(engine_submit(engine, job));
    while (job_reply_size(job) == 0) OK(engine_step(engine));
    return engine_stats(engine).read - before;
}

static void finish_all(Engine *engine) {
    while (!engine_is_idle(engine)) OK(engine_step(engine));
}

TEST(a_short_prompt_waits_for_one_chunk_at_most) {
    Model *model = model_with_long_context();
    Engine *engine = engine_new(model, NULL, (EngineOptions){.rows = 8});
    Job longs[] = {job_of(model, LONG, 1, 1), job_of(model, LONG, 1, 1), job_of(model, LONG, 2, 1),
                   job_of(model, LONG, 3, 1)};
    AUTO(job_free) Job talker = job_of(model, SHORT, 4, 1000);
    tokens_before_reply(engine, &talker);
    for (int i = 0; i < COUNT_OF(longs); i++) OK(engine_submit(engine, &longs[i]));

    int64_t short_tokens = SHORT - 1;
    for (uint64_t seed = 10; !longs[3].is_done; seed++) {
        // A request comes in the middle of some step, and waits for its end.
        EngineStats before = engine_stats(engine);
        int64_t reply_size = job_reply_size(&talker);
        OK(engine_step(engine));
        assert_in_range(engine_stats(engine).read - before.read, 0, CHUNK_TOKENS);
        assert_int_equal(job_reply_size(&talker), reply_size + 1);

        AUTO(job_free) Job job = job_of(model, SHORT, seed, 1);
        before = engine_stats(engine);
        short_tokens += tokens_before_reply(engine, &job);
        assert_int_equal(engine_stats(engine).read - before.read, SHORT - 1 - job.reused);
        assert_int_equal(engine_stats(engine).launches - before.launches, 2); // its prefill, and a decode
    }
    // The long prompts had every other step, and the one that came twice was computed once.
    assert_true(longs[0].is_done && longs[1].is_done && longs[2].is_done);
    assert_in_range(engine_stats(engine).read - short_tokens, 3 * LONG - CACHE_BLOCK, 3 * LONG + CACHE_BLOCK);
    assert_in_range(job_reply_size(&talker), 0, 2 * (3 * LONG / CHUNK_TOKENS + 5));
    engine_free(engine);
    for (int i = 0; i < COUNT_OF(longs); i++) job_free(&longs[i]);
    model_free(model);
}

TEST(two_long_prompts_share_the_chunks_and_get_what_they_get_alone) {
    Model *model = model_with_long_context();
    Engine *engine = engine_new(model, NULL, (EngineOptions){.rows = 4});
    Job jobs[2][2];
    for (int run = 0; run < 2; run++) {
        jobs[run][0] = job_of(model, LONG, 1, 9);
        jobs[run][1] = job_of(model, MEDIUM, 2, 9);
        jobs[run][1].wants_prompt_logprobs = true;
    }
    OK(engine_submit(engine, &jobs[0][0]));
    OK(engine_step(engine));
    assert_in_range(tokens_before_reply(engine, &jobs[0][1]), MEDIUM, 2 * MEDIUM + 2 * CHUNK_TOKENS);
    finish_all(engine);
    for (int i = 0; i < 2; i++) {
        const Job *shared = &jobs[0][i], *alone = &jobs[1][i];
        engine_reset_cache(engine);
        OK(engine_run(engine, &jobs[1][i], 1));
        assert_memory_equal(shared->tokens.items, alone->tokens.items, alone->tokens.count * sizeof(int32_t));
        assert_int_equal(shared->prompt_logprobs.count, i * (MEDIUM - 1));
        for (size_t at = 0; at < alone->prompt_logprobs.count; at++)
            NEAR(shared->prompt_logprobs.items[at].logprob, alone->prompt_logprobs.items[at].logprob, 1e-5);
        job_free(&jobs[0][i]);
        job_free(&jobs[1][i]);
    }
    engine_free(engine);
    model_free(model);
}

// A reply that grows takes the blocks that the long prompt was counting on.
TEST(a_job_preempted_in_its_prompt_does_not_count_its_own_work_as_cached) {
    Model *model = model_with_long_context();
    Engine *engine = engine_new(model, NULL, (EngineOptions){.rows = 2, .cache_tokens = 1, .steps = MAX_STEPS});
    AUTO(job_free) Job talker = job_of(model, 2, 1, 600);
    AUTO(job_free) Job job = job_of(model, LONG, 2, 1);
    job.wants_prompt_logprobs = true;
    OK(engine_submit(engine, &talker));
    OK(engine_submit(engine, &job));
    while (engine_stats(engine).evictions == 0 && !job.is_done) OK(engine_step(engine));
    assert_int_equal(engine_stats(engine).evictions, 1);
    assert_in_range(job.prompt_logprobs.count, 1, LONG - 2);
    finish_all(engine);
    assert_int_equal(job.reused + engine_stats(engine).reused, 0);
    assert_int_equal(job.prompt_logprobs.count, LONG - 1);
    engine_free(engine);
    model_free(model);
}

RUN_TESTS(ONCE(a_short_prompt_waits_for_one_chunk_at_most),
          ONCE(two_long_prompts_share_the_chunks_and_get_what_they_get_alone),
          ONCE(a_job_preempted_in_its_prompt_does_not_count_its_own_work_as_cached))
