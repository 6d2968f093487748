// Times a device's matrix products before a run, and the run's own steps during it.
#include "train/stages/pacing.h"

#include <math.h>

#include "device/hosts.h"
#include "graph/ops.h"
#include "model/stats.h"
#include "os/system.h"

// ---- The device's speed ----

// A chain of square products compiles in a moment, where a model's step would take an accelerator's compiler a minute.
enum { CHAINED_PRODUCTS = 4, CPU_MATRIX = 384, ACCELERATOR_MATRIX = 4096 };

static Program *compile_products(Device *device, Variable *matrix) {
    Graph *graph = graph_new_for(device, "products");
    Value factor = op_cast(graph_read(graph, matrix), device->dtype);
    Value product = factor;
    for (int i = 0; i < CHAINED_PRODUCTS; i++) product = op_matmul(product, factor, TRANSPOSE_B);
    graph_fetch(op_sum_all(op_cast(product, F32)));
    return program_compile(device, graph);
}

// `seconds_each` gets the slowest host's time, so that all hosts decide alike.
static bool time_runs(Program *program, int64_t runs, double *seconds_each) {
    double started = seconds_now();
    float sum;
    for (int64_t i = 0; i < runs; i++)
        if (!program_run(program, NULL, FETCHES(&sum))) return false;
    double microseconds = fmin(INT32_MAX, ceil(1e6 * (seconds_now() - started) / (double)runs));
    int32_t fastest, slowest;
    if (!hosts_range(program->device, (int32_t)microseconds, &fastest, &slowest)) return false;
    *seconds_each = 1e-6 * MAX(1, slowest);
    return true;
}

static bool time_products(Program *program, double seconds, double *seconds_each) {
    if (!time_runs(program, 1, seconds_each)) return false; // the first run also pays for touching memory
    if (!time_runs(program, 2, seconds_each)) return false;
    return time_runs(program, (int64_t)ceil(seconds / *seconds_each), seconds_each);
}

bool measure_flops_in(Device *device, double seconds, double timed_seconds, double *flops) {
    const double ticks_per_second = 100;
    int32_t fewest_ticks, most_ticks;
    if (!hosts_range(device, (int32_t)fmin(INT32_MAX, ceil(ticks_per_second * seconds)), &fewest_ticks, &most_ticks))
        return false;
    int64_t size = device->is_accelerator ? ACCELERATOR_MATRIX : CPU_MATRIX;
    Variable *matrix = variable_new(device, TYPE(F32, size, size));
    Program *program = matrix ? compile_products(device, matrix) : NULL;
    double seconds_each = 0;
    bool ok = program && time_products(program, timed_seconds, &seconds_each);
    program_free(program);
    variable_free(matrix);
    if (!ok) return false;
    double flops_each = CHAINED_PRODUCTS * 2 * pow((double)size, 3) * device->replicas;
    *flops = flops_each / seconds_each * fewest_ticks / ticks_per_second;
    return true;
}

// ---- The run's pace ----

enum { CORRECTIONS = 16 };               // the next comes after this part of the steps that are left
enum { LAST_FIXED_STEPS = 2 };           // the step after the present one may have started already
static const double MEMORY_SHARE = 0.15; // the average reaches back about this share of the steps that are left
static const double SAVED_BYTES_PER_SECOND = 2e8; // a guess
static const double SAVED_BYTES_PER_PARAMETER = 12;

static bool is_multiple(int64_t step, int64_t every) { return every > 0 && step % every == 0; }

static void update_average(Pace *pace, int64_t steps_left) {
    double window = (double)pace->window_steps;
    pace->timed_steps += pace->window_steps;
    double weight = window / fmin((double)pace->timed_steps, window + MEMORY_SHARE * (double)steps_left);
    pace->step_seconds += weight * (pace->window_seconds / window - pace->step_seconds);
    pace->window_seconds = 0;
    pace->window_steps = 0;
}

int64_t pace_last_step(Pace *pace, const TrainOptions *options, int64_t step, double now) {
    // Evaluations and samples are allowed for separately, so a step that followed one is not timed, unless all do.
    bool follows_pause = is_multiple(step - 1, options->eval_every) || is_multiple(step - 1, options->sample_every);
    bool always_pauses = options->eval_every == 1 || options->sample_every == 1;
    if (pace->last_step_at > 0 && (!follows_pause || always_pauses)) {
        pace->window_seconds += now - pace->last_step_at;
        pace->window_steps++;
    }
    pace->last_step_at = now;
    int64_t steps_left = options->steps - step;
    if (step < pace->next_correction || !pace->window_steps || steps_left <= LAST_FIXED_STEPS) return options->steps;
    update_average(pace, steps_left);

    double steps_in_time = (pace->deadline - pace->closing_seconds - now) / pace->step_seconds;
    if (options->eval_every > 0) steps_in_time -= pace->validation_steps; // the last validation
    if (options->eval_every > 1) steps_in_time /= 1 + pace->validation_steps / (double)options->eval_every;
    // However late it is, the rates get a few steps to fall in.
    double fewest = (double)MIN(steps_left, LAST_FIXED_STEPS + step / 100);
    return step + (int64_t)fmax(fewest, fmin(steps_in_time, (double)(pace->most_steps - step)));
}

void pace_wait(Pace *pace, int64_t step, int64_t steps) {
    if (step < pace->next_correction) return;
    pace->next_correction = step + MIN(step, (steps - step) / CORRECTIONS); // early on, they come sooner
}

// The last save, and the last samples. Where compiling is slow, their programs take about half as long as training's.
static double estimate_closing(const Pace *pace, const Run *run, const Device *device, double now) {
    double saving = SAVED_BYTES_PER_PARAMETER * (double)model_stats(&run->config).parameters / SAVED_BYTES_PER_SECOND;
    bool compiles_for_samples = !device->compiles_quickly && run->options->sample_every > 0;
    return saving + (compiles_for_samples ? (now - pace->planned_at) / 2 : 0);
}

bool pace_after_step(Pace *pace, const Run *run, Device *device, int64_t step, int64_t *steps) {
    double now = seconds_now();
    if (pace->first_step_at == 0) {
        pace->first_step_at = now;
        pace->closing_seconds = estimate_closing(pace, run, device, now);
    }
    int64_t timed_before = pace->timed_steps;
    int64_t last_step = pace_last_step(pace, run->options, step, now);
    if (pace->timed_steps == timed_before) return true; // no correction was due, on any host

    int32_t soonest, latest;
    if (!hosts_range(device, (int32_t)last_step, &soonest, &latest)) return false;
    *steps = soonest;
    pace_wait(pace, step, *steps);
    return true;
}
