// Traces for XProf, through PJRT's profiler extension. pjrt_c_api.h does not declare it, so its layout is spelled out
// here.
#include <time.h>

#include "os/file.h"
#include "os/progress.h"
#include "xla/client.h"

typedef struct {
    size_t struct_size;
    void *reserved, *error;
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

// Start, stop and destroy take only the first two members.
typedef struct {
    size_t struct_size;
    void *profiler;
    const char *data;
    size_t size;
    char spare[PJRT_SPARE_BYTES];
} Arguments;

typedef struct {
    size_t struct_size;
    void *reserved;
    void (*error_destroy)(ErrorArguments *), (*error_message)(ErrorArguments *), (*error_code)(void);
    void *(*create)(CreateArguments *);
    void *(*destroy)(Arguments *), *(*start)(Arguments *), *(*stop)(Arguments *), *(*collect)(Arguments *);
} ProfilerApi;

typedef struct {
    PJRT_Extension_Base base;
    const ProfilerApi *api;
} Extension;

static const ProfilerApi *profiler_api(const Xla *xla) {
    for (const PJRT_Extension_Base *at = xla->api->extension_start; at; at = at->next)
        if (at->type == PJRT_Extension_Type_Profiler) return ((const Extension *)at)->api;
    return NULL;
}

static bool succeeded(const ProfilerApi *api, void *error) {
    if (!error) return true;
    ErrorArguments arguments = {.struct_size = offsetof(ErrorArguments, spare), .error = error};
    api->error_message(&arguments);
    fail("XLA's profiler: %.*s", (int)arguments.message_size, arguments.message);
    arguments.struct_size = offsetof(ErrorArguments, message);
    api->error_destroy(&arguments);
    return false;
}

static bool control(const Xla *xla, void *(*function)(Arguments *)) {
    return succeeded(profiler_api(xla),
                     function(&(Arguments){.struct_size = offsetof(Arguments, data), .profiler = xla->profiler}));
}

bool start_profile(Device *device) {
    // A ProfileOptions message: host tracer level 2, device tracer level 1, version 1, and the programs' HLO.
    static const char options[] = "\x10\x02\x18\x01\x28\x01\x38\x01";
    Xla *xla = (Xla *)device;
    const ProfilerApi *api = profiler_api(xla);
    if (!api) return fail("the %s plugin has no profiler", device->name);
    CreateArguments create = {offsetof(CreateArguments, spare), options, sizeof options - 1, .profiler = NULL};
    if (!succeeded(api, api->create(&create))) return false;
    xla->profiler = create.profiler;
    return control(xla, api->start);
}

bool finish_profile(Device *device, const char *folder) {
    Xla *xla = (Xla *)device;
    const ProfilerApi *api = profiler_api(xla);
    char run[32];
    strftime(run, sizeof run, "%Y_%m_%d_%H_%M_%S", localtime(&(time_t){time(NULL)}));
    AUTO_FREE char *path = format_string("%s/plugins/profile/%s/host%d.xplane.pb", folder, run, device->host);
    // One call with no buffer gives the data, and a byte after it.
    Arguments trace = {.struct_size = offsetof(Arguments, spare), .profiler = xla->profiler};
    bool ok = control(xla, api->stop) && succeeded(api, api->collect(&trace)) &&
              write_file(path, (Slice){trace.data, trace.size ? trace.size - 1 : 0});
    if (ok) note("Wrote a trace for XProf: %s", path);
    return control(xla, api->destroy) && ok;
}
