#include "xla/options.h"

// Field numbers. Leave debug_options alone: writing it replaces every default.
enum { OPTIONS_BUILD = 3, BUILD_DEVICE_ORDINAL = 1, BUILD_REPLICAS = 4, BUILD_PARTITIONS = 5, BUILD_ASSIGNMENT = 9 };
enum { OPTIONS_OVERRIDES = 7, ENTRY_KEY = 1, ENTRY_VALUE = 2, VALUE_STRING = 1, VALUE_BOOL = 2, VALUE_INTEGER = 3 };
enum { ASSIGNMENT_REPLICAS = 1, ASSIGNMENT_COMPUTATIONS = 2, ASSIGNMENT_DEVICES = 3, DEVICES_ID = 1 };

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

static void add_assignment(Text *build, int replicas, const int *device_ids) {
    AUTO(text_free) Text assignment = {0};
    AUTO(text_free) Text devices = {0};
    for (int i = 0; i < replicas; i++) add_number(&devices, DEVICES_ID, device_ids[i]);
    add_number(&assignment, ASSIGNMENT_REPLICAS, replicas);
    add_number(&assignment, ASSIGNMENT_COMPUTATIONS, 1);
    add_bytes(&assignment, ASSIGNMENT_DEVICES, text_slice(&devices));
    add_bytes(build, BUILD_ASSIGNMENT, text_slice(&assignment));
}

static void add_override(Text *options, const char *flag) {
    AUTO(text_free) Text entry = {0};
    AUTO(text_free) Text value = {0};
    size_t name_size = strcspn(flag, "=");
    const char *text = flag + name_size + 1;
    char *end;
    long long number = strtoll(text, &end, 10);
    if (!strcmp(text, "true") || !strcmp(text, "false"))
        add_number(&value, VALUE_BOOL, *text == 't');
    else if (!*end)
        add_number(&value, VALUE_INTEGER, number);
    else
        add_bytes(&value, VALUE_STRING, slice_of(text));
    add_bytes(&entry, ENTRY_KEY, (Slice){flag, name_size});
    add_bytes(&entry, ENTRY_VALUE, text_slice(&value));
    add_bytes(options, OPTIONS_OVERRIDES, text_slice(&entry));
}

void encode_compile_options(int replicas, const int *device_ids, const Strings *flags, Text *out) {
    AUTO(text_free) Text build = {0};
    add_number(&build, BUILD_DEVICE_ORDINAL, -1);
    add_number(&build, BUILD_REPLICAS, replicas);
    add_number(&build, BUILD_PARTITIONS, 1);
    if (device_ids) add_assignment(&build, replicas, device_ids);
    add_bytes(out, OPTIONS_BUILD, text_slice(&build));
    for (size_t i = 0; i < flags->count; i++) add_override(out, flags->items[i]);
}
