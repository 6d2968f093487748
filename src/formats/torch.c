// Reads what torch.save writes: a zip archive with one pickle, and an entry for each tensor's storage.
#include "formats/torch.h"

#include <zip.h>
#include <zlib.h>

enum { MAX_NESTING = 4, MAX_TENSORS = 1 << 16, MAX_NAME_BYTES = 1024 };

static const char *const allowed_globals[] = {
    [STORED_F32] = "torch.FloatStorage", [STORED_BF16] = "torch.BFloat16Storage",
    [STORED_F16] = "torch.HalfStorage",  [STORED_F64] = "torch.DoubleStorage",
    [STORED_I32] = "torch.IntStorage",   [STORED_I64] = "torch.LongStorage",
    [STORED_U8] = "torch.ByteStorage",   [STORED_BOOL] = "torch.BoolStorage",
    "torch._utils._rebuild_tensor_v2",   "torch._utils._rebuild_parameter",
    "collections.OrderedDict",           NULL,
};

typedef struct {
    Slice contents;
    zip_uint64_t position, last_read;
    zip_error_t error;
    zip_t *zip;
    Slice *entries; // by index, once found
    char *folder;   // that holds every entry
    TensorSet *set;
    size_t visits, bytes_found;
} Archive;

// libzip reads the mapped file through this. It has no call for where an entry's bytes lie, but reading one shows it.
static zip_int64_t serve_zip(void *context, void *data, zip_uint64_t size, zip_source_cmd_t command) {
    Archive *archive = context;
    switch (command) {
    case ZIP_SOURCE_READ:
        size = MIN(size, archive->contents.size - archive->position);
        memcpy(data, archive->contents.data + archive->position, size);
        archive->last_read = archive->position;
        archive->position += size;
        return (zip_int64_t)size;
    case ZIP_SOURCE_SEEK: {
        zip_int64_t to =
            zip_source_seek_compute_offset(archive->position, archive->contents.size, data, size, &archive->error);
        if (to >= 0) archive->position = (zip_uint64_t)to;
        return to < 0 ? -1 : 0;
    }
    case ZIP_SOURCE_TELL: return (zip_int64_t)archive->position;
    case ZIP_SOURCE_STAT:
        *(zip_stat_t *)data = (zip_stat_t){.valid = ZIP_STAT_SIZE, .size = archive->contents.size};
        return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&archive->error, data, size);
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default: return 0;
    }
}

static bool find_entry(Archive *archive, const char *name, Slice *bytes) {
    AUTO_FREE char *path = format_string("%s/%s", archive->folder, name);
    zip_stat_t status;
    if (zip_stat(archive->zip, path, 0, &status)) return fail("the archive has no %s", path);
    *bytes = archive->entries[status.index];
    if (bytes->data) return true;
    if (status.comp_method != ZIP_CM_STORE) return fail("%s is compressed, which torch.save never does", path);
    zip_file_t *file = zip_fopen_index(archive->zip, status.index, 0);
    bool readable = file && (!status.size || zip_fread(file, &(char){0}, 1) == 1);
    if (file) zip_fclose(file);
    if (!readable || status.size > archive->contents.size - archive->last_read) return fail("%s is cut short", path);
    archive->bytes_found += status.size;
    if (archive->bytes_found > archive->contents.size) return fail("%s overlaps other entries", path);
    *bytes = archive->entries[status.index] = (Slice){archive->contents.data + archive->last_read, status.size};
    // PyTorch can be told to write zeros for checksums.
    bool ok = !status.crc || crc32_z(0, (const Bytef *)bytes->data, bytes->size) == status.crc;
    return ok || fail("%s is damaged: its checksum is wrong", path);
}

static bool read_layout(const Pickle *sizes, const Pickle *strides, StoredTensor *tensor, int64_t *last_element) {
    if (!pickle_is(sizes, PICKLE_SEQUENCE) || !pickle_is(strides, PICKLE_SEQUENCE) || sizes->count != strides->count)
        return false;
    for (size_t axis = 0; axis < sizes->count; axis++) {
        int64_t size = sizes->items[axis]->integer, stride = strides->items[axis]->integer, reach;
        if (!shape_extend(&tensor->shape, size) || stride < 0 || stride > INT64_C(1) << 40 ||
            __builtin_mul_overflow(MAX(size - 1, 0), stride, &reach) ||
            __builtin_add_overflow(*last_element, reach, last_element))
            return false;
        tensor->strides[axis] = stride;
    }
    return true;
}

// _rebuild_tensor_v2(storage, offset, sizes, strides, ...), with the storage as ("storage", type, key, device, count).
static bool add_tensor(Archive *archive, const char *name, const Pickle *call) {
    if (!strcmp(call->text.data, "torch._utils._rebuild_parameter")) call = pickle_item(call, 0);
    const Pickle *storage = pickle_item(call, 0), *offset = pickle_item(call, 1);
    const Pickle *type = pickle_item(storage, 1), *key = pickle_item(storage, 2);
    if (!pickle_is(storage, PICKLE_PERSISTENT) || !pickle_is(type, PICKLE_GLOBAL) || !pickle_is(key, PICKLE_STRING) ||
        key->text.size > MAX_NAME_BYTES || !pickle_is(offset, PICKLE_INTEGER) || offset->integer < 0)
        return fail("it is malformed");
    StoredTensor tensor = {.name = arena_duplicate(&archive->set->arena, name, strlen(name))};
    while (tensor.stored <= STORED_BOOL && strcmp(allowed_globals[tensor.stored], type->text.data) != 0)
        tensor.stored++;
    int64_t last_element = offset->integer;
    if (tensor.stored > STORED_BOOL || !read_layout(pickle_item(call, 2), pickle_item(call, 3), &tensor, &last_element))
        return fail("its type or shape is impossible, or past the limit of %d dimensions and 2^40 elements", MAX_RANK);
    AUTO_FREE char *entry = format_string("data/%s", key->text.data);
    Slice bytes;
    if (!find_entry(archive, entry, &bytes)) return false;
    if (type_count(tensor.shape)) {
        if ((uint64_t)last_element >= bytes.size / stored_size(tensor.stored))
            return fail("it reaches past its storage");
        tensor.data = bytes.data + offset->integer * stored_size(tensor.stored);
    }
    if (archive->set->mappings.count) tensor_drop_pages(&tensor); // which the checksum touched
    PUSH(&archive->set->tensors, tensor);
    return true;
}

static bool add_tensors(Archive *archive, const char *name, const Pickle *value, int depth) {
    if (depth > MAX_NESTING || archive->visits++ > MAX_TENSORS)
        return fail("it passes the limit of %d levels or of %d values", MAX_NESTING, MAX_TENSORS);
    if (value->kind == PICKLE_CALL) return add_tensor(archive, name, value) || fail_in("tensor %s", name);
    Arena *arena = &archive->set->arena;
    if (value->kind == PICKLE_INTEGER)
        PUSH(&archive->set->tensors,
             (StoredTensor){.name = arena_duplicate(arena, name, strlen(name)),
                            .stored = STORED_I64,
                            .data = arena_duplicate(arena, &value->integer, sizeof value->integer)});
    for (size_t i = 0; value->kind == PICKLE_DICT && i < value->count; i += 2) {
        const Pickle *key = value->items[i];
        if (strlen(name) + key->text.size > MAX_NAME_BYTES)
            return fail("a tensor's name is longer than the limit of %d bytes", MAX_NAME_BYTES);
        const char *dot = depth ? "." : "";
        AUTO_FREE char *inner = key->kind == PICKLE_STRING
                                    ? format_string("%s%s%s", name, dot, key->text.data)
                                    : format_string("%s%s%lld", name, dot, (long long)key->integer);
        if (!add_tensors(archive, inner, value->items[i + 1], depth + 1)) return false;
    }
    return true;
}

static bool read_archive(Archive *archive) {
    const char *first = zip_get_name(archive->zip, 0, 0);
    if (!first || !strchr(first, '/')) return fail("a zip archive, but not one that torch.save wrote");
    archive->folder = duplicate(first, strcspn(first, "/"));
    archive->entries = NEW(Slice, zip_get_num_entries(archive->zip, 0));
    Slice pickled, order;
    if (find_entry(archive, "byteorder", &order) && !slice_equal(order, slice_of("little")))
        return fail("it was saved on a big-endian machine");
    if (!find_entry(archive, "data.pkl", &pickled)) return false;
    AUTO(arena_free) Arena arena = {0};
    const Pickle *root = pickle_read(pickled, allowed_globals, &arena);
    return root && add_tensors(archive, "", root, 0);
}

bool torch_read_tensors(Slice contents, TensorSet *set) {
    if (contents.size < 2 || memcmp(contents.data, "PK", 2) != 0)
        return fail("neither safetensors nor the zip archive that torch.save writes");
    Archive archive = {.contents = contents, .set = set};
    zip_error_init(&archive.error);
    zip_source_t *source = zip_source_function_create(serve_zip, &archive, &archive.error);
    archive.zip = source ? zip_open_from_source(source, ZIP_RDONLY, &archive.error) : NULL;
    bool ok = archive.zip ? read_archive(&archive)
                          : fail("the archive is damaged or cut short (%s)", zip_error_strerror(&archive.error));
    if (archive.zip)
        zip_discard(archive.zip);
    else
        zip_source_free(source);
    zip_error_fini(&archive.error);
    free(archive.entries);
    free(archive.folder);
    return ok;
}
