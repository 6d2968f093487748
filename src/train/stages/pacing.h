// Makes a run end at a given time, for --minutes.
//
// A short test of the device's speed decides the model's size. The number of steps is at first an estimate, which the
// run corrects as it goes, from the time that its latest steps took. The schedules depend on the share of the steps
// that is done, so they reach their end along with the time, even on a machine whose load changes.
#pragma once

#include "train/run.h"

// The FLOPs that large matrix products would do in `seconds`, over all chips. Timing them takes about `timed_seconds`.
// Every host gets the same result.
bool measure_flops_in(Device *device, double seconds, double timed_seconds, double *flops);

// Times are by seconds_now().
typedef struct {
    // Set by the stage.
    double deadline;
    double planned_at;       // just before the training loop started
    double validation_steps; // one validation takes as long as this many steps
    int64_t most_steps;

    double closing_seconds;             // for what follows the last validation
    double first_step_at, last_step_at; // 0 before the first step
    double window_seconds;              // that the steps since the last correction took
    int64_t window_steps, timed_steps;
    int64_t next_correction; // a step
    double step_seconds;     // a moving average
} Pace;

bool pace_after_step(Pace *pace, const Run *run, Device *device, int64_t step, int64_t *steps); // for Run.pace
// What that works out, if it is `now`: the last step that leaves time for everything else.
int64_t pace_last_step(Pace *pace, const TrainOptions *options, int64_t step, double now);
void pace_wait(Pace *pace, int64_t step, int64_t steps); // after a correction, sets the step of the next
