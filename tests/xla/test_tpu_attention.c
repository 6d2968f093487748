// The TPU kernels' bodies, run over their grid on the cpu device, against plain attention.
#include "support/support.h"

#include "base/hash.h"
#include "base/random.h"
#include "graph/autodiff.h"
#include "graph/ops.h"
#include "xla/kernels/attention_check.h"
#include "xla/kernels/cudnn_attention.h"
#include "xla/kernels/grid_op.h"
#include "xla/kernels/mosaic.h"
#include "xla/kernels/tpu_attention.h"
#include "xla/stablehlo.h"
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
        Device *device = xla_open((XlaOptions){"xla-cpu", plugin, 1, .attention = kind});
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
    fetch_with_gradients(&a, cudnn_attention(&a, HOPPER));
    graph_expand(graph);
    graph_prune(graph);
    OK(graph_check(graph));
    AUTO(text_free) Text code = {0};
    OK(print_stablehlo(graph, 1, &code));
    assert_non_null(strstr(strstr(code.items, "fmhaSoftmaxBackward"), "sliding_window_length\\\":129"));
    graph_free(graph);
}

TEST(cudnn_takes_heads_of_256_only_from_hopper_on) {
    Graph *graph = graph_new("attention");
    RotaryAttention wide = feeds_for(graph, (Case){1, 511, 2, 1, 256, 128}, BF16);
    RotaryAttention odd = feeds_for(graph, (Case){1, 512, 2, 1, 36, 128}, BF16);
    assert_true(cudnn_attention(&wide, HOPPER) && !cudnn_attention(&wide, AMPERE) && !cudnn_attention(&odd, HOPPER));
    graph_free(graph);
}

// These are of the text at commit 344a89b, whose printer libtpu 0.0.55 has compiled for v4 to 7x. Nothing else can tell
// whether other text compiles, so change them only after `make test-tpu` has passed.
TEST(the_mosaic_text_is_what_libtpu_compiled) {
    static const struct {
        Case shape;
        const char *forward, *backward;
    } cases[] = {
        {{4, 2048, 12, 12, 128, 512}, "c113c28227b276d15ce59a26c1e66ad8", "f77e7c2475da7f005250a104fe08a119"},
        {{4, 2048, 12, 12, 128, 2048}, "05e370a6df85a9efcbabd7a210eb1219", "7895c38b817cd7647cc41c37edd7c87d"},
        {{2, 2048, 6, 6, 128, 768}, "da569b29c84fdae63685345c0fe70fa8", "7419558e1612cab926d863e39b17e4bc"},
        {{4, 512, 2, 1, 128, 128}, "0f6b7080da8dcc0c90e840e8d11ecfa1", "13fc10a70ce10d9f4a33922b453fa44e"},
        {{1, 384, 4, 2, 256, 300}, "17e0a7f3fe895e229791d780ffd32254", "8adf5559b05fe89f314f8364c1ff6757"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Graph *graph = graph_new("attention");
        RotaryAttention a = feeds_for(graph, cases[i].shape, BF16);
        fetch_with_gradients(&a, tpu_attention(&a, (TpuAttentionOptions){0}));
        int found = 0;
        for (size_t at = 0; at < graph->root->nodes.count; at++) {
            Value node = graph->root->nodes.items[at];
            const GridKernel *kernel = grid_kernel_of(node);
            if (!kernel) continue;
            AUTO(text_free) Text text = {0};
            OK(print_mosaic(kernel, node, &text));
            Fingerprint fingerprint = fingerprint_of(text_slice(&text));
            assert_string_equal(fingerprint.hex, found++ ? cases[i].backward : cases[i].forward);
        }
        assert_int_equal(found, 2);
        graph_free(graph);
    }
}

TEST(a_grid_that_does_not_tile_its_operands_is_unsound) {
    Graph *graph = graph_new("attention");
    RotaryAttention a = feeds_for(graph, (Case){2, 256, 4, 2, 128, 100}, BF16);
    Value node = tpu_attention(&a, (TpuAttentionOptions){0})->inputs[0]->inputs[0];
    GridKernel *kernel = (GridKernel *)grid_kernel_of(node);
    int64_t *sizes[] = {&kernel->rows,        &kernel->columns,     &kernel->block.dims[0], &kernel->block.dims[1],
                        &kernel->divisors[0], &kernel->divisors[1], &kernel->divisors[3]};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        assert_true(grid_is_sound(kernel, node));
        int64_t right = *sizes[i];
        *sizes[i] = MAX(1, 2 * right);
        assert_false(grid_is_sound(kernel, node));
        *sizes[i] = right;
    }
    graph_free(graph);
}

static enum { NO_FAULT, LONGER_WINDOW, SHORTER_WINDOW, ROTARY_SIGN, HEADS_SWAPPED, FAULTS } fault;

static Value faulty_kernel(const Device *device, const RotaryAttention *attention) {
    (void)device;
    RotaryAttention a = *attention;
    a.options.window += (fault == LONGER_WINDOW) - (fault == SHORTER_WINDOW);
    if (fault == ROTARY_SIGN) a.sin = op_negate(a.sin);
    if (fault == HEADS_SWAPPED) a.v = op_reshape(TRANSPOSE(a.v, 0, 2, 1, 3), a.v->type);
    return fault ? op_rotary_attention(&a) : tpu_attention(&a, (TpuAttentionOptions){.emulated = true});
}

// On random inputs alone, a window of 768 that is off by one stays within the tolerance.
TEST(the_check_catches_a_wrong_window_sign_or_layout) {
    Graph *graph = graph_new("attention");
    RotaryAttention a = feeds_for(graph, (Case){1, 1024, 2, 2, 128, 768}, BF16);
    fault = NO_FAULT;
    OK(kernel_matches_plain_attention(test_device("xla-cpu"), faulty_kernel, &a));
    for (fault = LONGER_WINDOW; fault < (SPARES_XLA ? SHORTER_WINDOW : FAULTS); fault++) {
        REFUSED(kernel_matches_plain_attention(test_device("xla-cpu"), faulty_kernel, &a),
                fault <= SHORTER_WINDOW ? "at the edge of its window" : "differs from plain attention");
        print_message("fault %d: %s\n", fault, error_message());
    }
    graph_free(graph);
}

RUN_TESTS(ONCE(cudnn_takes_heads_of_256_only_from_hopper_on), ONCE(the_mosaic_text_is_what_libtpu_compiled),
          ONCE(a_grid_that_does_not_tile_its_operands_is_unsound),
          ONCE(the_check_catches_a_wrong_window_sign_or_layout), ONCE(the_kernels_match_plain_attention),
          ONCE(other_shapes_are_left_to_plain_attention), ONCE(a_refused_kernel_gives_way_to_plain_attention),
          ONCE(cudnn_counts_the_query_in_its_window))
