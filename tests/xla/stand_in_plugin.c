// A PJRT plugin for tests, which passes most calls on to XLA's CPU plugin. $STAND_IN says what it pretends to be:
//   same, newer, older   a version of the API. A newer one writes past the end of the structs that it is given
//   busy      a TPU that another process holds
//   late      a TPU whose pod takes a while to gather
//   failing   one that stops working: the call that $STAND_IN_FAILS names fails once it has worked that many times, as
//             in "Execute 9"
//   pod       two hosts with two devices each. A "host" is a client, on a thread of its own; host 0 has devices 0
//   and 2.
//             Their launches meet here, and run as one on the real plugin's four devices
//   chip      an accelerator: see stand_in_chip.c
#include <dlfcn.h>
#include <pjrt_c_api.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stand_in_chip.h"

enum { HOSTS = 2, DEVICES = 4 };

static PJRT_Api real, api;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t meeting;
static PJRT_Client *client;
static PJRT_Device *const *devices;
static int clients;
static _Thread_local int host;
static _Thread_local PJRT_Device *own[DEVICES / HOSTS];
static PJRT_LoadedExecutable_Execute_Args *launches[HOSTS];
static char our_error;
static const char *our_message;

static PJRT_Error *create_client(PJRT_Client_Create_Args *arguments) {
    PJRT_NamedValue count = {PJRT_NamedValue_STRUCT_SIZE, NULL, "cpu_device_count", 16, PJRT_NamedValue_kInt64,
                             {.int64_value = DEVICES},    1};
    PJRT_Client_Create_Args create = {
        .struct_size = PJRT_Client_Create_Args_STRUCT_SIZE, .create_options = &count, .num_options = 1};
    pthread_mutex_lock(&lock);
    host = clients++ % HOSTS;
    if (!client && !real.PJRT_Client_Create(&create)) {
        PJRT_Client_Devices_Args all = {.struct_size = PJRT_Client_Devices_Args_STRUCT_SIZE,
                                        .client = client = create.client};
        real.PJRT_Client_Devices(&all);
        devices = all.devices;
    }
    pthread_mutex_unlock(&lock);
    pthread_barrier_wait(&meeting);
    arguments->client = client;
    return NULL;
}

static PJRT_Error *keep_client(PJRT_Client_Destroy_Args *arguments) {
    (void)arguments;
    return NULL;
}

static PJRT_Error *client_host(PJRT_Client_ProcessIndex_Args *arguments) {
    arguments->process_index = host;
    return NULL;
}

static PJRT_Error *device_host(PJRT_DeviceDescription_ProcessIndex_Args *arguments) {
    PJRT_DeviceDescription_Id_Args id = {PJRT_DeviceDescription_Id_Args_STRUCT_SIZE, NULL,
                                         arguments->device_description, 0};
    PJRT_Error *error = real.PJRT_DeviceDescription_Id(&id);
    arguments->process_index = id.id % HOSTS;
    return error;
}

// In reverse, to catch code that assumes an order.
static PJRT_Error *own_devices(PJRT_LoadedExecutable_AddressableDevices_Args *arguments) {
    own[0] = devices[host + HOSTS];
    own[1] = devices[host];
    arguments->addressable_devices = own;
    arguments->num_addressable_devices = DEVICES / HOSTS;
    return NULL;
}

static PJRT_Error *execute(PJRT_LoadedExecutable_Execute_Args *arguments) {
    launches[host] = arguments;
    pthread_barrier_wait(&meeting);
    if (host == 0) {
        PJRT_Buffer *const *inputs[DEVICES], **outputs[DEVICES];
        for (int device = 0; device < DEVICES; device++) {
            const PJRT_LoadedExecutable_Execute_Args *launch = launches[device % HOSTS];
            if (launch->num_args != arguments->num_args) abort(); // the hosts are out of step
            if (!launch->options->launch_id || launch->options->launch_id != arguments->options->launch_id) abort();
            inputs[device] = launch->argument_lists[device < HOSTS];
            outputs[device] = launch->output_lists[device < HOSTS];
        }
        PJRT_LoadedExecutable_Execute_Args all = *arguments;
        all.argument_lists = inputs;
        all.output_lists = outputs;
        all.num_devices = DEVICES;
        if (real.PJRT_LoadedExecutable_Execute(&all)) abort();
    }
    pthread_barrier_wait(&meeting);
    return NULL;
}

static PJRT_Error *refuse_client(PJRT_Client_Create_Args *arguments) {
    (void)arguments;
    return (PJRT_Error *)&our_error;
}

static void error_message(PJRT_Error_Message_Args *arguments) {
    arguments->message = our_message;
    arguments->message_size = strlen(our_message);
    if (arguments->error != (PJRT_Error *)&our_error) real.PJRT_Error_Message(arguments);
}

static PJRT_Error *error_code(PJRT_Error_GetCode_Args *arguments) {
    arguments->code = PJRT_Error_Code_ABORTED;
    return arguments->error == (PJRT_Error *)&our_error ? NULL : real.PJRT_Error_GetCode(arguments);
}

static void destroy_error(PJRT_Error_Destroy_Args *arguments) {
    if (arguments->error != (PJRT_Error *)&our_error) real.PJRT_Error_Destroy(arguments);
}

static void have_error(const char *message) {
    our_message = message;
    api.PJRT_Error_Message = error_message;
    api.PJRT_Error_GetCode = error_code;
    api.PJRT_Error_Destroy = destroy_error;
}

static bool fails_now(const char *call) {
    static long calls;
    const char *plan = getenv("STAND_IN_FAILS");
    return plan && !strncmp(plan, call, strlen(call)) && calls++ >= strtol(plan + strlen(call), NULL, 10);
}

#define FAILING(owner, call)                                                                                           \
    static PJRT_Error *failing_##call(PJRT_##owner##_##call##_Args *arguments) {                                       \
        return fails_now(#call) ? (PJRT_Error *)&our_error : real.PJRT_##owner##_##call(arguments);                    \
    }
FAILING(Client, Compile)
FAILING(Client, BufferFromHostBuffer)
FAILING(LoadedExecutable, Execute)
FAILING(Buffer, ToHostBuffer)

static PJRT_Error *create_client_late(PJRT_Client_Create_Args *arguments) {
    sleep(12);
    return real.PJRT_Client_Create(arguments);
}

static void overrun(void *arguments, size_t size) {
    for (char *at = (char *)arguments + size; at < (char *)arguments + size + 128; at++) {
        if (*at) abort();
        *at = -1;
    }
}

static PJRT_Error *memory_stats_and_more(PJRT_Executable_GetCompiledMemoryStats_Args *arguments) {
    overrun(arguments, sizeof *arguments);
    return real.PJRT_Executable_GetCompiledMemoryStats(arguments);
}

static PJRT_Error *execute_with_more_options(PJRT_LoadedExecutable_Execute_Args *arguments) {
    overrun(arguments->options, sizeof *arguments->options);
    return real.PJRT_LoadedExecutable_Execute(arguments);
}

static void pretend(const char *role) {
    if (!strcmp(role, "newer")) {
        api.pjrt_api_version.minor_version += 100;
        api.PJRT_Plugin_Attributes = NULL;
        api.PJRT_Executable_GetCompiledMemoryStats = memory_stats_and_more;
        api.PJRT_LoadedExecutable_Execute = execute_with_more_options;
    } else if (!strcmp(role, "chip")) {
        pretend_to_be_a_chip(&api, &real);
    } else if (!strcmp(role, "late")) {
        api.PJRT_Client_Create = create_client_late;
    } else if (!strcmp(role, "older")) {
        api.pjrt_api_version.minor_version = 3;
        api.struct_size = offsetof(PJRT_Api, PJRT_Client_Compile);
    } else if (!strcmp(role, "busy")) {
        api.PJRT_Client_Create = refuse_client;
        have_error("the device is in use");
    } else if (!strcmp(role, "failing")) {
        api.PJRT_Client_Compile = failing_Compile;
        api.PJRT_Client_BufferFromHostBuffer = failing_BufferFromHostBuffer;
        api.PJRT_LoadedExecutable_Execute = failing_Execute;
        api.PJRT_Buffer_ToHostBuffer = failing_ToHostBuffer;
        have_error("the chip has halted");
    } else if (!strcmp(role, "pod")) {
        api.PJRT_Client_Create = create_client;
        api.PJRT_Client_Destroy = keep_client;
        api.PJRT_Client_ProcessIndex = client_host;
        api.PJRT_DeviceDescription_ProcessIndex = device_host;
        api.PJRT_LoadedExecutable_AddressableDevices = own_devices;
        api.PJRT_LoadedExecutable_Execute = execute;
    }
}

const PJRT_Api *GetPjrtApi(void);
const PJRT_Api *GetPjrtApi(void) {
    static const char *current = "";
    const char *role = getenv("STAND_IN"), *path = getenv("STAND_IN_FOR");
    if (!role || !path) return NULL;
    pthread_mutex_lock(&lock);
    if (!real.struct_size) {
        const PJRT_Api *(*get)(void);
        void *symbol = dlsym(dlopen(path, RTLD_NOW), "GetPjrtApi");
        memcpy(&get, &symbol, sizeof symbol);
        real = *get();
        pthread_barrier_init(&meeting, NULL, HOSTS);
    }
    if (strcmp(role, current) != 0) {
        api = real;
        pretend(current = role);
    }
    pthread_mutex_unlock(&lock);
    return &api;
}
