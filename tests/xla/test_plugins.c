// Pods, and plugins that are not what we were built for, through stand_in_plugin.c.
#include "support/support.h"

#include <glob.h>
#include <pthread.h>
#include <unistd.h>

#include "device/plugins.h"
#include "graph/ops.h"
#include "train/stages/pretrain.h"
#include "xla/xla.h"

static void stand_in(const char *role) {
    AUTO_FREE char *plugin = data_dir_path("xla-cpu/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so");
    setenv("STAND_IN_FOR", plugin, 1);
    setenv("STAND_IN", role, 1);
    setenv("NANOCHAT_XLA_CPU_PLUGIN", STAND_IN_PLUGIN, 1);
}

static bool doubles(const char *role, DeviceStats *stats) {
    stand_in(role);
    Device *device = device_open((DeviceOptions){.name = "xla-cpu"});
    if (!device) return false;
    Graph *graph = graph_new("twice");
    graph_fetch(op_scale(graph_feed(graph, SCALAR(F32)), 2));
    Program *program = program_compile(device, graph);
    float result = 0;
    bool ok = program && program_run(program, FEEDS(&(float){21}), FETCHES(&result));
    *stats = device->stats;
    program_free(program);
    device_close(device);
    return ok && result == 42;
}

TEST(a_newer_api_runs_and_an_older_one_is_named) {
    DeviceStats stats = {0};
    OK(doubles("same", &stats) && doubles("same", &stats));
    assert_int_equal(stats.cache_hits, 1);
    OK(doubles("newer", &stats));
    assert_int_equal(stats.cache_hits, 0);
    REFUSED(doubles("older", &stats), "API 0.3, which lacks");
    REFUSED(false, "built for 0.81");
}

TEST(a_busy_tpu_is_a_failure_with_a_hint) {
    stand_in("busy");
    REFUSED(xla_open((XlaOptions){.name = "tpu", .plugin = STAND_IN_PLUGIN}),
            "in use\nOnly one process can hold a TPU");
}

typedef struct {
    int64_t resume_step;
    TrainResult result;
    char *error;
} Host;

static void *train_as_host(void *argument) {
    Host *host = argument;
    PretrainOptions options = pretrain_defaults();
    TrainOptions *train = &options.train;
    options.warmup_steps = 3;
    train->device.name = "xla-cpu";
    train->start.path = GOLDEN "home/base_checkpoints/start";
    train->step_tokens = 1024;
    train->steps = 12;
    train->eval_tokens = 2048;
    train->save_every = 6;
    train->sample_every = -1;
    train->resume_step = host->resume_step;
    if (!pretrain(&options, &host->result)) host->error = format_string("%s", error_message());
    return NULL;
}

static void run_pod(Host hosts[2]) {
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, train_as_host, &hosts[1]), 0);
    train_as_host(&hosts[0]);
    pthread_join(other, NULL);
}

static void check_golden_run(Host hosts[2], size_t first_step) {
    AUTO_JSON json_t *cases = golden_cases();
    const json_t *expected = json_object_get(cases, "base_train"), *losses = json_object_get(expected, "step_losses");
    for (Host *host = hosts; host < hosts + 2; host++) {
        CHECK(!host->error, "%s", host->error);
        assert_int_equal(host->result.losses.count, 12 - first_step);
        for (size_t i = first_step; i < 12; i++)
            NEAR(host->result.losses.items[i - first_step], json_number_value(json_array_get(losses, i)), 1e-4);
        NEAR(host->result.validation_bpb, json_number_value(json_object_get(expected, "final_val_bpb")), 1e-4);
        train_result_free(&host->result);
    }
}

TEST(two_hosts_train_save_and_resume_as_one) {
    AUTO_FREE char *shards = base_dir_path("base_data_climbmix");
    assert_int_equal(symlink(GOLDEN "home/base_data_climbmix", shards), 0);
    stand_in("pod");
    Host fresh[] = {{.resume_step = -1}, {.resume_step = -1}}, resumed[] = {{.resume_step = 6}, {.resume_step = 6}};
    run_pod(fresh);
    check_golden_run(fresh, 0);
    run_pod(resumed);
    check_golden_run(resumed, 6);

    Host astray[] = {{.resume_step = 6}, {.resume_step = 12}};
    run_pod(astray);
    for (int i = 0; i < 2; i++) {
        CHECK(astray[i].error && strstr(astray[i].error, "all must see the same"), "host %d did not notice", i);
        free(astray[i].error);
        train_result_free(&astray[i].result);
    }
}

// With no chip, the trace has only the host's side.
TEST(libtpus_profiler_writes_a_trace) {
    char *libtpu = plugin_find(plugin_named("tpu"));
    if (!libtpu && !environment("TPU_LIBRARY_PATH")) skip();
    free(libtpu);
    PlannedDevice planned;
    OK(device_open_planned((DeviceOptions){0}, "v5e-1", true, &planned));
    AUTO_FREE char *folder = base_dir_path("trace");
    AUTO_FREE char *pattern = path_join(folder, "plugins/profile/*/host0.xplane.pb");
    OK(planned.device->backend->start_profile(planned.device));
    OK(planned.device->backend->finish_profile(planned.device, folder));
    device_close(planned.device);
    glob_t found = {0};
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    AUTO(file_unmap) Slice trace = {0};
    OK(file_map(found.gl_pathv[0], &trace));
    assert_non_null(memmem(trace.data, trace.size, "/host:CPU", strlen("/host:CPU")));
    globfree(&found);
}

RUN_TESTS(ONCE(libtpus_profiler_writes_a_trace), ONCE(a_newer_api_runs_and_an_older_one_is_named),
          ONCE(a_busy_tpu_is_a_failure_with_a_hint), ONCE(two_hosts_train_save_and_resume_as_one))
