// Compiled programs on disk. An entry is the fingerprint of its bytes, then the bytes; anything wrong with it is a
// miss.
#include "base/hash.h"
#include "os/file.h"
#include "os/progress.h"
#include "xla/client.h"

enum { CHECK_SIZE = sizeof(Fingerprint) - 1 };

static char *entry_path(const Xla *xla, const Source *source) {
    AUTO_FREE char *key =
        format_string("%s %s %s", fingerprint_of(text_slice(&source->code)).hex,
                      fingerprint_of(text_slice(&source->options)).hex, text_slice(&xla->identity).data);
    AUTO_FREE char *name = format_string("xla_cache/%s", fingerprint_of(slice_of(key)).hex);
    return base_dir_path(name);
}

static PJRT_LoadedExecutable *load(const Xla *xla, const char *path) {
    AUTO(file_unmap) Slice entry = {0};
    if (!is_file(path) || !file_map(path, &entry) || entry.size <= CHECK_SIZE) return NULL;
    Slice bytes = {entry.data + CHECK_SIZE, entry.size - CHECK_SIZE};
    if (memcmp(fingerprint_of(bytes).hex, entry.data, CHECK_SIZE) != 0) return NULL;
    PJRT_ARGUMENTS(read, Executable_DeserializeAndLoad, .client = xla->client, .serialized_executable = bytes.data,
                   .serialized_executable_size = bytes.size);
    return PJRT_CALL(xla->api, Executable_DeserializeAndLoad, &read) ? read.loaded_executable : NULL;
}

static bool write_entry(const char *path, Slice bytes) {
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    new_file_write(&file, fingerprint_of(bytes).hex, CHECK_SIZE);
    new_file_write(&file, bytes.data, bytes.size);
    return new_file_commit(&file);
}

static bool store(const Xla *xla, const char *path, PJRT_LoadedExecutable *loaded) {
    PJRT_ARGUMENTS(get, LoadedExecutable_GetExecutable, .loaded_executable = loaded);
    if (!PJRT_CALL(xla->api, LoadedExecutable_GetExecutable, &get)) return false;
    PJRT_ARGUMENTS(blob, Executable_Serialize, .executable = get.executable);
    bool ok = PJRT_CALL(xla->api, Executable_Serialize, &blob) &&
              write_entry(path, (Slice){blob.serialized_bytes, blob.serialized_bytes_size});
    if (blob.serialized_executable) blob.serialized_executable_deleter(blob.serialized_executable);
    return PJRT_DO(xla->api, Executable_Destroy, .executable = get.executable) && ok;
}

PJRT_LoadedExecutable *load_or_compile(Xla *xla, const Source *source) {
    AUTO_FREE char *path = entry_path(xla, source);
    PJRT_LoadedExecutable *cached = load(xla, path);
    xla->device.stats.cache_hits += cached != NULL;
    if (cached) return cached;
    PJRT_ARGUMENTS(compile, Client_Compile, .client = xla->client, .program = &source->program.value,
                   .compile_options = source->options.items, .compile_options_size = source->options.count);
    if (!PJRT_CALL(xla->api, Client_Compile, &compile)) return NULL;
    if (!store(xla, path, compile.executable) && !xla->device.stats.compilations)
        note("Compiled programs will not be kept: %s", error_message());
    xla->device.stats.compilations++;
    return compile.executable;
}
