// What the stages share in their schedules and evaluations.
#include "train/run.h"

void add_details(json_t *metrics, const char *group, const json_t *values) {
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)values, name, value) {
        AUTO_FREE char *full_name = format_string("%s/%s", group, name);
        json_object_set(metrics, full_name, value);
    }
}

double warmdown_factor(double progress, double warmdown, double final) {
    if (progress <= 1 - warmdown) return 1;
    return final + (1 - final) * (1 - progress) / warmdown;
}
