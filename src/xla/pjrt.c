#include "xla/pjrt.h"

#include <assert.h>
#include <dlfcn.h>

enum { MAX_MESSAGE_BYTES = 1500, MAX_ARGUMENT_BYTES = 256 };

static bool take_error(const PJRT_Api *api, PJRT_Error *error, const char *function) {
    PJRT_WITH_SPARE(PJRT_Error_Message_Args) text = {.value = {PJRT_Error_Message_Args_STRUCT_SIZE, .error = error}};
    api->PJRT_Error_Message(&text.value);
    PJRT_WITH_SPARE(PJRT_Error_GetCode_Args) code = {.value = {PJRT_Error_GetCode_Args_STRUCT_SIZE, .error = error}};
    api->PJRT_Error_GetCode(&code.value);
    // The first paragraph says what went wrong. Pages of tables may follow it.
    Slice message = {text.value.message, text.value.message_size};
    const char *end = memmem(message.data, message.size, "\n\n", 2);
    size_t size = end ? (size_t)(end - message.data) : message.size;
    error_set(code.value.code == PJRT_Error_Code_RESOURCE_EXHAUSTED ? ERROR_MEMORY : ERROR_FAILURE, "XLA (%s): %.*s",
              function, (int)MIN(size, MAX_MESSAGE_BYTES), message.data);
    PJRT_WITH_SPARE(PJRT_Error_Destroy_Args) destroy = {.value = {PJRT_Error_Destroy_Args_STRUCT_SIZE, .error = error}};
    api->PJRT_Error_Destroy(&destroy.value);
    return false;
}

bool pjrt_call(const PJRT_Api *api, size_t offset, const char *function, void *arguments, size_t size) {
    PJRT_Error *(*entry)(void *) = NULL;
    if (offset + sizeof entry <= api->struct_size) memcpy(&entry, (const char *)api + offset, sizeof entry);
    if (!entry)
        return fail("the XLA plugin has PJRT API %d.%d, which lacks %s; this program was built for %d.%d",
                    api->pjrt_api_version.major_version, api->pjrt_api_version.minor_version, function, PJRT_API_MAJOR,
                    PJRT_API_MINOR);
    _Alignas(max_align_t) char padded[MAX_ARGUMENT_BYTES + PJRT_SPARE_BYTES] = {0};
    assert(size <= MAX_ARGUMENT_BYTES);
    memcpy(padded, arguments, size);
    PJRT_Error *error = entry(padded);
    memcpy(arguments, padded, size);
    return !error || take_error(api, error, function);
}

bool pjrt_await(const PJRT_Api *api, PJRT_Event *event) {
    if (!event) return true;
    bool ok = PJRT_DO(api, Event_Await, .event = event);
    return PJRT_DO(api, Event_Destroy, .event = event) && ok;
}

const PJRT_Api *pjrt_load(const char *path) {
    setenv("TF_CPP_MIN_LOG_LEVEL", "3", 0); // plugins chatter on standard error; their errors reach us as values
    void *known = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
    void *library = known ? known : dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) return fail_null("cannot load the XLA plugin: %s", dlerror());
    const PJRT_Api *(*get_api)(void);
    void *symbol = dlsym(library, "GetPjrtApi");
    memcpy(&get_api, &symbol, sizeof symbol);
    const PJRT_Api *api = symbol ? get_api() : NULL;
    if (!api) return fail_null("%s is not a PJRT plugin: it has no GetPjrtApi", path);
    if (api->pjrt_api_version.major_version != PJRT_API_MAJOR)
        return fail_null("%s has PJRT API %d.%d, and this program was built for %d.%d", path,
                         api->pjrt_api_version.major_version, api->pjrt_api_version.minor_version, PJRT_API_MAJOR,
                         PJRT_API_MINOR);
    return known || PJRT_DO(api, Plugin_Initialize, .extension_start = NULL) ? api : NULL;
}

PJRT_NamedValue pjrt_option(const char *name, PJRT_NamedValue value) {
    value.struct_size = PJRT_NamedValue_STRUCT_SIZE;
    value.name = name;
    value.name_size = strlen(name);
    value.value_size = value.type == PJRT_NamedValue_kString ? strlen(value.string_value) : MAX(1, value.value_size);
    return value;
}
