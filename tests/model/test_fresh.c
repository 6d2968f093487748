// The configurations that pretraining from scratch starts with.
#include "support/support.h"

#include "checkpoint/revisions.h"
#include "checkpoint/transformers.h"
#include "model/architectures/table.h"

static const ModelSizes SIZES = {
    .vocab_size = 330, .layers = 4, .width = 256, .heads = 2, .kv_heads = 1, .head_dim = 128, .context = 1000};

static void assert_same_config(const Config *a, const Config *b) {
    AUTO_JSON json_t *a_json = config_to_json(a);
    AUTO_JSON json_t *b_json = config_to_json(b);
    assert_true(json_equal(a_json, b_json));
}

TEST(a_fresh_nanochat_is_upstreams_current_revision) {
    (void)state;
    Config fresh;
    OK(NANOCHAT.fresh_config(&NANOCHAT, SIZES, &fresh));
    const char *older;
    AUTO_JSON json_t *upstreams = config_to_upstream(&fresh, &older);
    assert_non_null(upstreams);
    assert_null(older);
}

TEST(a_fresh_llama_or_qwen3_goes_to_transformers_and_back) {
    (void)state;
    const char *names[] = {"llama", "qwen3"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const Architecture *architecture = architecture_named(names[i]);
        Config fresh, again;
        OK(architecture->fresh_config(architecture, SIZES, &fresh));
        AUTO_JSON json_t *config_json = config_to_transformers(&fresh);
        OK(config_from_transformers(config_json, &again));
        assert_same_config(&fresh, &again);

        ModelSizes with_windows = SIZES;
        with_windows.window_pattern = "SL";
        assert_false(architecture->fresh_config(architecture, with_windows, &fresh));
    }
}

RUN_TESTS(ONCE(a_fresh_nanochat_is_upstreams_current_revision),
          ONCE(a_fresh_llama_or_qwen3_goes_to_transformers_and_back))
