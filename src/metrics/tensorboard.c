#include "metrics/tensorboard.h"

enum { VARINT = 0, FIXED_64 = 1, BYTES = 2, FIXED_32 = 5 }; // how a field is laid out
// Fields of TensorBoard's event.proto and summary.proto.
enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_VERSION = 3, EVENT_SUMMARY = 5, EVENT_SESSION = 7 };
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_SIMPLE = 2, SESSION_STATUS = 1, STATUS_START = 1 };

static void add_varint(Text *out, uint64_t value) {
    for (; value >= 128; value >>= 7) text_append(out, &(uint8_t){(uint8_t)(value | 128)}, 1);
    text_append(out, &(uint8_t){(uint8_t)value}, 1);
}

static void add_field(Text *out, unsigned field, unsigned layout, const void *data, size_t size) {
    add_varint(out, field << 3 | layout);
    if (layout == BYTES) add_varint(out, size);
    text_append(out, data, size);
}

static void add_checked(Text *out, const void *data, size_t size) {
    uint32_t crc = UINT32_MAX; // CRC-32C
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)data)[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78 : 0);
    }
    uint32_t masked = (~crc >> 15 | ~crc << 17) + 0xA282EAD8;
    text_append(out, data, size);
    text_append(out, &masked, sizeof masked);
}

static void add_event(Text *file, double time, int64_t step, unsigned field, Slice body) {
    AUTO(text_free) Text event = {0};
    add_field(&event, EVENT_TIME, FIXED_64, &time, sizeof time);
    add_varint(&event, EVENT_STEP << 3 | VARINT);
    add_varint(&event, (uint64_t)step);
    add_field(&event, field, BYTES, body.data, body.size);
    add_checked(file, &(uint64_t){event.count}, sizeof(uint64_t));
    add_checked(file, event.items, event.count);
}

void events_begin(Text *file, double time) {
    add_event(file, time, 0, EVENT_VERSION, slice_of("brain.Event:2"));
    add_event(file, time, 0, EVENT_SESSION, (Slice){(const char[]){SESSION_STATUS << 3 | VARINT, STATUS_START}, 2});
}

void events_add(Text *file, double time, int64_t step, const json_t *scalars) {
    AUTO(text_free) Text summary = {0};
    const char *tag;
    json_t *number;
    json_object_foreach((json_t *)scalars, tag, number) {
        if (!json_is_number(number)) continue;
        AUTO(text_free) Text value = {0};
        add_field(&value, VALUE_TAG, BYTES, tag, strlen(tag));
        add_field(&value, VALUE_SIMPLE, FIXED_32, &(float){(float)json_number_value(number)}, sizeof(float));
        add_field(&summary, SUMMARY_VALUE, BYTES, value.items, value.count);
    }
    add_event(file, time, step, EVENT_SUMMARY, text_slice(&summary));
}
