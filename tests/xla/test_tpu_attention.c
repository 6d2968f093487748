// The TPU kernels' bodies, run over their grid on the cpu device, against plain attention.
#include "support/support.h"

#include "base/random.h"
#include "graph/autodiff.h"
#include "graph/ops.h"
#include "xla/cudnn_attention.h"
#include "xla/stablehlo.h"
#include "xla/tpu_attention.h"
#include "xla/xla.h"

typedef struct {
    int64_t batch, length, heads, groups, head_dim, window;
} Case;

static RotaryAttention feeds_for(Graph *graph, Case c, DType dtype) {
    RotaryAttention a = {.norm = {1e-6F, 1.2F}, .options = {c.window, 1 / sqrtf((float)c.head_dim)}};
    a.q = graph_feed(graph, TYPE(dtype, c.batch, c.length, c.heads, c.head_dim));
    a.k = graph_feed(graph, with_dim(a.q->type, 2, c.groups));
    a.v = graph_feed(graph, a.k->type);
    a.cos = graph_feed(graph, TYPE(F32, c.length, c.head_dim / 2));
    a.sin = graph_feed(graph, a.cos->type);
    return a;
}

static void fetch_with_gradients(const RotaryAttention *a, Value y) {
    Value gradients[3] = {0}, dy = graph_feed(y->graph, with_dtype(y->type, F32));
    graph_gradients(op_sum_all(op_mul(op_cast(y, F32), dy)), (Value[]){a->q, a->k, a->v}, gradients, 3);
    graph_fetch(y);
    for (int i = 0; i < 3; i++) graph_fetch(gradients[i]);
}

static void evaluate(Case c, bool fused, Arena *arena, float *results[4], int64_t sizes[4]) {
    Graph *graph = graph_new("attention");
    RotaryAttention a = feeds_for(graph, c, F32);
    Value y = fused ? tpu_attention(&a, (TpuAttentionOptions){.emulated = true}) : op_rotary_attention(&a);
    CHECK(y, "the kernel refused its shape");
    fetch_with_gradients(&a, y);
    if (fused) graph_expand(graph);
    const void *feeds[6];
    Random random = {9};
    for (int i = 0; i < COUNT_OF(feeds); i++) {
        int64_t count = type_count(graph->feeds.items[i]->type);
        float *values = ARENA_NEW(arena, float, count);
        for (int64_t at = 0; at < count; at++) values[at] = (float)random_normal(&random);
        feeds[i] = values;
    }
    for (int i = 0; i < 4; i++) {
        sizes[i] = type_count(graph->fetches.items[i]->type);
        results[i] = ARENA_NEW(arena, float, sizes[i]);
    }
    Program *program = program_compile(test_device("cpu"), graph);
    OK(program && program_run(program, feeds, (void *const *)results));
    program_free(program);
}

TEST(the_kernels_match_plain_attention) {
    static const Case cases[] = {
        {1, 128, 1, 1, 128, 128}, {2, 384, 4, 2, 128, 128}, {1, 1024, 2, 2, 128, 256}, {1, 768, 3, 1, 128, 768},
        {2, 768, 1, 1, 256, 300}, {1, 512, 2, 1, 128, 1},   {1, 640, 1, 1, 128, 127},  {1, 2048, 1, 1, 128, 512},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        AUTO(arena_free) Arena arena = {0};
        float *fused[4], *plain[4];
        int64_t sizes[4];
        evaluate(cases[i], true, &arena, fused, sizes);
        evaluate(cases[i], false, &arena, plain, sizes);
        for (int result = 0; result < 4; result++) {
            double error = relative_error(fused[result], plain[result], sizes[result]);
            CHECK(error < 1e-5, "case %d: result %d is off by %g", i, result, error);
        }
    }
}

TEST(other_shapes_are_left_to_plain_attention) {
    static const Case cases[] = {
        {1, 100, 1, 1, 128, 9}, {1, 128, 1, 1, 64, 9}, {1, 8192, 1, 1, 128, 9}, {1, 128, 1, 1, 1024, 9}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Graph *graph = graph_new("attention");
        RotaryAttention a = feeds_for(graph, cases[i], BF16);
        assert_null(tpu_attention(&a, (TpuAttentionOptions){0}));
        graph_free(graph);
    }
}

// XLA's CPU plugin has neither kernel, so it stands for a chip that refuses them.
TEST(a_refused_kernel_gives_way_to_plain_attention) {
    AUTO_FREE char *plugin = data_dir_path("xla-cpu/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so");
    for (FusedAttention kind = ATTENTION_MOSAIC; kind <= ATTENTION_EMULATED; kind++) {
        Device *device = xla_open((XlaOptions){"xla-cpu", plugin, 1, kind});
        OK(device);
        Graph *graph = graph_new("attention");
        RotaryAttention a = feeds_for(graph, (Case){1, 256, 2, 1, 128, 100}, BF16);
        assert_int_equal(device->backend->fused_attention(device, &a) != NULL, kind == ATTENTION_EMULATED);
        // It got as far as looking for the call, so the text parses.
        if (kind != ATTENTION_EMULATED)
            REFUSED(false, kind == ATTENTION_CUDNN ? "__cudnn$fmhaSoftmax" : "tpu_custom_call");
        graph_free(graph);
        device_close(device);
    }
}

TEST(cudnn_counts_the_query_in_its_window) {
    Graph *graph = graph_new("attention");
    RotaryAttention a = feeds_for(graph, (Case){2, 512, 4, 2, 128, 128}, BF16);
    fetch_with_gradients(&a, cudnn_attention(&a));
    graph_expand(graph);
    graph_prune(graph);
    OK(graph_check(graph));
    AUTO(text_free) Text code = {0};
    print_stablehlo(graph, 1, &code);
    assert_non_null(strstr(strstr(code.items, "fmhaSoftmaxBackward"), "sliding_window_length\\\":129"));
    graph_free(graph);
}

RUN_TESTS(ONCE(the_kernels_match_plain_attention), ONCE(other_shapes_are_left_to_plain_attention),
          ONCE(a_refused_kernel_gives_way_to_plain_attention), ONCE(cudnn_counts_the_query_in_its_window))
