// What a run would need and take on TPUs or GPUs, from compiling its real programs without them.
#pragma once

#include "engine/runner.h"
#include "train/stages/recipe.h"

// In bytes on each device.
typedef struct {
    int64_t weights, gradients, optimizer, cache, temporaries, code, total, capacity;
} Memory;

typedef struct {
    char name[32];
    GpuCounts counts;
} PlannedProgram;

typedef struct {
    char device[128];
    int chips;
    bool fits;
    char *advice; // if it doesn't fit: why, and what to try
    Memory memory;
    BatchShape shape;  // training
    Estimate estimate; // of a training step, or of decoding one token
    PlannedProgram programs[3];
    int program_count; // 0 for a TPU
    double peak_flops;
    // Serving, for sequences of 512 tokens. Speeds are in tokens per second: of one device, and of the full batch on
    // all.
    double first_token_seconds, prefill_speed, batch_speed;
    int64_t batch_rows;
} RunPlan;

typedef struct {
    const char *topology;
    bool compiles; // if not, it only prints the programs to the device's dump folder, and the plan says nothing
    bool serves;
    ModelOptions model;
    EngineOptions engine; // if it serves
} PlanRequest;

bool run_plan_make(const Recipe *recipe, PlanRequest request, RunPlan *plan); // not fitting is no error
void run_plan_free(RunPlan *plan);
