// Lays out version 3 of GGUF. Numbers are little-endian, as on every machine that we build for.
#include "formats/gguf.h"

enum { VERSION = 3, ALIGNMENT = 32 }; // each tensor starts at a multiple of ALIGNMENT bytes

// The values are the file format's.
typedef enum {
    VALUE_U32 = 4,
    VALUE_I32 = 5,
    VALUE_F32 = 6,
    VALUE_BOOL = 7,
    VALUE_STRING = 8,
    VALUE_ARRAY = 9
} ValueType;

static void add_u32(Text *out, uint32_t value) { text_append(out, &value, sizeof value); }
static void add_u64(Text *out, uint64_t value) { text_append(out, &value, sizeof value); }

static void add_string(Text *out, Slice string) {
    add_u64(out, string.size);
    text_append(out, string.data, string.size);
}

static ValueType type_of(const json_t *value) {
    if (json_is_array(value)) return VALUE_ARRAY;
    if (json_is_integer(value)) return VALUE_U32;
    if (json_is_real(value)) return VALUE_F32;
    return json_is_boolean(value) ? VALUE_BOOL : VALUE_STRING;
}

static void add_scalar(Text *out, const json_t *value) {
    if (json_is_integer(value)) {
        add_u32(out, (uint32_t)json_integer_value(value));
    } else if (json_is_real(value)) {
        float real = (float)json_real_value(value);
        text_append(out, &real, sizeof real);
    } else if (json_is_boolean(value)) {
        uint8_t truth = json_is_true(value);
        text_append(out, &truth, sizeof truth);
    } else {
        add_string(out, json_slice(value));
    }
}

static void add_array(Text *out, const json_t *array) {
    ValueType type = type_of(json_array_get(array, 0));
    add_u32(out, type == VALUE_U32 ? VALUE_I32 : type);
    add_u64(out, json_array_size(array));
    for (size_t i = 0; i < json_array_size(array); i++) add_scalar(out, json_array_get(array, i));
}

static void add_metadata(Text *out, const json_t *metadata) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)metadata, key, value) {
        add_string(out, slice_of(key));
        add_u32(out, type_of(value));
        if (json_is_array(value))
            add_array(out, value);
        else
            add_scalar(out, value);
    }
}

static int64_t tensor_bytes(const GgufTensor *tensor) {
    return tensor->rows * (int64_t)gguf_row_bytes(tensor->type, tensor->columns);
}

// Dimensions go from the innermost out, the reverse of PyTorch's order. `offset` counts from the header's end.
static void add_tensor(Text *out, const GgufTensor *tensor, int64_t offset) {
    add_string(out, slice_of(tensor->name));
    add_u32(out, tensor->is_vector ? 1 : 2);
    add_u64(out, tensor->columns);
    if (!tensor->is_vector) add_u64(out, tensor->rows);
    add_u32(out, tensor->type);
    add_u64(out, offset);
}

static void write_padding(NewFile *file, int64_t bytes_written) {
    static const char zeros[ALIGNMENT] = {0};
    new_file_write(file, zeros, round_up(bytes_written, ALIGNMENT) - bytes_written);
}

void gguf_write_header(NewFile *file, const json_t *metadata, const GgufTensor *tensors, size_t count) {
    AUTO(text_free) Text header = {0};
    text_add(&header, "GGUF");
    add_u32(&header, VERSION);
    add_u64(&header, count);
    add_u64(&header, json_object_size(metadata));
    add_metadata(&header, metadata);
    int64_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        add_tensor(&header, &tensors[i], offset);
        offset += round_up(tensor_bytes(&tensors[i]), ALIGNMENT);
    }
    new_file_write(file, header.items, header.count);
    write_padding(file, (int64_t)header.count);
}

void gguf_end_tensor(NewFile *file, const GgufTensor *tensor) { write_padding(file, tensor_bytes(tensor)); }
