// An event file is a series of TFRecords, each holding one Event message in protocol buffers' encoding. Only a few
// fields are needed, so they are encoded here, with no library. Numbers are little-endian, like the host's.
#include "metrics/tensorboard.h"

// ---- Protocol buffers ----

typedef enum { WIRE_VARINT = 0, WIRE_FIXED_64 = 1, WIRE_BYTES = 2, WIRE_FIXED_32 = 5 } WireType;

// Seven bits a byte, lowest first. The top bit says that more follow.
static void add_varint(Text *out, uint64_t value) {
    do {
        uint8_t byte = value & 0x7F;
        value >>= 7;
        if (value) byte |= 0x80;
        text_append(out, &byte, 1);
    } while (value);
}

static void add_key(Text *out, unsigned field, WireType type) { add_varint(out, field << 3 | type); }

static void add_integer_field(Text *out, unsigned field, uint64_t value) {
    add_key(out, field, WIRE_VARINT);
    add_varint(out, value);
}

static void add_double_field(Text *out, unsigned field, double value) {
    add_key(out, field, WIRE_FIXED_64);
    text_append(out, &value, sizeof value);
}

static void add_float_field(Text *out, unsigned field, float value) {
    add_key(out, field, WIRE_FIXED_32);
    text_append(out, &value, sizeof value);
}

static void add_bytes_field(Text *out, unsigned field, Slice bytes) { // a string, or a nested message
    add_key(out, field, WIRE_BYTES);
    add_varint(out, bytes.size);
    text_append(out, bytes.data, bytes.size);
}

// ---- TFRecords ----

static uint32_t crc32c(const uint8_t *data, size_t size) {
    const uint32_t polynomial = 0x82F63B78; // Castagnoli's, with its bits reversed
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? polynomial : 0);
    }
    return ~crc;
}

static void add_with_checksum(Text *file, const void *data, size_t size) {
    uint32_t crc = crc32c(data, size);
    uint32_t masked = (crc >> 15 | crc << 17) + 0xA282EAD8; // the format stores a CRC rotated and offset like this
    text_append(file, data, size);
    text_append(file, &masked, sizeof masked);
}

static void add_record(Text *file, Slice contents) {
    uint64_t size = contents.size;
    add_with_checksum(file, &size, sizeof size);
    add_with_checksum(file, contents.data, contents.size);
}

// ---- Events ----

// The numbers of the fields in TensorBoard's event.proto and summary.proto, for each message.
enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_VERSION = 3, EVENT_SUMMARY = 5, EVENT_SESSION = 7 };
enum { SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SIMPLE = 2 };
enum { SESSION_STATUS = 1 };
enum { STATUS_START = 1 }; // a value of SESSION_STATUS

// An event has a time, a step and one more field.
static void add_event(Text *file, double time, int64_t step, unsigned field, Slice contents) {
    AUTO(text_free) Text event = {0};
    add_double_field(&event, EVENT_TIME, time);
    add_integer_field(&event, EVENT_STEP, (uint64_t)step);
    add_bytes_field(&event, field, contents);
    add_record(file, text_slice(&event));
}

void events_begin(Text *file, double time, int64_t first_step) {
    add_event(file, time, 0, EVENT_VERSION, slice_of("brain.Event:2"));
    AUTO(text_free) Text session = {0};
    add_integer_field(&session, SESSION_STATUS, STATUS_START);
    add_event(file, time, first_step, EVENT_SESSION, text_slice(&session));
}

void events_add(Text *file, double time, int64_t step, const json_t *scalars) {
    AUTO(text_free) Text summary = {0};
    const char *tag;
    json_t *number;
    json_object_foreach((json_t *)scalars, tag, number) {
        if (!json_is_number(number)) continue;
        AUTO(text_free) Text value = {0};
        add_bytes_field(&value, VALUE_TAG, slice_of(tag));
        add_float_field(&value, VALUE_SIMPLE, (float)json_number_value(number));
        add_bytes_field(&summary, SUMMARY_VALUE, text_slice(&value));
    }
    add_event(file, time, step, EVENT_SUMMARY, text_slice(&summary));
}
