// The one gate that calls to a plugin pass through. It copes with older and newer plugins, and turns their errors into
// ours.
#include "xla/pjrt.h"

#include <assert.h>
#include <dlfcn.h>

enum { MAX_MESSAGE_BYTES = 1500, MAX_ARGUMENT_BYTES = 256 };

// Makes the plugin's error the current one, and destroys it.
static void take_error(const PJRT_Api *api, PJRT_Error *error, const char *function) {
    PJRT_WITH_SPARE(PJRT_Error_Message_Args) text = {.value = {PJRT_Error_Message_Args_STRUCT_SIZE, .error = error}};
    api->PJRT_Error_Message(&text.value);
    PJRT_WITH_SPARE(PJRT_Error_GetCode_Args) code = {.value = {PJRT_Error_GetCode_Args_STRUCT_SIZE, .error = error}};
    api->PJRT_Error_GetCode(&code.value);

    // The first paragraph says what went wrong. Pages of tables may follow it.
    Slice message = {text.value.message, text.value.message_size};
    const char *paragraph_end = memmem(message.data, message.size, "\n\n", 2);
    if (paragraph_end) message.size = (size_t)(paragraph_end - message.data);
    ErrorKind kind = code.value.code == PJRT_Error_Code_RESOURCE_EXHAUSTED ? ERROR_MEMORY : ERROR_FAILURE;
    error_set(kind, "XLA (%s): %.*s", function, (int)MIN(message.size, MAX_MESSAGE_BYTES), message.data);

    PJRT_WITH_SPARE(PJRT_Error_Destroy_Args) destroy = {.value = {PJRT_Error_Destroy_Args_STRUCT_SIZE, .error = error}};
    api->PJRT_Error_Destroy(&destroy.value);
}

bool pjrt_call(const PJRT_Api *api, size_t offset, const char *function, void *arguments, size_t size) {
    PJRT_Error *(*entry)(void *) = NULL;
    bool is_in_table = offset + sizeof entry <= api->struct_size; // an older plugin's table is shorter
    if (is_in_table) memcpy(&entry, (const char *)api + offset, sizeof entry);
    if (!entry)
        return fail("the XLA plugin has PJRT API %d.%d, which lacks %s; this program was built for %d.%d",
                    api->pjrt_api_version.major_version, api->pjrt_api_version.minor_version, function, PJRT_API_MAJOR,
                    PJRT_API_MINOR);

    _Alignas(max_align_t) char padded[MAX_ARGUMENT_BYTES + PJRT_SPARE_BYTES] = {0};
    assert(size <= MAX_ARGUMENT_BYTES);
    memcpy(padded, arguments, size);
    PJRT_Error *error = entry(padded);
    memcpy(arguments, padded, size);
    if (!error) return true;
    take_error(api, error, function);
    return false;
}

bool pjrt_await(const PJRT_Api *api, PJRT_Event *event) {
    if (!event) return true;
    bool succeeded = PJRT_DO(api, Event_Await, .event = event);
    bool destroyed = PJRT_DO(api, Event_Destroy, .event = event);
    return succeeded && destroyed;
}

// NULL if the library is no plugin.
static const PJRT_Api *api_of(void *library) {
    void *symbol = dlsym(library, "GetPjrtApi");
    if (!symbol) return NULL;
    const PJRT_Api *(*get_api)(void);
    memcpy(&get_api, &symbol, sizeof symbol); // ISO C has no cast from a pointer to data to a pointer to a function
    return get_api();
}

const PJRT_Api *pjrt_load(const char *path) {
    setenv("TF_CPP_MIN_LOG_LEVEL", "3", 0); // plugins chatter on standard error; their errors reach us as values
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
    bool is_first_load = !library;
    if (is_first_load) library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return fail_null("cannot load the XLA plugin: %s", dlerror());

    const PJRT_Api *api = api_of(library);
    if (!api) return fail_null("%s is not a PJRT plugin: it has no GetPjrtApi", path);
    if (api->pjrt_api_version.major_version != PJRT_API_MAJOR)
        return fail_null("%s has PJRT API %d.%d, and this program was built for %d.%d", path,
                         api->pjrt_api_version.major_version, api->pjrt_api_version.minor_version, PJRT_API_MAJOR,
                         PJRT_API_MINOR);
    if (is_first_load && !PJRT_DO(api, Plugin_Initialize, .extension_start = NULL)) return NULL;
    return api;
}

// `size` counts a string's bytes or a list's items, and is 1 for a single value.
static PJRT_NamedValue named(const char *name, size_t size, PJRT_NamedValue value) {
    value.struct_size = PJRT_NamedValue_STRUCT_SIZE;
    value.name = name;
    value.name_size = strlen(name);
    value.value_size = size;
    return value;
}

PJRT_NamedValue pjrt_bool_option(const char *name, bool value) {
    return named(name, 1, (PJRT_NamedValue){.type = PJRT_NamedValue_kBool, .bool_value = value});
}

PJRT_NamedValue pjrt_int_option(const char *name, int64_t value) {
    return named(name, 1, (PJRT_NamedValue){.type = PJRT_NamedValue_kInt64, .int64_value = value});
}

PJRT_NamedValue pjrt_float_option(const char *name, float value) {
    return named(name, 1, (PJRT_NamedValue){.type = PJRT_NamedValue_kFloat, .float_value = value});
}

PJRT_NamedValue pjrt_text_option(const char *name, const char *value) {
    return named(name, strlen(value), (PJRT_NamedValue){.type = PJRT_NamedValue_kString, .string_value = value});
}

PJRT_NamedValue pjrt_ints_option(const char *name, const int64_t *values, size_t count) {
    return named(name, count, (PJRT_NamedValue){.type = PJRT_NamedValue_kInt64List, .int64_array_value = values});
}
