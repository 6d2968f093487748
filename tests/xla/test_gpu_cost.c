// The estimate's arithmetic, on dumps written by hand for a card with round numbers.
#include "support/support.h"

#include "xla/estimate/gpu_cost.h"

static const Gpu gpu = {
    .cores = 5, .fpus_per_core = 10, .clock = 1, .memory_bandwidth = 1000, .flops = 1000, .link_bandwidth = 100};

static const char hlo[] =
    "HloModule m\n\n"
    "%product (a: bf16[10,70], b: bf16[70,10]) -> bf16[10,10] {\n"
    "  %a = bf16[10,70]{1,0} parameter(0)\n"
    "  %b = bf16[70,10]{1,0} parameter(1)\n"
    "  ROOT %d = bf16[10,10]{1,0} dot(%a, %b), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
    "}\n\n"
    "%body (s: f32[]) -> f32[] {\n"
    "  ROOT %inner = f32[] fusion(%s), backend_config={\"reification_cost\":[{\"exec_time_us\":1e6,\"name\":\"\"},"
    "{\"exec_time_us\":9e6,\"name\":\"sol\"}]}\n"
    "}\n\n"
    "ENTRY %main (x: f32[7,10]) -> f32[7,10] {\n"
    "  %x = f32[7,10]{1,0} parameter(0)\n"
    "  %q = bf16[1,20,2,8]{3,2,1,0} parameter(1)\n"
    "  %triton = bf16[10,10]{1,0} fusion(%q), kind=kCustom, calls=%product\n"
    "  %blas = (f32[10,10]{1,0}, s8[0]{0}) custom-call(%x, %x), custom_call_target=\"__cublas$gemm\", "
    "backend_config={\"lhs_contracting_dimensions\":[\"0\"]}\n"
    "  %attend = (bf16[1,2,20,8]{3,1,2,0}) custom-call(%q), custom_call_target=\"__cudnn$fmhaSoftmaxBackward\", "
    "backend_config={\"sliding_window_length\":10}\n"
    "  %tiled = f32[] fusion(%x), backend_config={\"reification_cost\":[{\"exec_time_us\":1e12,\"name\":\"\"},"
    "{\"exec_time_us\":2e6,\"name\":\"indexing-cost-model\"},{\"exec_time_us\":9e6,\"name\":\"sol\"}]}\n"
    "  %rows = f32[1000,10]{1,0} scatter(%table, %ids, %x)\n"
    "  %c = f32[7,10]{1,0} copy(%x)\n"
    "  %r = f32[7,10]{1,0} all-reduce(%x)\n"
    "  %counted = (f32[]) while(%x), body=%body, backend_config={\"known_trip_count\":{\"n\":\"3\"}}\n"
    "  %open = (f32[]) while(%x), body=%body, frontend_attributes={rounds=\"4\"}\n"
    "  %if = (f32[]) conditional(%x), true_computation=%body\n"
    "}\n";

static const char on_the_host[] = "000: kCommandBuffer [source] \n"
                                  "    001: kCustomKernel [source] fusion grid: [1, 1, 1]\n"
                                  "    002: kCopy [prev=001] kCopy\n"
                                  "003: kWhile [prev=000]\n"
                                  "condition:\n"
                                  "    No thunks.  body:\n"
                                  "    004: kCommandBuffer [source]\n"
                                  "        005: kCuDnn [source] kCuDnn\n"
                                  "006: kConditional [prev=003]\n";
static const char on_the_card[] = "000: kCommandBuffer [source] \n"
                                  "    001: kWhile [source]\n"
                                  "condition:\n"
                                  "        002: kCustomKernel [source] fusion\n"
                                  "    003: kConditional [prev=001]";

TEST(every_op_has_its_cost) {
    AUTO(estimate_free) Estimate estimate = {0};
    OK(estimate_gpu_program(slice_of(hlo), slice_of(on_the_host), &gpu, 4, &estimate));
    NEAR(estimate_seconds(&estimate, PART_PRODUCTS), 14000 / 700.0 + 1400 / 70.0, 1e-9); // tensor cores; f32 without
    NEAR(estimate_seconds(&estimate, PART_KERNELS), 5 * 2 * 320 * 7.5 / 400, 1e-9);
    NEAR(estimate_seconds(&estimate, PART_FUSIONS), 2 + 3 + 4 + 1, 1e-9);
    NEAR(estimate_seconds(&estimate, PART_GATHERS), 3 * 0.28, 1e-9);
    NEAR(estimate_seconds(&estimate, PART_COPIES), 0.56, 1e-9);
    NEAR(estimate_seconds(&estimate, PART_COLLECTIVES), 2 * 280 * 0.75 / 100, 1e-9);
    NEAR(estimate_seconds(&estimate, PART_LAUNCHES), (7 + 8) * 2e-6, 1e-12);
    NEAR(estimate_seconds(&estimate, PART_WAITS), (5 + 1 + 1) * 20e-6, 1e-12); // the open loop, the branch, the end
    GpuCounts expected = {.kernels = 2, .copies = 1, .loops = 1, .branches = 1, .command_buffers = 2, .host_waits = 2};
    assert_memory_equal(&estimate.counts, &expected, sizeof expected);
}

TEST(inside_a_command_buffer_the_host_does_not_wait) {
    AUTO(estimate_free) Estimate estimate = {0};
    OK(estimate_gpu_program(slice_of(hlo), slice_of(on_the_card), &gpu, 4, &estimate));
    NEAR(estimate_seconds(&estimate, PART_WAITS), 20e-6, 1e-12);
    GpuCounts expected = {.kernels = 1, .loops = 1, .branches = 1, .command_buffers = 1};
    assert_memory_equal(&estimate.counts, &expected, sizeof expected);
}

TEST(a_list_in_another_format_is_no_free_program) {
    AUTO(estimate_free) Estimate estimate = {0};
    REFUSED(estimate_gpu_program(slice_of(hlo), slice_of("fusion, copy\n"), &gpu, 1, &estimate), "lists no kernel");
}

TEST(an_entry_with_an_earlier_computations_name_is_refused) {
    static const char twice[] = "%main () -> f32[] {\n}\nENTRY %main () -> f32[] {\n}\n";
    AUTO(estimate_free) Estimate estimate = {0};
    REFUSED(estimate_gpu_program(slice_of(twice), slice_of(on_the_card), &gpu, 1, &estimate), "no entry computation");
}

RUN_TESTS(ONCE(an_entry_with_an_earlier_computations_name_is_refused), ONCE(every_op_has_its_cost),
          ONCE(inside_a_command_buffer_the_host_does_not_wait), ONCE(a_list_in_another_format_is_no_free_program))
