// `nanochat plan`: whether a run would fit on some TPUs or GPUs, and how long it would take. XLA can compile for a chip
// that is not here, so this compiles the run's real programs. The compiler gives their memory, and xla/estimate/
// estimates their time. Nothing is run.
#pragma once

#include "engine/runner.h"
#include "train/stages/recipe.h"

// In bytes on each device.
typedef struct {
    int64_t weights;
    int64_t gradients, optimizer; // in training
    int64_t cache;                // the KV cache, in serving
    int64_t temporaries;          // activations and the like, of the program that needs the most
    int64_t code;
    int64_t total;
    int64_t capacity;
} Memory;

typedef struct {
    char name[32];
    GpuCounts counts;
} PlannedProgram;
enum { MAX_PLANNED_PROGRAMS = 3 }; // serving's: decoding one sequence, decoding a full batch, and prefill

typedef struct {
    char device[128];
    int chips;
    double peak_flops; // of all devices in use
    bool fits;
    char *advice; // if it doesn't fit: why, and what to try
    Memory memory;
    Estimate estimate; // of a training step, or of decoding one token
    PlannedProgram programs[MAX_PLANNED_PROGRAMS];
    int program_count; // 0 for a TPU, which has no GpuCounts

    // For training.
    BatchShape shape;
    int64_t step_tokens;
    double flops_per_token;

    // For serving sequences of ESTIMATED_LENGTH tokens.
    double first_token_seconds;
    double prefill_speed; // tokens per second, on one device
    double batch_speed;   // tokens per second of decoding, with a full batch on every device
    int64_t batch_rows;   // the sequences in those batches
} RunPlan;

// Fine-tuning on a user's own examples, in place of pretraining's full rows.
typedef struct {
    int64_t per_step; // conversations, or pairs of them; 0 for pretraining
    int64_t length;   // of each conversation, in tokens. Its second half is the reply
    bool has_pairs;   // for DPO
} PlannedExamples;

typedef struct {
    const char *topology; // such as "v6e-8" or "h100-1"
    bool compiles;        // if not, it only prints the programs to the device's dump folder, and the plan says nothing
    bool serves;          // if not, it trains
    ModelOptions model;
    PlainAdamW adamw;         // if it trains
    PlannedExamples examples; // likewise
    EngineOptions engine;     // if it serves
} PlanRequest;

bool run_plan_make(const Recipe *recipe, PlanRequest request, RunPlan *plan); // not fitting is no error
void run_plan_free(RunPlan *plan);
