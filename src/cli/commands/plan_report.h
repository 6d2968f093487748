// The output of `plan`: a RunPlan and the figures that follow from it, as JSON or for people.
#pragma once

#include "formats/json.h"
#include "measure/planning.h"

typedef struct {
    const Recipe *recipe;
    const RunPlan *plan; // with its costs sorted, the costliest first
    bool is_serving;
    double price;    // of one chip for an hour; 0 if unknown
    int64_t max_ops; // how many of the costliest ops to list
} PlanReport;

json_t *plan_report_to_json(const PlanReport *report);
void print_plan_report(const PlanReport *report);
