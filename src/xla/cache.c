// The cache of compiled programs. An entry is a file with a checksum and then a serialized executable. An entry that is
// damaged, or that the plugin refuses, is only a miss.
#include "xla/cache.h"

#include "base/hash.h"
#include "os/file.h"
#include "os/progress.h"

enum { CHECKSUM_SIZE = sizeof(Fingerprint) - 1 }; // a fingerprint's hex digits, without their NUL

// An entry is named by a hash of everything that the compiler's output depends on.
static char *entry_path(const Xla *xla, const Source *source) {
    Fingerprint code = fingerprint_of(text_slice(&source->code));
    Fingerprint options = fingerprint_of(text_slice(&source->options));
    AUTO_FREE char *key = format_string("%s %s %s", code.hex, options.hex, text_slice(&xla->identity).data);
    AUTO_FREE char *name = format_string("xla_cache/%s", fingerprint_of(slice_of(key)).hex);
    return base_dir_path(name);
}

// NULL for a miss.
static PJRT_LoadedExecutable *load_entry(const Xla *xla, const char *path) {
    if (!is_file(path)) return NULL;
    AUTO(file_unmap) Slice entry = {0};
    if (!file_map(path, &entry)) return NULL;
    if (entry.size <= CHECKSUM_SIZE) return NULL;
    Slice serialized = {entry.data + CHECKSUM_SIZE, entry.size - CHECKSUM_SIZE};
    if (memcmp(fingerprint_of(serialized).hex, entry.data, CHECKSUM_SIZE) != 0) return NULL;
    PJRT_ARGUMENTS(load, Executable_DeserializeAndLoad, .client = xla->client, .serialized_executable = serialized.data,
                   .serialized_executable_size = serialized.size);
    if (!PJRT_CALL(xla->api, Executable_DeserializeAndLoad, &load)) return NULL;
    return load.loaded_executable;
}

static bool write_entry(const char *path, Slice serialized) {
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    new_file_write(&file, fingerprint_of(serialized).hex, CHECKSUM_SIZE);
    new_file_write(&file, serialized.data, serialized.size);
    return new_file_commit(&file);
}

static bool store_entry(const Xla *xla, const char *path, PJRT_LoadedExecutable *loaded) {
    PJRT_ARGUMENTS(get, LoadedExecutable_GetExecutable, .loaded_executable = loaded);
    if (!PJRT_CALL(xla->api, LoadedExecutable_GetExecutable, &get)) return false;
    PJRT_ARGUMENTS(blob, Executable_Serialize, .executable = get.executable);
    bool stored = PJRT_CALL(xla->api, Executable_Serialize, &blob);
    if (stored) stored = write_entry(path, (Slice){blob.serialized_bytes, blob.serialized_bytes_size});
    if (blob.serialized_executable) blob.serialized_executable_deleter(blob.serialized_executable);
    bool destroyed = PJRT_DO(xla->api, Executable_Destroy, .executable = get.executable);
    return stored && destroyed;
}

PJRT_LoadedExecutable *load_or_compile(Xla *xla, const Source *source) {
    DeviceStats *stats = &xla->device.stats;
    AUTO_FREE char *path = entry_path(xla, source);
    PJRT_LoadedExecutable *cached = load_entry(xla, path);
    if (cached) {
        stats->cache_hits++;
        return cached;
    }
    PJRT_ARGUMENTS(compile, Client_Compile, .client = xla->client, .program = &source->program.value,
                   .compile_options = source->options.items, .compile_options_size = source->options.count);
    if (!PJRT_CALL(xla->api, Client_Compile, &compile)) return NULL;
    bool stored = store_entry(xla, path, compile.executable);
    if (!stored && stats->compilations == 0) note("Compiled programs will not be kept: %s", error_message());
    stats->compilations++;
    return compile.executable;
}
