// Drafts change no token, and are given up where they don't pay.
#include "support/support.h"

#include "engine/engine.h"
#include "engine/prompt_lookup.h"
#include "measure/inference_speed.h"

enum { JOBS = 3, REPLY = 150 };

TEST(a_draft_follows_the_longest_match_and_then_the_latest) {
    PromptLookup lookup = {0};
    prompt_lookup_draft(&lookup, &(Ints){.items = (int32_t[]){1, 2, 3, 4, 5, 9, 2, 8, 1, 2}, .count = 10});
    assert_int_equal(lookup.match, 2);
    assert_memory_equal(lookup.drafts, ((int32_t[]){3, 4, 5, 9, 2, 8}), sizeof lookup.drafts);
    prompt_lookup_draft(&lookup, &(Ints){.items = (int32_t[]){7, 1, 8, 7, 2, 7}, .count = 6});
    assert_memory_equal(lookup.drafts, ((int32_t[]){2, 7, 2, 7, 2, 7}), sizeof lookup.drafts);

    double expected = prompt_lookup_expected(&lookup, MAX_DRAFTS);
    prompt_lookup_learn(&lookup, (int32_t[]){3}, 1);
    prompt_lookup_draft(&lookup, &(Ints){.items = (int32_t[]){7, 1, 7}, .count = 3});
    assert_true(prompt_lookup_expected(&lookup, MAX_DRAFTS) < expected);
    prompt_lookup_draft(&lookup, &(Ints){.items = (int32_t[]){7}, .count = 1});
    NEAR(prompt_lookup_expected(&lookup, MAX_DRAFTS), 0, 0);
}

static Model *model_with_bits(const char *device, int weight_bits) {
    AUTO(checkpoint_close) Checkpoint checkpoint = {0};
    OK(checkpoint_open(&checkpoint, (ModelChoice){.path = GOLDEN "home/base_checkpoints/start", .step = -1}));
    ModelOptions options = {.inference_only = true, .weight_bits = weight_bits};
    Model *model = checkpoint_model(&checkpoint, &checkpoint.config, test_device(device), options);
    OK(model);
    return model;
}

typedef struct {
    Job jobs[JOBS];
    EngineStats stats;
} Replies;

static void replies_free(Replies *replies) {
    for (int i = 0; i < JOBS; i++) job_free(&replies->jobs[i]);
}

// The last runs into the end of the context.
static Replies generate(const Model *model, EngineOptions options, Sampling sampling) {
    Replies replies;
    for (int i = 0; i < JOBS; i++) {
        replies.jobs[i] = (Job){.sampling = sampling, .max_tokens = REPLY, .random = {i}, .wants_logprobs = true};
        replies.jobs[i].tokens = random_prompt(model, 1 + 60 * i, &(Random){i});
    }
    Engine *engine = engine_new(model, NULL, options);
    OK(engine_run(engine, replies.jobs, JOBS));
    replies.stats = engine_stats(engine);
    engine_free(engine);
    return replies;
}

static void check_same(const Replies *actual, const Replies *expected, double tolerance) {
    for (int i = 0; i < JOBS; i++) {
        const Job *job = &actual->jobs[i], *plain = &expected->jobs[i];
        assert_int_equal(job->tokens.count, plain->tokens.count);
        assert_memory_equal(job->tokens.items, plain->tokens.items, plain->tokens.count * sizeof(int32_t));
        for (size_t at = 0; at < plain->logprobs.count; at++)
            NEAR(job->logprobs.items[at].logprob, plain->logprobs.items[at].logprob, tolerance);
    }
}

// A repetition penalty below 1 rewards repeating, which this untrained model doesn't do by itself.
static const Sampling REPEATS = {.temperature = 0.5, .top_k = 20, .top_p = 0.95, .repetition_penalty = 0.1};
static const Sampling RANDOM = {.temperature = 5, .top_p = 1};

TEST(on_cpu_drafts_change_no_bit) {
    const int bits[] = {0, 16, 8, 4};
    for (int i = 0; i < COUNT_OF(bits); i++) {
        Model *model = model_with_bits("cpu", bits[i]);
        AUTO(replies_free) Replies plain = generate(model, (EngineOptions){.rows = 1}, REPEATS);
        for (int64_t rows = 1; rows <= JOBS; rows++) {
            EngineOptions options = {.rows = rows, .drafts_from_prompt = true, .never_backs_off = true};
            AUTO(replies_free) Replies drafted = generate(model, options, REPEATS);
            assert_in_range(drafted.stats.accepted, REPLY, drafted.stats.drafted - 10);
            check_same(&drafted, &plain, 0);
        }
        model_free(model);
    }
}

TEST(drafts_give_the_same_tokens_on_each_back_end) {
    Model *model = model_with_bits(*state, 0);
    Model *reference = model_with_bits("cpu", 0);
    AUTO(replies_free) Replies plain = generate(reference, (EngineOptions){.rows = 1}, REPEATS);
    AUTO(replies_free)
    Replies drafted = generate(
        model, (EngineOptions){.rows = 1, .is_brief = true, .drafts_from_prompt = true, .never_backs_off = true},
        REPEATS);
    assert_in_range(drafted.stats.accepted, REPLY, drafted.stats.drafted - 10);
    check_same(&drafted, &plain, 1e-4);
    model_free(model);
    model_free(reference);
}

TEST(drafting_goes_on_only_where_it_pays) {
    Model *model = model_with_bits("cpu", 0);
    EngineOptions from_prompt = {.rows = 1, .drafts_from_prompt = true};
    AUTO(replies_free) Replies repeating = generate(model, from_prompt, REPEATS);
    assert_in_range(repeating.stats.accepted, repeating.stats.sampled / 3, repeating.stats.drafted);
    AUTO(replies_free) Replies random = generate(model, from_prompt, RANDOM);
    assert_in_range(random.stats.drafted, 0, 5);

    // With no threshold the exit drafts at every step, and is mostly wrong.
    EngineOptions from_exit = {.rows = 1, .exit = EXIT_LOSSLESS};
    const Sampling greedy = {.top_p = 1, .frequency_penalty = 2};
    AUTO(replies_free) Replies backs_off = generate(model, from_exit, greedy);
    from_exit.never_backs_off = true;
    AUTO(replies_free) Replies persists = generate(model, from_exit, greedy);
    assert_in_range(backs_off.stats.drafted, 1, persists.stats.drafted / 10);
    check_same(&backs_off, &persists, 0);
    model_free(model);
}

RUN_TESTS(ONCE(a_draft_follows_the_longest_match_and_then_the_latest), ONCE(on_cpu_drafts_change_no_bit),
          ON_BOTH_UNLESS_SANITIZED(drafts_give_the_same_tokens_on_each_back_end),
          ONCE(drafting_goes_on_only_where_it_pays))
