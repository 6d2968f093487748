// Gradient accumulation, the depth dial and the schedules.
#include "support/support.h"

#include "data/rows.h"
#include "model/stats.h"
#include "train/stages/recipe.h"
#include "train/stages/tuning_settings.h"

enum { LENGTH = 128, ROWS = 3, TABLE_SIZE = 384 * 32 };

// Rows with 1, 99 and 0 targets. AdamW's first moment after one step is a fifth of the gradient; the
// embedding's has passed through every layer.
static float step_in_micro_batches(Device *device, int64_t micro_rows, bool recompute, float *moment) {
    Model *model = golden_model(device);
    Optimizer *optimizer = optimizer_new(model);
    TrainStep *train_step = train_step_new(optimizer, (BatchShape){LENGTH, ROWS, micro_rows, recompute});
    int32_t inputs[ROWS * LENGTH], targets[ROWS * LENGTH];
    for (int i = 0; i < ROWS * LENGTH; i++) {
        inputs[i] = i * 7 % 330;
        targets[i] = i == 5 || (i >= LENGTH && i < LENGTH + 99) ? i * 11 % 330 : IGNORED;
    }
    StepResult first = {0}, later = {0};
    StepSettings settings = {{0.1, 0.01, 0.02, 0.1}, .lr_factor = 1, .momentum = 0.9, .weight_decay = 0.1};
    OK(train_step);
    int64_t fetched = device->stats.bytes_to_host, fed = device->stats.bytes_to_device;
    OK(train_step_run(train_step, (Batch){.inputs = inputs, .targets = targets}, NULL, settings, &first));
    assert_int_equal(device->stats.bytes_to_host - fetched, sizeof first);
    assert_true(device->stats.bytes_to_device - fed <= (int64_t)(sizeof inputs + sizeof targets + 128));
    OK(variable_read(optimizer->groups.items[0].moments[0], moment));

    for (int i = 0; i < ROWS * LENGTH; i++) targets[i] = IGNORED;
    OK(train_step_run(train_step, (Batch){.inputs = inputs, .targets = targets}, NULL, settings, &later));
    NEAR(later.loss, 0, 0);
    OK(train_step_run(train_step, (Batch){.inputs = inputs, .targets = inputs}, NULL, settings, &later));
    assert_true(isfinite(later.loss));
    train_step_free(train_step);
    optimizer_free(optimizer);
    model_free(model);
    return first.loss;
}

TEST(recomputed_micro_batches_give_the_gradient_of_the_whole_batch) {
    static float apart[TABLE_SIZE], together[TABLE_SIZE];
    float loss = step_in_micro_batches(test_device(*state), 1, true, apart);
    float expected = step_in_micro_batches(test_device("cpu"), ROWS, false, together);
    assert_true(expected > 5);
    NEAR(loss, expected, 1e-5);
    NEAR(relative_error(apart, together, TABLE_SIZE), 0, 1e-5);
}

TEST(the_optimizers_state_shrinks_with_more_devices) {
    int64_t bytes[5] = {0};
    for (int replicas = 1; replicas <= (WITH_XLA ? 4 : 0); replicas *= 2) {
        Device *device = device_open((DeviceOptions){.name = "xla-cpu", .replicas = replicas});
        OK(device);
        Model *model = golden_model(device);
        int64_t weights_and_gradients = device->variable_bytes + 4 * model_stats(&model->config).parameters;
        Optimizer *optimizer = optimizer_new(model);
        bytes[replicas] = device->variable_bytes - weights_and_gradients;
        NEAR(bytes[replicas] * replicas, bytes[1], 0.01 * (double)bytes[1]);
        optimizer_free(optimizer);
        model_free(model);
        device_close(device);
    }
}

// Returns the shape that is chosen for 16 rows, given `spare` bytes beyond the weights, gradients and moments.
static BatchShape shape_within(int64_t spare) {
    Device *device = device_open((DeviceOptions){.name = "cpu"});
    Model *model = golden_model(device);
    Optimizer *optimizer = optimizer_new(model);
    device->memory_bytes = device->variable_bytes + spare;
    TrainStep *train_step = train_step_new(optimizer, (BatchShape){256, 16, 0, false});
    BatchShape shape = train_step ? train_step->shape : (BatchShape){0};
    assert_true(train_step ? train_step_memory_bytes(train_step) <= device->memory_bytes
                           : error_kind() == ERROR_MEMORY);
    train_step_free(train_step);
    optimizer_free(optimizer);
    model_free(model);
    device_close(device);
    return shape;
}

TEST(the_micro_batch_is_chosen_to_fit) {
    assert_int_equal(shape_within(1 << 30).micro_rows, 16);
    BatchShape tight = shape_within(12 << 20), tighter = shape_within(2500 << 10);
    assert_true(tight.micro_rows > 1 && tight.micro_rows < 16 && !tight.recompute);
    assert_true(tighter.micro_rows == 1 && tighter.recompute);
    REFUSED(shape_within(100 << 10).micro_rows, "needs at least");
}

static Recipe recipe_at_depth(int64_t depth) {
    PretrainOptions options = pretrain_defaults();
    options.depth = depth;
    Recipe recipe;
    OK(recipe_decide(&recipe, &options, 32768, NULL));
    return recipe;
}

TEST(the_depth_dial) {
    Recipe d12 = recipe_at_depth(12), d24 = recipe_at_depth(24);
    assert_int_equal(model_stats(&d12.config).parameters, 286261730);
    assert_int_equal(d12.options.train.step_tokens, 1 << 19);
    assert_int_equal(d12.options.train.steps, 2520);
    NEAR(d12.weight_decay, 0.28, 1e-12);
    assert_int_equal(d24.config.width, 1536);
    assert_int_equal(d24.config.heads, 12);
    assert_int_equal(config_layer(&d24.config, 2).window, 512);
    assert_int_equal(config_layer(&d24.config, 3).window, 2048);
    assert_int_equal(d24.options.train.step_tokens, 1 << 20);
    assert_int_equal(d24.options.train.steps, 8352);
    NEAR(model_stats(&d24.config).flops_per_token, 6.0 * (729810624 + 24) + 12.0 * 1536 * (18 * 512 + 6 * 2048), 0);
    assert_int_equal(recipe_at_depth(5).config.width, 384);
}

TEST(pretraining_schedules) {
    Recipe recipe = recipe_at_depth(12); // 2520 steps, the last 1638 of them warming down
    static const double expected[][4] = {// step, lr factor, momentum, decay
                                         {0, 0.025, 0.85, 0.28},
                                         {39, 1, 0.8617, 0.27983},
                                         {840, 1, 0.97, 0.21},
                                         {1701, 0.525, 0.935, 0.06685},
                                         {2520, 0.05, 0.90, 0}};
    for (int i = 0; i < COUNT_OF(expected); i++) {
        StepSettings settings = recipe_settings(&recipe, (int64_t)expected[i][0]);
        NEAR(settings.lr_factor, expected[i][1], 1e-9);
        NEAR(settings.momentum, expected[i][2], 1e-9);
        NEAR(settings.weight_decay, expected[i][3], 1e-5);
    }
}

TEST(fine_tuning_schedule) {
    TuningOptions options = {.train = {.steps = 8, .warmdown_ratio = 0.5}, .initial_lr_fraction = 0.8};
    const double factors[] = {1, 1, 1, 1, 1, 0.75, 0.5, 0.25};
    for (int step = 0; step < 8; step++)
        NEAR(tuning_step_settings(&options, step).lr_factor, 0.8 * factors[step], 1e-12);
    NEAR(tuning_step_settings(&options, 150).momentum, 0.90, 1e-12);
    NEAR(tuning_step_settings(&options, 400).momentum, 0.95, 1e-12);
    NEAR(tuning_step_settings(&options, 1).weight_decay, 0, 0);
}

RUN_TESTS(ON_BOTH(recomputed_micro_batches_give_the_gradient_of_the_whole_batch),
          ONCE(the_optimizers_state_shrinks_with_more_devices), ONCE(the_micro_batch_is_chosen_to_fit),
          ONCE(the_depth_dial), ONCE(pretraining_schedules), ONCE(fine_tuning_schedule))
