// What each kind of chip needs of us and of the compiler, whether it is present or only planned for.
#include "xla/client.h"
#include "xla/stablehlo.h"

void xla_adapt_to_chip(Xla *xla, XlaOptions options) {
    Device *device = &xla->device;
    bool is_tpu = !strcmp(options.name, "tpu");
    bool is_old_gpu = xla->capability && xla->capability < AMPERE; // it has neither bf16 products nor cuDNN's attention
    bool lacks_kernels = is_old_gpu || (xla->chip && !xla->chip->has_kernels);
    xla->attention = lacks_kernels && options.attention != ATTENTION_EMULATED ? ATTENTION_PLAIN : options.attention;
    device->is_gpu = !strcmp(options.name, "cuda");
    device->prefers_few_ops = true;
    device->fuses_attention = xla->attention != ATTENTION_PLAIN;
    device->dtype = device->is_accelerator && !is_old_gpu ? BF16 : F32;
    if (is_tpu) device->math_errors = xla->chip ? xla->chip->math_errors : worst_tpu_math_errors();
    if (device->is_gpu && options.plugin) xla->cuda_folder = find_cuda_folder(options.plugin);
    if (options.dump_folder) xla->dump_folder = format_string("%s", options.dump_folder);
}

void xla_free_settings(Xla *xla) {
    free(xla->cuda_folder);
    free(xla->dump_folder);
    free(xla->kernel_checks.items);
    free(xla->device_ids);
}

// The plugin is at jax_plugins/xla_cudaNN/ in a site-packages folder, where NVIDIA's wheels are under nvidia/.
char *find_cuda_folder(const char *plugin) {
    AUTO_FREE char *real = realpath(plugin, NULL);
    AUTO_FREE char *folder = path_folder(real ? real : plugin);
    const char *wheel = ends_with(folder, "12") ? "cuda_nvcc" : "cu13";
    AUTO_FREE char *toolkit = format_string("%s/../../nvidia/%s", folder, wheel);
    AUTO_FREE char *ptxas = path_join(toolkit, "bin/ptxas");
    return is_file(ptxas) ? realpath(toolkit, NULL) : NULL;
}

// A flag that the user has set in that environment variable stays theirs.
static void add_unless_set(Strings *flags, const char *variable, const char *flag) {
    const char *users = getenv(variable);
    if (users && memmem(users, strlen(users), flag, strcspn(flag, "="))) return;
    PUSH(flags, format_string("%s", flag));
}

static void add_gpu_flags(const Xla *xla, const Graph *graph, Strings *flags) {
    // XLA's own list, and WHILE. Otherwise the host would wait for the card at each of the loop's tests.
    static const char with_loops[] =
        "xla_gpu_enable_command_buffer=FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,CONDITIONAL,WHILE";
    if (has_uncounted_loop(graph)) add_unless_set(flags, "XLA_FLAGS", with_loops);
    if (xla->cuda_folder) { // or XLA takes whichever ptxas is on the PATH, however old
        AUTO_FREE char *flag = format_string("xla_gpu_cuda_data_dir=%s", xla->cuda_folder);
        add_unless_set(flags, "XLA_FLAGS", flag);
    }
}

static void add_cpu_flags(const Graph *graph, Strings *flags) {
    // With XNNPACK, the CPU plugin packs a product's right operand once for each address. State that is updated in
    // place keeps its address, so every later step would silently use the first step's weights.
    PUSH(flags, format_string("xla_cpu_use_xnnpack=false"));
    // That pass drops barriers before ops are fused. An update of the cache would be repeated, and the cache copied.
    if (graph_has_op(graph, OP_SET_SLOT)) PUSH(flags, format_string("xla_disable_hlo_passes=cse_barrier_expander"));
}

void add_compiler_flags(const Xla *xla, const Graph *graph, Strings *flags) {
    if (xla->chip && xla->chip->tuning) add_unless_set(flags, "LIBTPU_INIT_ARGS", xla->chip->tuning);
    if (xla->device.is_gpu) add_gpu_flags(xla, graph, flags);
    if (!xla->device.is_accelerator) add_cpu_flags(graph, flags);
}
