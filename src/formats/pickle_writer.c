// Encodes the opcodes of Python's pickle format.
#include "formats/pickle_writer.h"

static void add_byte(Text *out, int byte) { text_append(out, &(unsigned char){(unsigned char)byte}, 1); }

static void add_counted(Text *out, char opcode, Slice bytes) {
    add_byte(out, opcode);
    text_append(out, &(uint32_t){(uint32_t)bytes.size}, 4);
    text_append(out, bytes.data, bytes.size);
}

void pickle_opcode(Text *out, PickleOpcode opcode) { add_byte(out, (int)opcode); }

void pickle_begin(Text *out, int protocol) {
    add_byte(out, 0x80);
    add_byte(out, protocol);
}

void pickle_end(Text *out) { add_byte(out, '.'); }

void pickle_string(Text *out, const char *string) { add_counted(out, 'X', slice_of(string)); }

void pickle_bytes(Text *out, Slice bytes) { add_counted(out, 'B', bytes); }

void pickle_integer(Text *out, int64_t value) {
    bool is_small = value == (int32_t)value;
    text_add(out, is_small ? "J" : "\x8a\x08");
    text_append(out, &value, is_small ? 4 : 8);
}

void pickle_global(Text *out, const char *module, const char *name) { text_printf(out, "c%s\n%s\n", module, name); }

void pickle_integers(Text *out, const int64_t *values, int count) {
    pickle_opcode(out, PICKLE_OPEN);
    for (int i = 0; i < count; i++) pickle_integer(out, values[i]);
    pickle_opcode(out, PICKLE_AS_TUPLE);
}
