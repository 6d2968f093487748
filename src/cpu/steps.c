// The executor: binds a plan to memory and runs its steps in order.
#include "cpu/steps.h"

#include "os/system.h"

enum { WORDS_PER_TASK = 16 << 10, TASKS_PER_THREAD = 8 };

typedef struct {
    RangeTask task;
    const void *context;
    int64_t count, size;
} Ranges;

static void run_range(void *context, int64_t index, int worker) {
    const Ranges *ranges = context;
    ranges->task(ranges->context, index * ranges->size, MIN(ranges->count, (index + 1) * ranges->size), worker);
}

void run_ranges(const Machine *machine, int64_t count, int64_t cost, RangeTask task, const void *context) {
    int64_t max_tasks = (int64_t)pool_threads(machine->pool) * TASKS_PER_THREAD;
    Ranges ranges = {task, context, count, MAX(divide_up(WORDS_PER_TASK, cost), divide_up(count, max_tasks))};
    pool_run(machine->pool, divide_up(count, ranges.size), run_range, &ranges);
}

static void run_body(const Call *call) {
    const Step *step = call->step;
    bool is_if = step->node->op == OP_IF;
    Storage *external = step->body->storages.items;
    for (int i = 0; i < step->output_count; i++) external++->data = output(call, i);
    for (int i = is_if; i < step->input_count; i++) external++->data = view_data(call, &step->inputs[i]);
    const float *condition = is_if ? input(call, 0) : output(call, 0);
    for (int32_t holds; memcpy(&holds, condition, sizeof holds), holds;) {
        plan_run(call->machine, step->body, step->scratch >= 0 ? step_scratch(call) : NULL);
        if (is_if) break;
    }
}

static void (*const node_runners[OP_COUNT])(const Call *) = {
    [OP_IOTA] = run_iota,
    [OP_SLICE_AT] = run_slice_at,
    [OP_UPDATE_SLICE] = run_update_slice,
    [OP_CONCAT] = run_concat,
    [OP_GATHER_ROWS] = run_gather_rows,
    [OP_SCATTER_ADD_ROWS] = run_scatter_add_rows,
    [OP_SET_SLOT] = run_set_slot,
    [OP_SET_ROWS] = run_set_rows,
    [OP_MAP] = run_bf16_cast,
    [OP_MATMUL] = run_matmul,
    [OP_IF] = run_body,
    [OP_WHILE] = run_body,
    [OP_RMS_NORM] = run_rms_norm,
    [OP_RMS_NORM_GRADIENT] = run_rms_norm_gradient,
    [OP_ROPE] = run_rope,
    [OP_ATTENTION] = run_attention,
    [OP_ATTENTION_GRADIENT] = run_attention_gradient,
    [OP_PAGED_ATTENTION] = run_paged_attention,
    [OP_PACKED_MATMUL] = run_packed_matmul,
    [OP_REFINE_PRODUCT] = run_refine_product,
    [OP_ROUND_TO_BYTES] = run_round_to_bytes,
    [OP_THRESHOLD] = run_threshold,
    [OP_LINEAR_CROSS_ENTROPY] = run_linear_cross_entropy,
};

int64_t step_scratch_words(Value node, int threads) {
    if (node->op == OP_ATTENTION || node->op == OP_ATTENTION_GRADIENT) return attention_scratch_words(node, threads);
    if (node->op == OP_REFINE_PRODUCT) return packed_scratch_words(node->inputs[1], node->inputs[2]);
    if (node->op == OP_THRESHOLD) return threshold_scratch_words(node, threads);
    if (node->op == OP_PAGED_ATTENTION) return paged_attention_scratch_words(node, threads);
    return node->op == OP_LINEAR_CROSS_ENTROPY ? loss_scratch_words(node, threads) : 0;
}

void plan_run(const Machine *machine, Plan *plan, float *arena) {
    for (size_t i = plan->external_count; i < plan->storages.count; i++) {
        const Storage *home = &plan->storages.items[plan->storages.items[i].merged_into];
        plan->storages.items[i].data = home->kind == STORAGE_TEMPORARY ? arena + home->offset : home->data;
    }
    for (size_t at = 0; at < plan->steps.count; at++) {
        Step *step = &plan->steps.items[at];
        Call call = {machine, machine->kernels, plan, step};
        double started = machine->profiles ? seconds_now() : 0;
        switch (call.step->kind) {
        case STEP_NODE: node_runners[call.step->node->op](&call); break;
        case STEP_MAP: run_map(&call); break;
        case STEP_REDUCE: run_reduce(&call); break;
        case STEP_COPY: run_copy(&call); break;
        case STEP_NOTHING: break;
        }
        if (!machine->profiles) continue;
        step->runs++;
        step->seconds += seconds_now() - started;
    }
}
