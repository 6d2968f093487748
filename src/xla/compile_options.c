// Encodes CompileOptionsProto by hand: we set so few of its fields that a protobuf library isn't worth having.
#include "xla/compile_options.h"

// The numbers of the fields that we set, with a line for each type of message. Leave the build options' debug_options
// alone: writing that field replaces every default.
enum { OPTIONS_BUILD = 3, OPTIONS_OVERRIDES = 7 };
enum { BUILD_DEVICE_ORDINAL = 1, BUILD_REPLICAS = 4, BUILD_PARTITIONS = 5, BUILD_ASSIGNMENT = 9 };
enum { ASSIGNMENT_REPLICAS = 1, ASSIGNMENT_COMPUTATIONS = 2, ASSIGNMENT_DEVICES = 3 };
enum { DEVICES_ID = 1 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 }; // of the map of overrides
enum { VALUE_STRING = 1, VALUE_BOOL = 2, VALUE_INTEGER = 3 };

enum { ANY_DEVICE = -1 };

// ---- Protobuf's wire format: each field is a tag, then a number or some bytes.

typedef enum { WIRE_VARINT = 0, WIRE_BYTES = 2 } WireType;

static void add_byte(Text *out, unsigned char byte) { text_append(out, &byte, 1); }

// Seven bits to a byte, lowest first. The top bit says that more bytes follow.
static void add_varint(Text *out, uint64_t value) {
    for (; value > 0x7F; value >>= 7) add_byte(out, (unsigned char)(value | 0x80));
    add_byte(out, (unsigned char)value);
}

static void add_tag(Text *out, uint64_t field, WireType type) { add_varint(out, field << 3 | type); }

static void add_number(Text *out, uint64_t field, int64_t value) {
    add_tag(out, field, WIRE_VARINT);
    add_varint(out, (uint64_t)value);
}

// A string, or a nested message.
static void add_bytes(Text *out, uint64_t field, Slice bytes) {
    add_tag(out, field, WIRE_BYTES);
    add_varint(out, bytes.size);
    text_append(out, bytes.data, bytes.size);
}

// ---- XLA's messages.

static void add_device_assignment(Text *build, int replicas, const int *device_ids) {
    AUTO(text_free) Text devices = {0};
    for (int i = 0; i < replicas; i++) add_number(&devices, DEVICES_ID, device_ids[i]);
    AUTO(text_free) Text assignment = {0};
    add_number(&assignment, ASSIGNMENT_REPLICAS, replicas);
    add_number(&assignment, ASSIGNMENT_COMPUTATIONS, 1);
    add_bytes(&assignment, ASSIGNMENT_DEVICES, text_slice(&devices));
    add_bytes(build, BUILD_ASSIGNMENT, text_slice(&assignment));
}

// An override sets one of the compiler's flags for this program alone. Its type is told from how its value is written.
static void add_override(Text *options, const char *flag) {
    Slice name = {flag, strcspn(flag, "=")};
    const char *text = flag + name.size + 1;
    char *after_number;
    long long number = strtoll(text, &after_number, 10);

    AUTO(text_free) Text value = {0};
    if (!strcmp(text, "true") || !strcmp(text, "false"))
        add_number(&value, VALUE_BOOL, !strcmp(text, "true"));
    else if (*after_number == '\0')
        add_number(&value, VALUE_INTEGER, number);
    else
        add_bytes(&value, VALUE_STRING, slice_of(text));

    AUTO(text_free) Text entry = {0};
    add_bytes(&entry, ENTRY_KEY, name);
    add_bytes(&entry, ENTRY_VALUE, text_slice(&value));
    add_bytes(options, OPTIONS_OVERRIDES, text_slice(&entry));
}

void encode_compile_options(int replicas, const int *device_ids, const Strings *flags, Text *out) {
    AUTO(text_free) Text build = {0};
    add_number(&build, BUILD_DEVICE_ORDINAL, ANY_DEVICE);
    add_number(&build, BUILD_REPLICAS, replicas);
    add_number(&build, BUILD_PARTITIONS, 1); // we shard variables ourselves, so XLA never partitions a program
    if (device_ids) add_device_assignment(&build, replicas, device_ids);
    add_bytes(out, OPTIONS_BUILD, text_slice(&build));
    for (size_t i = 0; i < flags->count; i++) add_override(out, flags->items[i]);
}
