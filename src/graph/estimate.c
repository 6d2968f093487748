#include "graph/estimate.h"

const char *const COST_PART_NAMES[PART_COUNT] = {"fusions", "kernels",  "collectives", "gathers",
                                                 "copies",  "products", "launches",    "waits"};

void estimate_add(Estimate *estimate, Cost cost) {
    for (size_t i = 0; i < estimate->costs.count; i++) {
        Cost *same = &estimate->costs.items[i];
        if (same->part != cost.part || strcmp(same->what, cost.what) != 0) continue;
        same->count += cost.count;
        same->seconds += cost.seconds;
        return;
    }
    PUSH(&estimate->costs, cost);
}

void estimate_add_all(Estimate *estimate, const Estimate *other, double times) {
    for (size_t i = 0; i < other->costs.count; i++) {
        Cost cost = other->costs.items[i];
        cost.count *= times;
        cost.seconds *= times;
        estimate_add(estimate, cost);
    }
    estimate->hidden_copy_seconds += times * other->hidden_copy_seconds;
}

double estimate_seconds(const Estimate *estimate, CostPart part) {
    double seconds = 0;
    for (size_t i = 0; i < estimate->costs.count; i++)
        if (part == PART_COUNT || estimate->costs.items[i].part == part) seconds += estimate->costs.items[i].seconds;
    return seconds;
}

static int costlier_first(const void *left, const void *right) {
    double a = ((const Cost *)left)->seconds, b = ((const Cost *)right)->seconds;
    return (a < b) - (a > b);
}

void estimate_sort(Estimate *estimate) {
    if (estimate->costs.count) qsort(estimate->costs.items, estimate->costs.count, sizeof(Cost), costlier_first);
}

void estimate_free(Estimate *estimate) {
    if (estimate) free(estimate->costs.items);
}
