#include "measure/training_speed.h"

#include "base/random.h"
#include "checkpoint/initialize.h"
#include "model/create.h"
#include "os/progress.h"
#include "os/system.h"

static void add_random_tokens(Ints *ids, int64_t count, const Model *model, Random *random) {
    for (int64_t i = 0; i < count; i++) PUSH(ids, (int32_t)random_below(random, model->config.vocab_size));
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool time_steps(const Recipe *recipe, const Model *model, TrainStep *train_step, double *tokens_per_second) {
    int64_t steps = recipe->options.train.steps, tokens = recipe->options.train.step_tokens;
    AUTO_FREE double *speeds = NEW(double, steps + 1);
    AUTO(ints_free) Ints ids = {0};
    Random random = {0};
    Progress progress = progress_start(0, steps + 1);
    for (int64_t step = 0; step <= steps; step++) {
        ids.count = 0;
        add_random_tokens(&ids, tokens + 1, model, &random);
        double started = seconds_now();

        if (!train_step_run(train_step, (Batch){ids.items, ids.items + 1}, NULL,
                            recipe_settings(recipe, MAX(0, step - 1)), &(StepResult){0}))
            return false;
        speeds[step] = (double)tokens / (seconds_now() - started);
        progress_show(&progress, step + 1, "step %lld/%lld on %s | %.0f tokens/s", (long long)step, (long long)steps,
                      model->device->description, speeds[step]);
    }
    qsort(speeds + 1, steps, sizeof *speeds, compare_doubles);
    *tokens_per_second = (speeds[(steps + 1) / 2] + speeds[steps / 2 + 1]) / 2;
    return true;
}

bool measure_training(const Recipe *recipe, double *tokens_per_second) {
    Device *device = device_open(recipe->options.train.device);
    Model *model = device && train_step_check_memory(&recipe->config, device, recipe->shape)
                       ? model_new(&recipe->config, device, (ModelOptions){0})
                       : NULL;
    Optimizer *optimizer = model && model_initialize(model, recipe->options.train.seed) ? optimizer_new(model) : NULL;
    TrainStep *train_step = optimizer ? train_step_new(optimizer, recipe->shape) : NULL;
    bool ok = train_step && time_steps(recipe, model, train_step, tokens_per_second);
    train_step_free(train_step);
    optimizer_free(optimizer);
    model_free(model);
    device_close(device);
    return ok;
}
