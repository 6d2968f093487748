// The model against numbers recorded from upstream.
#include "support/support.h"

#include "engine/feed.h"
#include "measure/golden.h"
#include "model/head.h"
#include "model/pass.h"

enum { LENGTH = 256, VOCAB = 330 };

TEST(logits_loss_and_every_gradient) {
    GoldenErrors errors;
    OK(measure_golden_errors(test_device(*state), &errors));
    print_message("largest errors: logits %.1e, gradients %.1e\n", errors.logits, errors.gradients);
    NEAR(errors.logits, 0, 1e-4);
    NEAR(errors.loss, 0, 1e-4);
    NEAR(errors.gradients, 0, 1e-4);
}

static Program *compile_chunk(const Model *model, const KvCache *cache, const Layout *layout) {
    Graph *graph = graph_new("chunk");
    Feed feed = {layout, graph_feed(graph, TYPE(I32, layout_words(layout)))};
    CacheView view = feed_cache_view(feed, cache_pools_read(cache, graph));
    Pass pass = feed_pass(feed, model, &view);
    graph_fetch(pass_logits(&pass, pass_forward(&pass)));
    cache_pools_assign(cache, view.pools);
    return program_compile(model->device, graph);
}

// `chunks` ends with 0.
static void check_chunks(const Model *model, const int *chunks) {
    AUTO_FREE int32_t *inputs = golden_tensor("inputs", I32);
    AUTO_FREE float *expected = golden_tensor("logits_row0", F32);
    const int64_t counts[] = {LENGTH / CACHE_BLOCK, LENGTH / CACHE_BLOCK};
    KvCache cache = kv_cache_new(model, counts);
    PrefixCache *blocks = prefix_cache_new(counts, model->config.short_window);
    BlockTable table = {0};
    OK(block_table_reserve(blocks, &table, LENGTH));
    Program *program = NULL;
    for (int32_t start = 0; *chunks; start += *chunks++) {
        Layout layout =
            layout_of(&model->config, (LaunchShape){.kind = LAUNCH_PREFILL, .size = *chunks, .steps = 1}, 1);
        if (!start || chunks[0] != chunks[-1]) {
            program_free(program);
            program = compile_chunk(model, &cache, &layout);
        }
        AUTO_FREE int32_t *words = NEW(int32_t, layout_words(&layout));
        feed_clear((HostFeed){&layout, words});
        feed_add_span((HostFeed){&layout, words}, 0, &table, inputs, start, start + *chunks);
        static float logits[LENGTH * VOCAB];
        OK(program && program_run(program, FEEDS(words), FETCHES(logits)));
        NEAR(largest_error(logits, expected + (int64_t)start * VOCAB, (int64_t)*chunks * VOCAB), 0, 1e-4);
    }
    program_free(program);
    block_table_close(blocks, &table);
    prefix_cache_free(blocks);
    kv_cache_free(&cache);
}

TEST(prefill_gives_the_same_logits_however_it_is_cut) {
    Model *model = golden_model(test_device(*state));
    check_chunks(model, (int[]){8, 0});
    check_chunks(model, (int[]){3, 5, 0});
    check_chunks(model, (int[]){1, 1, 1, 1, 1, 1, 1, 1, 0});
    check_chunks(model, (int[]){125, 125, 1, 1, 0}); // past the short window
    model_free(model);
}

RUN_TESTS(ON_BOTH(logits_loss_and_every_gradient), ON_BOTH(prefill_gives_the_same_logits_however_it_is_cut))
