#include "xla/options.h"

// Field numbers. Leave debug_options alone: writing it replaces every default.
enum { OPTIONS_BUILD = 3, BUILD_DEVICE_ORDINAL = 1, BUILD_REPLICAS = 4, BUILD_PARTITIONS = 5 };

static void add_varint(Text *out, uint64_t value) {
    for (; value > 127; value >>= 7) text_append(out, &(unsigned char){(unsigned char)(value | 128)}, 1);
    text_append(out, &(unsigned char){(unsigned char)value}, 1);
}

static void add_number(Text *out, uint64_t field, int64_t value) {
    add_varint(out, field << 3);
    add_varint(out, (uint64_t)value);
}

static void add_bytes(Text *out, uint64_t field, Slice bytes) {
    add_varint(out, field << 3 | 2);
    add_varint(out, bytes.size);
    text_append(out, bytes.data, bytes.size);
}

void encode_compile_options(int replicas, Text *out) {
    AUTO(text_free) Text build = {0};
    add_number(&build, BUILD_DEVICE_ORDINAL, -1);
    add_number(&build, BUILD_REPLICAS, replicas);
    add_number(&build, BUILD_PARTITIONS, 1);
    add_bytes(out, OPTIONS_BUILD, text_slice(&build));
}
