// Drives PJRT's profiler extension. pjrt_c_api.h does not declare it, so the layouts of its structs are spelled out
// here. Each struct of arguments ends in spare bytes, for the reason that pjrt.h gives.
#include "xla/profiler.h"

#include <time.h>

#include "os/file.h"
#include "os/progress.h"
#include "xla/client.h"

// Destroying an error takes only the members before `message`.
typedef struct {
    size_t struct_size;
    void *reserved;
    void *error;
    const char *message;
    size_t message_size;
    char spare[PJRT_SPARE_BYTES];
} ErrorArguments;

typedef struct {
    size_t struct_size;
    const char *options;
    size_t options_size;
    void *profiler;
    char spare[PJRT_SPARE_BYTES];
} CreateArguments;

// Start, stop and destroy take only the members before `data`.
typedef struct {
    size_t struct_size;
    void *profiler;
    const char *data;
    size_t size;
    char spare[PJRT_SPARE_BYTES];
} ProfilerArguments;

typedef void *(*ProfilerFunction)(ProfilerArguments *); // returns an error, or NULL

typedef struct {
    size_t struct_size;
    void *reserved;
    void (*error_destroy)(ErrorArguments *);
    void (*error_message)(ErrorArguments *);
    void (*error_code)(void); // never called
    void *(*create)(CreateArguments *);
    ProfilerFunction destroy, start, stop, collect;
} ProfilerApi;

typedef struct {
    PJRT_Extension_Base base;
    const ProfilerApi *api;
} ProfilerExtension;

// NULL if the plugin has no profiler.
static const ProfilerApi *profiler_api(const Xla *xla) {
    for (const PJRT_Extension_Base *extension = xla->api->extension_start; extension; extension = extension->next)
        if (extension->type == PJRT_Extension_Type_Profiler) return ((const ProfilerExtension *)extension)->api;
    return NULL;
}

// Takes what a profiler function returned. An error becomes the current one, and is destroyed.
static bool succeeded(const ProfilerApi *api, void *error) {
    if (!error) return true;
    ErrorArguments arguments = {.struct_size = offsetof(ErrorArguments, spare), .error = error};
    api->error_message(&arguments);
    fail("XLA's profiler: %.*s", (int)arguments.message_size, arguments.message);
    arguments.struct_size = offsetof(ErrorArguments, message);
    api->error_destroy(&arguments);
    return false;
}

// For start, stop and destroy.
static bool call_profiler(const Xla *xla, ProfilerFunction function) {
    ProfilerArguments arguments = {.struct_size = offsetof(ProfilerArguments, data), .profiler = xla->profiler};
    return succeeded(profiler_api(xla), function(&arguments));
}

bool xla_start_profile(Device *device) {
    // A ProfileOptions protocol buffer: each field is a tag and a number.
    static const char options[] = "\x10\x02"  // host tracer level 2
                                  "\x18\x01"  // device tracer level 1
                                  "\x28\x01"  // version 1
                                  "\x38\x01"; // include the compiled programs
    Xla *xla = (Xla *)device;
    const ProfilerApi *api = profiler_api(xla);
    if (!api) return fail("the %s plugin has no profiler", device->name);
    CreateArguments create = {
        .struct_size = offsetof(CreateArguments, spare), .options = options, .options_size = sizeof options - 1};
    if (!succeeded(api, api->create(&create))) return false;
    xla->profiler = create.profiler;
    return call_profiler(xla, api->start);
}

// Where XProf looks for this host's trace.
static char *trace_path(const char *folder, int host) {
    time_t now = time(NULL);
    char run_name[32];
    strftime(run_name, sizeof run_name, "%Y_%m_%d_%H_%M_%S", localtime(&now));
    return format_string("%s/plugins/profile/%s/host%d.xplane.pb", folder, run_name, host);
}

static bool stop_and_write_trace(const Xla *xla, const ProfilerApi *api, const char *folder) {
    AUTO_FREE char *path = trace_path(folder, xla->device.host);
    if (!call_profiler(xla, api->stop)) return false;
    // Given no buffer, `collect` points to its own. The size that it gives counts one byte beyond the trace.
    ProfilerArguments trace = {.struct_size = offsetof(ProfilerArguments, spare), .profiler = xla->profiler};
    if (!succeeded(api, api->collect(&trace))) return false;
    if (!write_file(path, (Slice){trace.data, trace.size ? trace.size - 1 : 0})) return false;
    note("Wrote a trace for XProf: %s", path);
    return true;
}

bool xla_finish_profile(Device *device, const char *folder) {
    const Xla *xla = (Xla *)device;
    const ProfilerApi *api = profiler_api(xla);
    bool written = stop_and_write_trace(xla, api, folder);
    bool destroyed = call_profiler(xla, api->destroy);
    return written && destroyed;
}
