// Running a plan: the threaded form of each op. Work is cut so that results never depend on the number of threads.
#pragma once

#include "cpu/plan.h"
#include "os/pool.h"

typedef struct {
    const Kernels *kernels;
    Pool *pool;
    float *scratch;                                 // [threads, GEMM_SCRATCH]
    void (*gemm)(const Gemm *gemm, float *scratch); // one of the kernels', by the precision that was asked for
    int64_t gemm_block_n;                           // the columns of b that it packs at once
    bool profiles;
} Machine;

static inline float *worker_scratch(const Machine *machine, int worker) {
    return machine->scratch + (int64_t)worker * GEMM_SCRATCH;
}

// The data of the plan's externals must be set.
void plan_run(const Machine *machine, Plan *plan, float *arena);

// One step, about to run.
typedef struct {
    const Machine *machine;
    const Kernels *kernels;
    const Plan *plan;
    const Step *step;
} Call;

static inline float *view_data(const Call *call, const View *view) {
    return call->plan->storages.items[view->storage].data + view->offset;
}
static inline const float *input(const Call *call, int i) { return view_data(call, &call->step->inputs[i]); }
static inline const int32_t *input_ints(const Call *call, int i) { return (const int32_t *)input(call, i); }
static inline float *output(const Call *call, int i) { return view_data(call, &call->step->outputs[i]); }
static inline float *step_scratch(const Call *call) { return call->plan->storages.items[call->step->scratch].data; }

// Covers 0 .. count with ranges, in parallel if there is enough to do. `cost` is about the words that one item touches.
typedef void (*RangeTask)(const void *context, int64_t begin, int64_t end, int worker);
void run_ranges(const Machine *machine, int64_t count, int64_t cost, RangeTask task, const void *context);

// A view with its neighbouring axes merged where they can be, for reading it in row-major order.
typedef struct {
    const float *data;
    int rank; // at least 1
    int64_t dims[MAX_RANK], strides[MAX_RANK];
} Walk;
Walk walk_of(const Call *call, const View *view);
void walk_read(const Kernels *kernels, const Walk *walk, int64_t begin, int64_t count, float *out);

void run_gemm(const Machine *machine, const Gemm *gemm); // one product, on all threads
Matrix input_matrix(const Call *call, int index);        // its last two axes; in bf16 if its widening is folded

void run_map(const Call *call);
void run_reduce(const Call *call);
void run_copy(const Call *call);
void run_iota(const Call *call);
void run_slice_at(const Call *call);
void run_update_slice(const Call *call);
void run_set_slot(const Call *call);
void run_concat(const Call *call);
void run_gather_rows(const Call *call);
void run_scatter_add_rows(const Call *call);
void run_set_rows(const Call *call);
void run_bf16_cast(const Call *call);
void run_matmul(const Call *call);
void run_packed_matmul(const Call *call);
void run_refine_product(const Call *call);
void run_round_to_bytes(const Call *call);
void run_threshold(const Call *call);
void run_rms_norm(const Call *call);
void run_rms_norm_gradient(const Call *call);
void run_rope(const Call *call);
void run_attention(const Call *call);
void run_attention_gradient(const Call *call);
void run_paged_attention(const Call *call);
void run_linear_cross_entropy(const Call *call);

int64_t step_scratch_words(Value node, int threads);
int64_t attention_scratch_words(Value node, int threads);
int64_t paged_attention_scratch_words(Value node, int threads);
int64_t packed_scratch_words(Value x, Value packed);
int64_t threshold_scratch_words(Value node, int threads);
int64_t loss_scratch_words(Value node, int threads);
