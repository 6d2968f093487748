// The interface of a back end: variables that live on a device, and graphs compiled for it.
// One thread at a time may use a device.
#pragma once

#include "graph/graph.h"

typedef struct Device Device;

struct Variable {
    Device *device;
    Type type;
    void *storage; // the back end's; NULL, which reads as zeros, until first needed
};

typedef struct {
    Device *device;
    Graph *graph;
    void *compiled; // the back end's
} Program;

typedef struct {
    bool (*write)(Variable *variable, const void *data); // NULL data writes zeros
    bool (*read)(const Variable *variable, void *data);
    void (*release)(Variable *variable);
    bool (*compile)(Program *program);
    bool (*run)(Program *program, const void *const *feeds, void *const *fetches);
    void (*discard)(Program *program);
    void (*close)(Device *device);
} Backend;

typedef struct {
    int64_t compilations, cache_hits, bytes_to_device, bytes_to_host;
} DeviceStats;

struct Device {
    const Backend *backend;
    const char *name;      // as --device spells it
    char description[128]; // for people
    DType dtype;           // for activations
    bool compiles_quickly; // so that a program for each exact shape is worth having
    DeviceStats stats;
};

void device_close(Device *device); // after its variables and programs are freed

Variable *variable_new(Device *device, Type type);
void variable_free(Variable *variable);
bool variable_write(Variable *variable, const void *data);
bool variable_read(Variable *variable, void *data);

// Takes over the graph, even on failure. The graph's variables must outlive the program.
Program *program_compile(Device *device, Graph *graph);
void program_free(Program *program);
// Feeds may be reused as soon as this returns. A program with no fetches may still be running then.
bool program_run(Program *program, const void *const *feeds, void *const *fetches);
#define FEEDS(...) ((const void *const[]){__VA_ARGS__})
#define FETCHES(...) ((void *const[]){__VA_ARGS__})
