// Writes tensors as the zip archive that torch.load reads.
#include <errno.h>
#include <zip.h>

#include "formats/pickle_writer.h"
#include "formats/torch.h"
#include "os/file.h"

static void pickle_tensor(Text *out, Type type, size_t key) {
    static const char *const storages[] = {
        [F32] = "FloatStorage", [BF16] = "BFloat16Storage", [I32] = "IntStorage", [BOOL] = "BoolStorage"};
    AUTO_FREE char *key_text = format_string("%zu", key);
    int64_t strides[MAX_RANK];
    for (int axis = 0; axis < type.rank; axis++) strides[axis] = type_span(type, axis + 1, type.rank);
    pickle_global(out, "torch._utils", "_rebuild_tensor_v2");
    pickle_opcode(out, PICKLE_OPEN);
    pickle_opcode(out, PICKLE_OPEN);
    pickle_string(out, "storage");
    pickle_global(out, "torch", storages[type.dtype]);
    pickle_string(out, key_text);
    pickle_string(out, "cpu");
    pickle_integer(out, type_count(type));
    pickle_opcode(out, PICKLE_AS_TUPLE);
    pickle_opcode(out, PICKLE_AS_PERSISTENT);
    pickle_integer(out, 0); // the offset
    pickle_integers(out, type.dims, type.rank);
    pickle_integers(out, strides, type.rank);
    pickle_opcode(out, PICKLE_FALSE);                 // requires_grad
    pickle_global(out, "collections", "OrderedDict"); // of hooks
    pickle_opcode(out, PICKLE_NO_ARGUMENTS);
    pickle_opcode(out, PICKLE_APPLY);
    pickle_opcode(out, PICKLE_AS_TUPLE);
    pickle_opcode(out, PICKLE_APPLY);
}

static void pickle_tensors(Text *out, const TensorEntry *entries, size_t count) {
    pickle_begin(out, 2);
    if (entries->name) {
        pickle_opcode(out, PICKLE_NEW_DICT);
        pickle_opcode(out, PICKLE_OPEN);
    }
    for (size_t i = 0; i < count; i++) {
        if (entries[i].name) pickle_string(out, entries[i].name);
        pickle_tensor(out, entries[i].type, i);
    }
    if (entries->name) pickle_opcode(out, PICKLE_INTO_DICT);
    pickle_end(out);
}

static bool add_entry(zip_t *zip, const char *name, Slice bytes) {
    zip_source_t *source = zip_source_buffer(zip, bytes.data, bytes.size, 0);
    zip_int64_t index = source ? zip_file_add(zip, name, source, 0) : -1;
    if (index < 0) zip_source_free(source);
    return index >= 0 && !zip_set_file_compression(zip, (zip_uint64_t)index, ZIP_CM_STORE, 0);
}

// libzip writes under a temporary name, and uses ZIP64 where sizes need it.
bool torch_save(const char *path, const TensorEntry *entries, size_t count) {
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    zip_t *zip = zip_open(file.temporary, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    if (!zip) return cannot("write", path);
    AUTO(text_free) Text pickled = {0};
    pickle_tensors(&pickled, entries, count);
    bool ok = add_entry(zip, "archive/data.pkl", text_slice(&pickled)) &&
              add_entry(zip, "archive/byteorder", slice_of("little"));
    for (size_t i = 0; i < count && ok; i++) {
        AUTO_FREE char *name = format_string("archive/data/%zu", i);
        ok = add_entry(zip, name, (Slice){entries[i].data, type_bytes(entries[i].type)});
    }
    if (ok && add_entry(zip, "archive/version", slice_of("3\n")) && !zip_close(zip)) {
        file.stream = freopen(file.temporary, "abe", file.stream); // libzip has put another file in its place
        return file.stream ? new_file_commit(&file) : cannot("write", path);
    }
    errno = zip_error_system_type(zip_get_error(zip)) == ZIP_ET_SYS ? zip_error_code_system(zip_get_error(zip)) : 0;
    if (errno)
        cannot("write", path);
    else
        fail("cannot write %s: %s", path, zip_strerror(zip));
    zip_discard(zip);
    return false;
}
