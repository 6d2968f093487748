// Adds up the measured times of a plan's steps, and prints them.
#include "cpu/profile.h"

#include <stdio.h>

#include "graph/op_table.h"
#include "os/progress.h"

enum { MAX_LINES = 25 };

void profile_add(Estimate *profile, const Plan *plan) {
    for (const Step *step = plan->steps.items; step < plan->steps.items + plan->steps.count; step++) {
        if (step->body) profile_add(profile, step->body);
        if (step->body || step->kind == STEP_NOTHING || !step->runs) continue;
        Cost cost = {.count = (double)step->runs, .seconds = step->seconds};
        snprintf(cost.what, sizeof cost.what, "%.24s %.60s -> %.60s", step->node ? op_info(step->node)->name : "copy",
                 step->input_count ? shape_name(step->inputs[0].type).text : "",
                 shape_name(step->outputs[0].type).text);
        estimate_add(profile, cost);
    }
}

void profile_print(Estimate *profile) {
    estimate_sort(profile);
    double total = estimate_seconds(profile, PART_COUNT);
    note("%.3f s in ops; the costliest, with their first input and output:", total);
    for (size_t i = 0; i < MIN(profile->costs.count, MAX_LINES); i++) {
        const Cost *cost = &profile->costs.items[i];
        note("%5.1f%% %9.0f x %10.2f us  %s", 100 * cost->seconds / total, cost->count,
             1e6 * cost->seconds / cost->count, cost->what);
    }
}
