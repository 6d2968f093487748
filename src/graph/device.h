// The interface of a back end: variables that live on a device, and graphs compiled for it.
//
// A Device may stand for several chips on several hosts. Each chip runs its own replica of every program, and every
// host must make the same calls in the same order. One thread at a time may use a device.
#pragma once

#include "graph/estimate.h"
#include "graph/layers.h"

typedef struct {
    Device *device;
    Graph *graph;
    void *compiled;                      // the back end's
    int64_t temporary_bytes, code_bytes; // on each replica
    Estimate *estimate;                  // only from a device that is planned for, not present
} Program;

typedef struct {
    bool (*write)(Variable *variable, const void *data); // NULL data writes zeros
    bool (*read)(const Variable *variable, void *data);  // one replica's
    void (*release)(Variable *variable);
    bool (*compile)(Program *program);
    bool (*start)(Program *program, const void *const *feeds, void *const *fetches);
    bool (*finish)(Program *program); // NULL if `start` does everything
    void (*discard)(Program *program);
    void (*close)(Device *device);
    // These may be NULL.
    bool (*clear)(Variable *const *variables, size_t count); // has an accelerator make their zeros itself
    Value (*fused_attention)(Device *device, const RotaryAttention *attention); // NULL for a shape with no kernel
    bool (*start_profile)(Device *device);
    bool (*finish_profile)(Device *device, const char *folder);
} Backend;

typedef struct {
    int64_t compilations, cache_hits, bytes_to_device, bytes_to_host;
} DeviceStats;

// The worst errors of a chip's f32 functions, in units in the last place. All 0 if each is within a few.
typedef struct {
    double tanh, log, exp;
} MathErrors;

struct Device {
    const Backend *backend;
    const char *name;      // as --device spells it
    char description[128]; // for people
    int replicas, hosts, host;
    DType dtype;                    // for activations
    bool is_accelerator;            // so that large batches pay
    bool is_gpu;                    // whose compiler fuses ops differently from a TPU's
    bool compiles_quickly;          // so that a program for each exact shape is worth having
    bool prefers_few_ops;           // with few rows: one product for three, and dense attention in place of a loop
    bool fuses_attention;           // in bf16, with a kernel that it checks first
    bool shares_memory;             // with the host, so that a variable may be borrowed
    bool multiplies_packed;         // with a kernel of its own
    bool halves_symmetric_products; // computing one triangle
    bool rounds_products;           // their operands to bf16, though activations are f32
    int64_t memory_bytes;           // of each replica; 0 if unknown
    int64_t variable_bytes;         // on each replica, once all variables are in use
    MathErrors math_errors;
    DeviceStats stats;
};

// The precision that it computes in, as --dtype names it.
static inline DType device_precision(const Device *device) { return device->rounds_products ? BF16 : device->dtype; }

void device_close(Device *device); // after its variables and programs are freed
// A stand-in for `device` that holds nothing. Variables made on it only add to its `variable_bytes`.
Device device_for_counting(const Device *device);
// A device that computes in the host's memory shares it with the rest of the process. This holds it to its part of
// `available_bytes`. An accelerator has its own memory, and is left alone.
void device_share_host_memory(Device *device, int64_t available_bytes);
bool device_is_asynchronous(const Device *device); // program_start returns while the program still runs

// By the device's own kernel if it has one, or else from plain ops.
Value device_attention(Device *device, const RotaryAttention *attention);
// By the device's own kernel; NULL if it has none for these shapes.
Value device_fused_attention(Device *device, const RotaryAttention *attention);

// A trace of what the device does between the two calls, for XProf. It is an error if the device has no profiler.
bool device_start_profile(Device *device);
bool device_finish_profile(Device *device, const char *folder);

Variable *variable_new(Device *device, Type type);
Variable *variable_new_sharded(Device *device, Type whole); // axis 0 must divide among the replicas
// Read where it lies, and never assigned. `data` must outlive it.
Variable *variable_borrow(Device *device, Type type, const void *data);
void variable_free(Variable *variable);
Type variable_whole_type(const Variable *variable); // what the next two move
bool variable_write(Variable *variable, const void *data);
bool variable_read(Variable *variable, void *data);
// Lays matrices end to end in one variable. They differ only in their number of rows, and have no storage yet. From now
// on each is written once, and programs read only the whole. That goes when the last part is freed.
void variables_join(Variable *const *parts, int count);

Graph *graph_new_for(const Device *device, const char *name); // as graph_new, in the forms that suit the device

// Takes over the graph, even on failure. The graph's variables must outlive the program.
Program *program_compile(Device *device, Graph *graph);
void program_free(Program *program);
// Feeds may be reused as soon as it has started. Fetches are filled once it is finished, and other programs may be
// started before that. A program with no fetches needs no finishing. A NULL fetch stays on the device.
bool program_start(Program *program, const void *const *feeds, void *const *fetches);
bool program_finish(Program *program);
bool program_run(Program *program, const void *const *feeds, void *const *fetches); // both
#define FEEDS(...) ((const void *const[]){__VA_ARGS__})
#define FETCHES(...) ((void *const[]){__VA_ARGS__})
