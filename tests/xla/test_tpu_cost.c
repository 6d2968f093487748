// The estimate's arithmetic, on a dump written by hand for a chip with round numbers.
#include "support/support.h"

#include "xla/estimate/tpu_cost.h"
#include "xla/libtpu.h"

static const Chip chip = {.memory_bandwidth = 1000, .link_bandwidth = 100, .clock = 10};

static const char dump[] =
    "HloModule m\n\n"
    "%rows (p: f32[1000,5]) -> f32[1000,5] {\n"
    "  %p = f32[1000,5]{1,0} parameter(0)\n"
    "  %u = f32[10,5]{1,0} parameter(1)\n"
    "  ROOT %s = f32[1000,5]{1,0} scatter(%p, %i, %u), to_apply=%add\n"
    "}\n\n"
    "%body (q: f32[]) -> f32[] {\n"
    "  ROOT %inner = f32[] negate(%q), backend_config={\"estimated_cycles\":\"0\",\"x\":1}\n"
    "}\n\n"
    "ENTRY %main (a: f32[250]) -> f32[250] {\n"
    "  %a = f32[250]{0:T(128)} parameter(0)\n"
    "  %big = bf16[2,1000]{1,0:T(8,128)(2,1)} parameter(1)\n"
    "  %start = (bf16[2,1000]{1,0:S(1)}, bf16[2,1000]{1,0}, u32[]{:S(2)}) copy-start(%big)\n"
    "  %f = (f32[250]{0:S(1)}, f32[25]{0:S(1)}) fusion(%a), backend_config={\"estimated_cycles\":\"20\"}\n"
    "  %done = bf16[2,1000]{1,0:S(1)} copy-done(%start)\n"
    "  %unknown = f32[25]{0} fusion(%f#1), backend_config={\"estimated_cycles\":\"9223372036854775807\"}\n"
    "  %k = f32[250]{0} custom-call(%a), frontend_attributes={kernel=\"slow\"}\n"
    "  %l = f32[250]{0} custom-call(%a), frontend_attributes={kernel=\"quick\"}\n"
    "  %g = f32[1000]{0} all-gather(%a)\n"
    "  %r = f32[250]{0} all-reduce(%a)\n"
    "  %t = f32[1000,5]{1,0} fusion(%g), kind=kCustom, calls=%rows\n"
    "  %w = (f32[]) while(%a), condition=%test, body=%body, frontend_attributes={rounds=\"25\"}\n"
    "}\n";

TEST(nothing_is_free) {
    KernelCosts kernels = {(KernelCost[]){{"slow", 15, 4}, {"quick", 1, 1}}, 2, 2};
    AUTO(estimate_free) Estimate estimate = {0};
    OK(estimate_tpu_program(slice_of(dump), &chip, 4, &kernels, &estimate));
    NEAR(estimate_seconds(&estimate, PART_FUSIONS), 2 + 0.2 + 25 * 0.004, 1e-9); // its cycles; its traffic; each round
    NEAR(estimate_seconds(&estimate, PART_KERNELS), 6 + 2, 1e-9);                // its bundles; its traffic
    NEAR(estimate_seconds(&estimate, PART_COLLECTIVES), 30 + 15, 1e-9);
    NEAR(estimate_seconds(&estimate, PART_GATHERS), 3 * 200 / 250.0, 1e-9);
    NEAR(estimate.hidden_copy_seconds, 1, 1e-9); // the fusion leaves half of its two seconds' bandwidth
    NEAR(estimate_seconds(&estimate, PART_COPIES), 3, 1e-9);
    kernels.count = 1;
    REFUSED(estimate_tpu_program(slice_of(dump), &chip, 4, &kernels, &estimate), "quick has no schedule");
}

TEST(slices_as_google_sells_them) {
    static const struct {
        const char *name, *topology;
        int devices;
    } cases[] = {{"v2-8", "v2:2x2", 8},     {"v3-32", "v3:4x4", 32},       {"v4-8", "v4:2x2x1", 4},
                 {"v4-32", "v4:2x2x4", 16}, {"v5litepod-8", "v5e:2x4", 8}, {"v5p-16", "v5p:2x2x2", 8},
                 {"v6e-1", "v6e:1x1", 1},   {"v6e-16", "v6e:4x4", 16},     {"tpu7x-8", "tpu7x:2x2x1", 8}};
    TpuSlice slice;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        OK(slice_named(cases[i].name, &slice));
        assert_string_equal(slice.topology, cases[i].topology);
        assert_int_equal(slice.devices, cases[i].devices);
    }
    assert_false(slice_named("v6e-3", &slice) || slice_named("v9-8", &slice) || slice_named("tpu8-8", &slice));
}

TEST(chips_by_every_name_and_pci_id) {
    static const char *const kinds[][2] = {
        {"TPU v5 lite", "v5e"}, {"TPU v5e", "v5e"}, {"TPU v5", "v5p"},      {"TPU v5p", "v5p"}, {"TPU v6 lite", "v6e"},
        {"TPU v6e", "v6e"},     {"TPU7", "tpu7x"},  {"TPU v4 lite", "v4i"}, {"TPU8i", "tpu8"},  {"TPU8t", "tpu8"}};
    for (int i = 0; i < COUNT_OF(kinds); i++)
        assert_string_equal(chip_of_kind(slice_of(kinds[i][0]))->name, kinds[i][1]);
    assert_null(chip_of_kind(slice_of("TPU v99")));
    assert_true(is_tpu_pci_id(0x1ae0, 0x0056) && is_tpu_pci_id(0x1ae0, 0x007c) && is_tpu_pci_id(0x1ae0, 0x0083));
    assert_false(is_tpu_pci_id(0x1ae0, 0x0042) || is_tpu_pci_id(0x10de, 0x0056)); // Google's network card; NVIDIA
}

TEST(libtpu_never_asks_the_metadata_server_without_a_chip) {
    for (int uses_chip = 0; uses_chip <= !tpu_is_attached(); uses_chip++) {
        setenv("TPU_SKIP_MDS_QUERY", "0", 1);
        prepare_libtpu(uses_chip);
        assert_string_equal(getenv("TPU_SKIP_MDS_QUERY"), "1");
    }
}

RUN_TESTS(ONCE(nothing_is_free), ONCE(chips_by_every_name_and_pci_id), ONCE(slices_as_google_sells_them),
          ONCE(libtpu_never_asks_the_metadata_server_without_a_chip))
