// The cpu device: variables are host memory, and a program is a plan (plan.h) that a pool of threads runs.
#include "cpu/cpu.h"

#include <stdio.h>

#include "base/text.h"
#include "cpu/lowering.h"
#include "cpu/profile.h"
#include "cpu/steps.h"
#include "os/file.h"
#include "os/system.h"

typedef struct {
    Device device;
    Machine machine;
    float *arena; // shared by all programs, as only one runs at a time
    size_t arena_bytes;
    int64_t bytes_in_use;
    Estimate profile;
} Cpu;

// The kernel hands out more memory than it has and kills the process later, so count for ourselves.
static void *take_memory(Cpu *cpu, size_t bytes, bool is_sparse) {
    if (cpu->bytes_in_use + (int64_t)bytes > cpu->device.memory_bytes)
        return fail_null("out of memory: this needs over %.1f GB, and the machine has %.1f GB",
                         (double)(cpu->bytes_in_use + (int64_t)bytes) / 1e9, (double)cpu->device.memory_bytes / 1e9);
    void *memory = is_sparse ? pages_new_sparse(bytes) : pages_new(bytes);
    if (memory) cpu->bytes_in_use += (int64_t)bytes;
    return memory;
}

static void return_memory(Cpu *cpu, void *memory, size_t bytes) {
    if (!memory) return;
    pages_free(memory, bytes);
    cpu->bytes_in_use -= (int64_t)bytes;
}

static bool cpu_write(Variable *variable, const void *data) {
    size_t bytes = type_bytes(variable->type);
    if (variable->storage && !data) memset(variable->storage, 0, bytes);
    if (!variable->storage) variable->storage = take_memory((Cpu *)variable->device, bytes, variable->is_sparse);
    if (variable->storage && data) memcpy(variable->storage, data, bytes);
    return variable->storage;
}

static bool cpu_read(const Variable *variable, void *data) {
    memcpy(data, variable->storage, type_bytes(variable->type));
    return true;
}

static void cpu_release(Variable *variable) {
    return_memory((Cpu *)variable->device, variable->storage, type_bytes(variable->type));
}

static bool cpu_compile(Program *program) {
    Cpu *cpu = (Cpu *)program->device;
    graph_prune(program->graph);
    program->compiled = plan_new(program->graph, pool_threads(cpu->machine.pool));
    cpu->device.stats.compilations++;
    if (program->compiled) program->temporary_bytes = ((Plan *)program->compiled)->arena_words * (int64_t)sizeof(float);
    return program->compiled;
}

static bool reserve_arena(Cpu *cpu, size_t bytes) {
    if (bytes <= cpu->arena_bytes) return true;
    return_memory(cpu, cpu->arena, cpu->arena_bytes);
    cpu->arena = take_memory(cpu, bytes, false);
    cpu->arena_bytes = cpu->arena ? bytes : 0;
    return cpu->arena;
}

static bool cpu_run(Program *program, const void *const *feeds, void *const *fetches) {
    Cpu *cpu = (Cpu *)program->device;
    const Graph *graph = program->graph;
    Plan *plan = program->compiled;
    if (!reserve_arena(cpu, plan->arena_words * sizeof(float))) return false;
    Storage *external = plan->storages.items;
    for (size_t i = 0; i < graph->feeds.count; i++) external++->data = (float *)feeds[i];
    for (size_t i = 0; i < graph->bindings.count; i++)
        external++->data = graph->bindings.items[i].before->attributes.variable->storage;
    AUTO(arena_free) Arena unwanted = {0};
    for (size_t i = 0; i < graph->fetches.count; i++)
        external++->data =
            fetches[i] ? fetches[i] : arena_allocate(&unwanted, type_bytes(graph->fetches.items[i]->type), 1);
    plan_run(&cpu->machine, plan, cpu->arena);
    return true;
}

static void cpu_discard(Program *program) {
    profile_add(&((Cpu *)program->device)->profile, program->compiled);
    plan_free(program->compiled);
}

static size_t scratch_bytes(const Cpu *cpu) { return sizeof(float) * GEMM_SCRATCH * pool_threads(cpu->machine.pool); }

static void cpu_close(Device *device) {
    Cpu *cpu = (Cpu *)device;
    return_memory(cpu, cpu->arena, cpu->arena_bytes);
    return_memory(cpu, cpu->machine.scratch, scratch_bytes(cpu));
    pool_free(cpu->machine.pool);
    if (cpu->profile.costs.count) profile_print(&cpu->profile);
    estimate_free(&cpu->profile);
    free(cpu);
}

static const Backend cpu_backend = {.write = cpu_write,
                                    .read = cpu_read,
                                    .release = cpu_release,
                                    .compile = cpu_compile,
                                    .start = cpu_run,
                                    .discard = cpu_discard,
                                    .close = cpu_close};

static const Kernels *find_kernels(const char *name) {
    const Kernels *sets[MAX_KERNEL_SETS];
    kernels_available(sets);
    AUTO(text_free) Text names = {0};
    for (int i = 0; sets[i]; i++) {
        if (!name || !strcmp(name, sets[i]->name)) return sets[i];
        text_printf(&names, "%s%s", i ? ", " : "", sets[i]->name);
    }
    return fail_null("this processor cannot run the kernels \"%s\"; it has %s", name, names.items);
}

Device *cpu_open(int threads, const char *kernels) {
    const Kernels *chosen = find_kernels(kernels);
    if (!chosen) return NULL;
    Cpu *cpu = NEW(Cpu, 1);
    cpu->device = (Device){.backend = &cpu_backend,
                           .name = "cpu",
                           .replicas = 1,
                           .hosts = 1,
                           .memory_bytes = system_memory(),
                           .compiles_quickly = true,
                           .shares_memory = true,
                           .multiplies_packed = true,
                           .halves_symmetric_products = true};
    cpu->machine = (Machine){.kernels = chosen,
                             .gemm = chosen->gemm,
                             .gemm_block_n = GEMM_BLOCK_N,
                             .pool = pool_new(threads),
                             .profiles = environment("NANOCHAT_OP_PROFILE")};
    cpu->machine.scratch = take_memory(cpu, scratch_bytes(cpu), false);
    snprintf(cpu->device.description, sizeof cpu->device.description, "cpu (%s, %d threads)", chosen->name,
             pool_threads(cpu->machine.pool));
    if (cpu->machine.scratch) return &cpu->device;
    cpu_close(&cpu->device);
    return NULL;
}

bool cpu_multiply_in_bf16(Device *device) {
    Machine *machine = &((Cpu *)device)->machine;
    if (!machine->kernels->gemm_in_bf16) return false;
    machine->gemm = machine->kernels->gemm_in_bf16;
    machine->gemm_block_n = GEMM_BF16_BLOCK_N;
    device->rounds_products = true;
    return true;
}
