// Reads safetensors files, and writes their headers.
#include "formats/safetensors.h"

#include "formats/cursor.h"
#include "formats/json.h"

enum { MAX_HEADER_BYTES = 100 << 20, MAX_TENSORS = 1 << 16 };

static const char *const stored_names[] = {
    [STORED_F32] = "F32", [STORED_BF16] = "BF16", [STORED_F16] = "F16", [STORED_F64] = "F64",
    [STORED_I32] = "I32", [STORED_I64] = "I64",   [STORED_U8] = "U8",   [STORED_BOOL] = "BOOL"};

static bool read_entry(json_t *entry, Slice data, StoredTensor *tensor) {
    const char *dtype;
    json_t *shape;
    json_int_t begin, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II]}", "dtype", &dtype, "shape", &shape, "data_offsets", &begin, &end) ||
        !json_is_array(shape))
        return fail("its header entry is malformed");
    int stored = 0;
    while (stored < COUNT_OF(stored_names) && strcmp(stored_names[stored], dtype) != 0) stored++;
    if (stored == COUNT_OF(stored_names)) return fail("the element type %s is not supported", dtype);
    tensor->stored = stored;
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        json_t *size = json_array_get(shape, axis);
        if (!json_is_integer(size) || !shape_extend(&tensor->shape, json_integer_value(size)))
            return fail("its shape is impossible, or past the limit of %d dimensions and 2^40 elements", MAX_RANK);
    }
    if (begin < 0 || end < begin || (uint64_t)(end - begin) != type_count(tensor->shape) * stored_size(stored))
        return fail("its size does not match its shape");
    if ((uint64_t)end > data.size) return fail("its data lies past the end of the file, which is cut short");
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        tensor->strides[axis] = type_span(tensor->shape, axis + 1, tensor->shape.rank);
    tensor->data = data.data + begin;
    return true;
}

bool safetensors_read(Slice contents, TensorSet *set) {
    Cursor cursor = cursor_over(contents);
    Slice text = cursor_take(&cursor, cursor_integer(&cursor, 8));
    if (cursor.broken) return fail("not a safetensors file, or cut short");
    if (text.size > MAX_HEADER_BYTES) return fail("its header is longer than the limit of %d bytes", MAX_HEADER_BYTES);
    json_error_t error;
    AUTO_JSON json_t *header = json_parse(text, JSON_REJECT_DUPLICATES, &error);
    if (!header && json_passed_limit(&error)) return fail("its header: %s", error.text);
    if (!json_is_object(header)) return fail("the safetensors header is not a JSON object");
    if (json_object_size(header) > MAX_TENSORS) return fail("it holds more than the limit of %d tensors", MAX_TENSORS);
    Slice data = cursor_take(&cursor, cursor_left(&cursor));
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        if (!strcmp(name, "__metadata__")) continue;
        StoredTensor tensor = {.name = arena_duplicate(&set->arena, name, strlen(name))};
        if (!read_entry(json_object_iter_value(at), data, &tensor)) return fail_in("tensor %s", name);
        PUSH(&set->tensors, tensor);
    }
    return true;
}

void safetensors_write_header(NewFile *file, const TensorEntry *entries, size_t count) {
    static const Stored stored_as[] = {
        [F32] = STORED_F32, [BF16] = STORED_BF16, [I32] = STORED_I32, [BOOL] = STORED_BOOL};
    AUTO_JSON json_t *header = json_pack("{s:{s:s}}", "__metadata__", "format", "pt");
    json_int_t offset = 0;
    for (const TensorEntry *entry = entries; entry < entries + count; entry++) {
        json_t *shape = json_array();
        for (int axis = 0; axis < entry->type.rank; axis++)
            json_array_append_new(shape, json_integer(entry->type.dims[axis]));
        json_int_t end = offset + (json_int_t)type_bytes(entry->type);
        json_object_set_new(header, entry->name,
                            json_pack("{s:s, s:o, s:[II]}", "dtype", stored_names[stored_as[entry->type.dtype]],
                                      "shape", shape, "data_offsets", offset, end));
        offset = end;
    }
    AUTO_FREE char *text = json_dumps(header, JSON_COMPACT);
    size_t size = strlen(text);
    uint64_t padded = (uint64_t)round_up((int64_t)size + 8, 64) - 8; // so that mapped tensors are aligned
    new_file_write(file, &padded, sizeof padded);
    new_file_write(file, text, size);
    for (; size < padded; size++) new_file_write(file, " ", 1);
}
