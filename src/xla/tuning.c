// Chooses the precision, the attention kernel and the compiler's flags for a TPU, a GPU or a CPU.
#include "xla/tuning.h"

#include "xla/estimate/gpus.h"
#include "xla/stablehlo.h"

// The CUDA toolkit that pip installed with the plugin, or NULL. In site-packages the plugin is under
// jax_plugins/xla_cuda12/ or xla_cuda13/, and NVIDIA's wheels are under nvidia/.
static char *find_cuda_folder(const char *plugin) {
    AUTO_FREE char *resolved = realpath(plugin, NULL);
    AUTO_FREE char *plugin_folder = path_folder(resolved ? resolved : plugin);
    const char *wheel = ends_with(plugin_folder, "12") ? "cuda_nvcc" : "cu13";
    AUTO_FREE char *toolkit = format_string("%s/../../nvidia/%s", plugin_folder, wheel);
    AUTO_FREE char *ptxas = path_join(toolkit, "bin/ptxas");
    return is_file(ptxas) ? realpath(toolkit, NULL) : NULL;
}

void xla_adapt_to_chip(Xla *xla, XlaOptions options) {
    Device *device = &xla->device;
    // Before Ampere, a card has neither bf16 matrix products nor cuDNN's attention.
    bool is_old_gpu = xla->capability && xla->capability < AMPERE;
    bool lacks_kernels = is_old_gpu || (xla->chip && !xla->chip->has_kernels);
    xla->attention = options.attention;
    if (lacks_kernels && options.attention != ATTENTION_EMULATED) xla->attention = ATTENTION_PLAIN;

    device->is_gpu = !strcmp(options.name, "cuda");
    device->prefers_few_ops = true;
    device->fuses_attention = xla->attention != ATTENTION_PLAIN;
    device->dtype = device->is_accelerator && !is_old_gpu ? BF16 : F32;
    if (!strcmp(options.name, "tpu"))
        device->math_errors = xla->chip ? xla->chip->math_errors : worst_tpu_math_errors();
    if (device->is_gpu && options.plugin) xla->cuda_folder = find_cuda_folder(options.plugin);
    if (options.dump_folder) xla->dump_folder = format_string("%s", options.dump_folder);
}

void xla_free_settings(Xla *xla) {
    free(xla->cuda_folder);
    free(xla->dump_folder);
    free(xla->kernel_checks.items);
    free(xla->device_ids);
}

// Ours would override the same flag in the environment variable, so a flag that the user has set there is left out.
static void add_unless_user_set(Strings *flags, const char *variable, const char *flag) {
    const char *user_flags = getenv(variable);
    size_t name_size = strcspn(flag, "=");
    if (user_flags && memmem(user_flags, strlen(user_flags), flag, name_size)) return;
    PUSH(flags, format_string("%s", flag));
}

static void add_gpu_flags(const Xla *xla, const Graph *graph, Strings *flags) {
    // A command buffer is a CUDA graph: many kernels that the host launches at once. This is XLA's default list of what
    // may go into one, and WHILE. Without that, the host would wait for the card at each test of a loop's condition.
    static const char with_loops[] =
        "xla_gpu_enable_command_buffer=FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,CONDITIONAL,WHILE";
    if (has_uncounted_loop(graph)) add_unless_user_set(flags, "XLA_FLAGS", with_loops);
    if (xla->cuda_folder) { // or XLA takes whichever ptxas is on the PATH, however old
        AUTO_FREE char *flag = format_string("xla_gpu_cuda_data_dir=%s", xla->cuda_folder);
        add_unless_user_set(flags, "XLA_FLAGS", flag);
    }
}

static void add_cpu_flags(const Graph *graph, Strings *flags) {
    // With XNNPACK, a library of CPU kernels, the plugin repacks a matmul's right operand once for each address.
    // Weights that are updated in place keep their address, so every later step would silently use the first step's
    // weights.
    PUSH(flags, format_string("xla_cpu_use_xnnpack=false"));
    // The pass cse_barrier_expander drops barriers before ops are fused. An update of the KV cache would then be
    // repeated, and the cache copied.
    if (graph_has_op(graph, OP_SET_SLOT)) PUSH(flags, format_string("xla_disable_hlo_passes=cse_barrier_expander"));
}

void add_compiler_flags(const Xla *xla, const Graph *graph, Strings *flags) {
    if (xla->chip && xla->chip->compiler_flag) add_unless_user_set(flags, "LIBTPU_INIT_ARGS", xla->chip->compiler_flag);
    if (xla->device.is_gpu) add_gpu_flags(xla, graph, flags);
    if (!xla->device.is_accelerator) add_cpu_flags(graph, flags);
}
