// Times whole optimizer steps, one by one.
#include "measure/training_speed.h"

#include "base/random.h"
#include "checkpoint/initialize.h"
#include "model/create.h"
#include "os/progress.h"
#include "os/system.h"

static void add_random_tokens(Ints *ids, int64_t count, const Model *model, Random *random) {
    for (int64_t i = 0; i < count; i++) PUSH(ids, (int32_t)random_below(random, model->config.vocab_size));
}

static int compare_doubles(const void *first, const void *second) {
    double a = *(const double *)first, b = *(const double *)second;
    if (a < b) return -1;
    return a > b ? 1 : 0;
}

static double median(double *values, int64_t count) { // sorts them
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static bool time_steps(const Recipe *recipe, const Model *model, TrainStep *train_step, double *tokens_per_second) {
    int64_t steps = recipe->options.train.steps;
    int64_t tokens = recipe->options.train.step_tokens;
    AUTO_FREE double *speeds = NEW(double, steps + 1); // step 0 is the warm-up
    AUTO(ints_free) Ints ids = {0};
    Random random = {0};
    Progress progress = progress_start(0, steps + 1);
    for (int64_t step = 0; step <= steps; step++) {
        ids.count = 0;
        add_random_tokens(&ids, tokens + 1, model, &random);
        Batch batch = {.inputs = ids.items, .targets = ids.items + 1};
        StepSettings settings = recipe_settings(recipe, MAX(0, step - 1));
        StepResult result = {0};

        double started = seconds_now();
        if (!train_step_run(train_step, batch, NULL, settings, &result)) return false;
        speeds[step] = (double)tokens / (seconds_now() - started);
        progress_show(&progress, step + 1, "step %lld/%lld on %s | %.0f tokens/s", (long long)step, (long long)steps,
                      model->device->description, speeds[step]);
    }
    *tokens_per_second = median(speeds + 1, steps);
    return true;
}

static bool time_model(const Recipe *recipe, Model *model, double *tokens_per_second) {
    if (!model_initialize(model, recipe->options.train.seed)) return false;
    Optimizer *optimizer = optimizer_new(model);
    if (!optimizer) return false;
    TrainStep *train_step = train_step_new(optimizer, recipe->shape);
    bool ok = train_step && time_steps(recipe, model, train_step, tokens_per_second);
    train_step_free(train_step);
    optimizer_free(optimizer);
    return ok;
}

bool measure_training(const Recipe *recipe, Device *device, double *tokens_per_second) {
    if (!check_training_memory(&recipe->config, (TrainMethod){0}, device, recipe->shape)) return false;
    Model *model = model_new(&recipe->config, device, (ModelOptions){0});
    if (!model) return false;
    bool ok = time_model(recipe, model, tokens_per_second);
    model_free(model);
    return ok;
}
