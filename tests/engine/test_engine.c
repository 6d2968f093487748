// The engine against the model run on whole sequences, which uses no cache.
#include "support/support.h"

#include "engine/engine.h"
#include "eval/score.h"
#include "measure/inference_speed.h"
#include "model/exit.h"
#include "model/head.h"

enum { CONTEXT = 256, VOCAB = 330, JOBS = 24 };

// A greedy job whose prompt is the first `count` of the tokens.
static Job job_on(const int32_t *tokens, size_t count, int64_t max_tokens) {
    Job job = {.sampling = {.top_p = 1}, .max_tokens = max_tokens, .wants_logprobs = true, .top_logprobs = 2};
    ints_append(&job.tokens, tokens, count);
    return job;
}

// Prompts of every length that share starts of every length. Half of the jobs sample.
static void make_jobs(const Model *model, Job *jobs, int count) {
    Random random = {7};
    AUTO(ints_free) Ints common = random_prompt(model, CONTEXT, &random);
    for (int i = 0; i < count; i++) {
        jobs[i] = job_on(common.items, 1 + random_below(&random, CONTEXT), 1 + (int64_t)random_below(&random, 40));
        for (size_t at = random_below(&random, CONTEXT); at < jobs[i].tokens.count; at++)
            jobs[i].tokens.items[at] = (int32_t)random_below(&random, VOCAB);
        if (i % 2) jobs[i].sampling = (Sampling){.temperature = 0.9, .top_k = 20, .top_p = 0.9};
        jobs[i].random = random_stream(1, i);
    }
}

static void free_jobs(Job *jobs, int count) {
    for (int i = 0; i < count; i++) job_free(&jobs[i]);
}

static void check_same_replies(const Job *actual, const Job *expected, int count) {
    for (int i = 0; i < count; i++) {
        assert_int_equal(actual[i].tokens.count, expected[i].tokens.count);
        assert_memory_equal(actual[i].tokens.items, expected[i].tokens.items,
                            expected[i].tokens.count * sizeof(int32_t));
        for (size_t at = 0; at < expected[i].logprobs.count; at++)
            NEAR(actual[i].logprobs.items[at].logprob, expected[i].logprobs.items[at].logprob, 1e-4);
    }
}

static EngineStats run_jobs(const Model *model, EngineOptions options, Job *jobs, int count) {
    make_jobs(model, jobs, count);
    Engine *engine = engine_new(model, NULL, options);
    OK(engine_run(engine, jobs, count));
    EngineStats stats = engine_stats(engine);
    assert_int_equal(stats.blocks_in_use[LAYERS_LONG] + stats.blocks_in_use[LAYERS_SHORT], 0);
    engine_free(engine);
    return stats;
}

static void check_logprobs(const Model *reference, const Job *job) {
    float expected[CONTEXT];
    OK(score_sequence(reference, &job->tokens, expected));
    assert_int_equal(job_reply_size(job), MIN(job->max_tokens, CONTEXT + 1 - (int64_t)job->prompt_size));
    for (size_t i = 0; i < job->logprobs.count; i++) {
        const Logprobs *logprobs = &job->logprobs.items[i];
        NEAR(logprobs->logprob, expected[job->prompt_size - 1 + i], 1e-4);
        assert_true(logprobs->top[0].logprob >= logprobs->top[1].logprob &&
                    logprobs->top[0].token != logprobs->top[1].token);
        if (job->sampling.temperature == 0) NEAR(logprobs->top[0].token, job->tokens.items[job->prompt_size + i], 0);
    }
}

TEST(a_crowded_batch_gives_each_job_what_it_gets_alone) {
    Model *model = golden_model(test_device(*state));
    Model *reference = golden_model(test_device("cpu"));
    Job alone[JOBS], together[JOBS];
    run_jobs(reference, (EngineOptions){.rows = 1}, alone, JOBS);
    EngineStats stats = run_jobs(model, (EngineOptions){.rows = 4, .cache_tokens = 448, .steps = 8}, together, JOBS);
    assert_true(stats.reused > 0);
    check_same_replies(together, alone, JOBS);
    for (int i = 0; i < JOBS; i++) check_logprobs(reference, &together[i]);
    free_jobs(alone, JOBS);
    free_jobs(together, JOBS);
    model_free(model);
    model_free(reference);
}

TEST(replies_that_outgrow_the_cache_are_preempted_and_recomputed) {
    Model *model = golden_model(test_device("cpu"));
    Engine *engine = engine_new(model, NULL, (EngineOptions){.rows = 3, .cache_tokens = 1, .steps = 3});
    Job jobs[3];
    for (int i = 0; i < COUNT_OF(jobs); i++) jobs[i] = job_on((int32_t[]){i, 9}, 2, 300);
    OK(engine_run(engine, jobs, COUNT_OF(jobs)));
    assert_true(engine_stats(engine).evictions > 0);
    for (int i = 0; i < COUNT_OF(jobs); i++) {
        check_logprobs(model, &jobs[i]);
        assert_int_equal(jobs[i].finish, FINISH_CONTEXT);
    }
    free_jobs(jobs, COUNT_OF(jobs));
    engine_free(engine);
    model_free(model);
}

TEST(a_chat_computes_each_turn_once_and_a_cancelled_job_leaves_at_once) {
    Model *model = golden_model(test_device("cpu"));
    Engine *engine = engine_new(model, NULL, (EngineOptions){.rows = 1});
    AUTO(ints_free) Ints history = {0};
    for (int turn = 0; turn < 24; turn++) {
        size_t computed = history.count ? history.count - 1 : 0;
        ints_append(&history, (int32_t[]){5, 6, turn}, 3);
        AUTO(job_free) Job job = job_on(history.items, history.count, 7);
        OK(engine_run(engine, &job, 1));
        assert_int_equal(job.reused, computed);
        check_logprobs(model, &job);
        ints_append(&history, job.tokens.items + job.prompt_size, 7);
    }
    AUTO(job_free) Job job = job_on(history.items, 9, 100);
    OK(engine_submit(engine, &job));
    OK(engine_step(engine));
    assert_int_equal(engine_stats(engine).running, 1);
    engine_cancel(engine, &job);
    assert_true(engine_is_idle(engine) && job.finish == FINISH_CANCELLED &&
                !engine_stats(engine).blocks_in_use[LAYERS_LONG]);
    engine_free(engine);
    model_free(model);
}

TEST(scoring_computes_a_shared_start_once) {
    enum { CHOICES = 5, SHARED = 150 };
    Model *model = golden_model(test_device(*state));
    Model *reference = golden_model(test_device("cpu"));
    Engine *engine = engine_new(model, NULL, (EngineOptions){.rows = 4});
    Scoring items[CHOICES];
    for (int i = 0; i < CHOICES; i++) {
        items[i] = (Scoring){.tokens = random_prompt(model, SHARED, &(Random){3}), .first = SHARED};
        int scored = i == 0 ? CONTEXT + 1 - SHARED : i; // the first text is as long as a text may be
        for (int at = 0; at < scored; at++) PUSH(&items[i].tokens, 10 * i + at);
    }
    OK(engine_score(engine, items, CHOICES));
    assert_int_equal(engine_stats(engine).reused, (CHOICES - 1) * (SHARED - 1));
    for (int i = 0; i < CHOICES; i++) {
        float logprobs[CONTEXT];
        OK(score_sequence(reference, &items[i].tokens, logprobs));
        double nats = 0;
        for (size_t at = SHARED; at < items[i].tokens.count; at++) nats -= logprobs[at - 1];
        NEAR(items[i].nats, nats, 1e-3);
        assert_false(items[i].all_greedy);
        ints_free(&items[i].tokens);
    }
    AUTO(job_free) Job job = job_on((int32_t[]){1}, 1, 9);
    job.wants_logprobs = false;
    int64_t bytes = model->device->stats.bytes_to_host;
    OK(engine_run(engine, &job, 1));
    assert_int_equal(model->device->stats.bytes_to_host - bytes, 9 * sizeof(int32_t));
    Scoring greedy = {.tokens = job.tokens, .first = 1};
    OK(engine_score(engine, &greedy, 1));
    assert_true(greedy.all_greedy && greedy.greedy_count == 9);
    engine_free(engine);
    model_free(model);
    model_free(reference);
}

static const double SOME_EXIT = 0.25; // about half of the golden model's tokens pass it

TEST(exits_do_not_depend_on_the_batch_and_drafts_change_nothing) {
    enum { FEW = 8 };
    Model *model = golden_model(test_device(*state));
    Model *reference = golden_model(test_device("cpu"));
    const EngineOptions pairs[][2] = {
        {{.rows = 1, .exit = EXIT_CONFIDENT, .confidence = SOME_EXIT},
         {.rows = 4, .steps = 4, .exit = EXIT_CONFIDENT, .confidence = SOME_EXIT}},
        {{.rows = 1}, {.rows = 2, .exit = EXIT_LOSSLESS, .confidence = SOME_EXIT, .never_backs_off = true}},
    };
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        Job expected[FEW], actual[FEW];
        run_jobs(reference, pairs[i][0], expected, FEW);
        EngineStats stats = run_jobs(model, pairs[i][1], actual, FEW);
        CHECK(stats.exited > stats.sampled / 10 && stats.exited < stats.sampled * 9 / 10, "%lld of %lld exit",
              (long long)stats.exited, (long long)stats.sampled);
        check_same_replies(actual, expected, FEW);
        free_jobs(actual, FEW);
        free_jobs(expected, FEW);
    }
    model_free(model);
    model_free(reference);
}

// The reference runs every layer on the whole sequence, and masks out what the skipped ones add.
TEST(a_skipped_layer_still_gives_its_keys_and_values) {
    enum { LENGTH = 60 };
    Model *model = golden_model(test_device("cpu"));
    Engine *engine =
        engine_new(model, NULL, (EngineOptions){.rows = 1, .exit = EXIT_CONFIDENT, .confidence = SOME_EXIT});
    AUTO(job_free) Job job = job_on((int32_t[]){1}, 1, LENGTH);
    job.sampling.temperature = 1;
    int32_t exited[LENGTH];
    OK(engine_submit(engine, &job));
    for (int i = 0; i < LENGTH; i++) {
        int64_t before = engine_stats(engine).exited;
        OK(engine_step(engine));
        exited[i] = (int32_t)(engine_stats(engine).exited - before);
    }
    assert_in_range(engine_stats(engine).exited, 5, LENGTH - 5);
    Graph *graph = graph_new("masked");
    Pass pass = pass_over_rows(model, graph_feed(graph, TYPE(I32, 1, LENGTH)));
    Residual residual = pass_embed(&pass);
    pass_layers(&pass, 0, exit_layers(&model->config), &residual);
    pass.skipping = op_equal(graph_feed(graph, TYPE(I32, LENGTH, 1)), op_constant(graph, SCALAR(I32), 1));
    pass_layers(&pass, exit_layers(&model->config), (int)model->config.layers, &residual);
    graph_fetch(op_logprobs(pass_logits(&pass, pass_finish(&pass, residual)), graph_feed(graph, TYPE(I32, LENGTH))));
    Program *program = program_compile(model->device, graph);
    float logprobs[LENGTH];
    OK(program && program_run(program, FEEDS(job.tokens.items, exited, job.tokens.items + 1), FETCHES(logprobs)));
    for (int i = 0; i < LENGTH; i++) NEAR(job.logprobs.items[i].logprob, logprobs[i], 1e-4);
    program_free(program);
    engine_free(engine);
    model_free(model);
}

// A copy of a pool, inside a loop or a branch, would pass every other test.
TEST(no_program_copies_the_cache) {
    Model *model = golden_model(test_device(*state));
    for (ExitMode exit = EXIT_NEVER; exit <= EXIT_LOSSLESS; exit++) {
        Runner runner = runner_new(model, NULL, (EngineOptions){.rows = 1024, .cache_tokens = 1 << 18, .exit = exit});
        int64_t pool_bytes = (int64_t)type_bytes(runner.cache.pools[0]->type);
        const LaunchShape shapes[] = {{.kind = exit == EXIT_LOSSLESS ? LAUNCH_SPECULATE : LAUNCH_DECODE, .size = 1},
                                      {.kind = LAUNCH_VERIFY, .size = 1},
                                      {.kind = LAUNCH_DECODE, .size = 4},
                                      {.kind = LAUNCH_PREFILL, .size = 16}};
        int shape_count = exit == EXIT_NEVER ? COUNT_OF(shapes) : 1;
        for (int i = 0; i < shape_count; i++) {
            const Launch *launch = launch_begin(&runner, launch_shape(&runner, shapes[i].kind, shapes[i].size, 1));
            OK(launch);
            CHECK(launch->program->temporary_bytes < pool_bytes / 4, "%s, exit mode %d: %lld bytes",
                  launch->program->graph->name, exit, (long long)launch->program->temporary_bytes);
        }
        runner_free(&runner);
    }
    model_free(model);
}

RUN_TESTS(ON_BOTH_UNLESS_SANITIZED(a_crowded_batch_gives_each_job_what_it_gets_alone),
          ONCE(replies_that_outgrow_the_cache_are_preempted_and_recomputed),
          ONCE(a_chat_computes_each_turn_once_and_a_cancelled_job_leaves_at_once),
          ON_BOTH(scoring_computes_a_shared_start_once),
          ON_BOTH_UNLESS_SANITIZED(exits_do_not_depend_on_the_batch_and_drafts_change_nothing),
          ONCE(a_skipped_layer_still_gives_its_keys_and_values), ON_BOTH_UNLESS_SANITIZED(no_program_copies_the_cache))
