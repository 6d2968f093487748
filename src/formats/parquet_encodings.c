// Decodes the values of a Parquet page.
#include "formats/parquet_encodings.h"

#include "formats/json.h"

enum { PLAIN, PLAIN_DICTIONARY = 2, RLE, BIT_PACKED, DELTA_PACKED, DELTA_LENGTH, DELTA_BYTES, RLE_DICTIONARY, SPLIT };

static uint64_t bits_at(Slice bytes, size_t index, int width) {
    uint64_t value = 0;
    for (size_t bit = 0, at = index * width; bit < (size_t)width; bit++, at++)
        value |= (uint64_t)((unsigned char)bytes.data[at / 8] >> at % 8 & 1) << bit;
    return value;
}

void decode_runs(Cursor *cursor, int bit_width, size_t count, int32_t *out) {
    if (bit_width > 32) cursor->broken = true;
    while (count && !cursor->broken) {
        uint64_t header = cursor_varint(cursor), size = MIN(header >> 1, UINT32_MAX);
        size_t taken = MIN(count, header & 1 ? size * 8 : size);
        if (header & 1) { // some writers leave out the last group's padding
            Slice packed =
                cursor_take(cursor, MAX(MIN(size * bit_width, cursor_left(cursor)), (taken * bit_width + 7) / 8));
            for (size_t i = 0; i < taken && !cursor->broken; i++) out[i] = (int32_t)bits_at(packed, i, bit_width);
        } else {
            int32_t value = (int32_t)cursor_integer(cursor, (bit_width + 7) / 8);
            for (size_t i = 0; i < taken; i++) out[i] = value;
        }
        out += taken;
        count -= taken;
    }
}

// DELTA_BINARY_PACKED: blocks of differences, each block in miniblocks of their own bit width. The caller frees it.
static uint64_t *decode_deltas(Cursor *cursor, size_t count) {
    uint64_t *values = NEW(uint64_t, count);
    uint64_t block_size = cursor_varint(cursor), miniblocks = cursor_varint(cursor), total = cursor_varint(cursor);
    values[0] = (uint64_t)cursor_zigzag(cursor);
    if (total != count || !miniblocks || block_size > 1 << 20 || block_size / miniblocks < 8) cursor->broken = true;
    for (size_t done = 1; done < count && !cursor->broken;) {
        uint64_t min = (uint64_t)cursor_zigzag(cursor), size = block_size / miniblocks;
        Slice widths = cursor_take(cursor, miniblocks);
        for (size_t m = 0; m < widths.size && done < count; m++) {
            int width = (unsigned char)widths.data[m];
            Slice packed = cursor_take(cursor, width > 64 ? UINT64_MAX : (size * width + 7) / 8);
            for (size_t i = 0; i < size && done < count && !cursor->broken; i++, done++)
                values[done] = values[done - 1] + min + bits_at(packed, i, width);
        }
    }
    return values;
}

static bool add_string(json_t *out, Slice text) {
    json_t *string = json_stringn(text.data, text.size);
    return string ? !json_array_append_new(out, string) : fail("a value is not UTF-8 text");
}

static void add_number(json_t *out, Physical type, uint64_t bits) {
    union {
        uint64_t bits;
        float f32;
        double f64;
    } number = {bits};
    json_array_append_new(out, type == P_BOOLEAN ? json_boolean(bits)
                               : type == P_INT32 ? json_integer((int32_t)bits)
                               : type == P_INT64 ? json_integer((int64_t)bits)
                               : type == P_FLOAT ? json_from_double(number.f32)
                                                 : json_from_double(number.f64));
}

static bool decode_plain(Cursor *cursor, Physical type, size_t count, json_t *out) {
    Slice flags = cursor_take(cursor, type == P_BOOLEAN ? (count + 7) / 8 : 0);
    for (size_t i = 0; i < count && !cursor->broken; i++) {
        if (type == P_BOOLEAN)
            add_number(out, type, bits_at(flags, i, 1));
        else if (type != P_BYTE_ARRAY)
            add_number(out, type, cursor_integer(cursor, type == P_INT32 || type == P_FLOAT ? 4 : 8));
        else if (!add_string(out, cursor_take(cursor, cursor_integer(cursor, 4))))
            return false;
    }
    return true;
}

// BYTE_STREAM_SPLIT: every value's first byte, then every value's second, and so on.
static void decode_split(Cursor *cursor, Physical type, size_t count, json_t *out) {
    size_t width = type == P_INT32 || type == P_FLOAT ? 4 : 8;
    Slice streams = cursor_take(cursor, count * width);
    for (size_t i = 0; i < count && !cursor->broken; i++) {
        uint64_t bits = 0;
        for (size_t byte = 0; byte < width; byte++)
            bits |= (uint64_t)(unsigned char)streams.data[byte * count + i] << 8 * byte;
        add_number(out, type, bits);
    }
}

static void decode_indexed(Cursor *cursor, size_t count, const json_t *dictionary, json_t *out) {
    AUTO_FREE int32_t *indices = NEW(int32_t, count);
    decode_runs(cursor, (int)cursor_integer(cursor, 1), count, indices);
    for (size_t i = 0; i < count && !cursor->broken; i++)
        if (json_array_append(out, json_array_get(dictionary, (uint32_t)indices[i]))) cursor->broken = true;
}

static void decode_flag_runs(Cursor *cursor, size_t count, json_t *out) {
    AUTO_FREE int32_t *flags = NEW(int32_t, count);
    cursor_take(cursor, 4);
    decode_runs(cursor, 1, count, flags);
    for (size_t i = 0; i < count; i++) add_number(out, P_BOOLEAN, flags[i]);
}

// With prefixes, each string starts with that many bytes of the one before it.
static bool decode_delta_strings(Cursor *cursor, size_t count, bool has_prefixes, json_t *out, MemoryBudget *memory) {
    AUTO_FREE uint64_t *prefixes = has_prefixes ? decode_deltas(cursor, count) : NEW(uint64_t, count);
    AUTO_FREE uint64_t *lengths = decode_deltas(cursor, count);
    double repeated_bytes = 0;
    for (size_t i = 0; i < count && !cursor->broken; i++) repeated_bytes += (uint32_t)prefixes[i];
    if (!budget_take(memory, repeated_bytes)) return false;
    AUTO(text_free) Text string = {0};
    for (size_t i = 0; i < count && !cursor->broken; i++) {
        if ((uint32_t)prefixes[i] > string.count)
            cursor->broken = true;
        else
            string.count = (uint32_t)prefixes[i];
        Slice rest = cursor_take(cursor, (uint32_t)lengths[i]);
        text_append(&string, rest.data, rest.size);
        if (!cursor->broken && !add_string(out, text_slice(&string))) return false;
    }
    return true;
}

bool decode_values(Cursor *cursor, Physical type, int64_t encoding, size_t count, const json_t *dictionary, json_t *out,
                   MemoryBudget *memory) {
    if (!count) return true;
    if (encoding == PLAIN) return decode_plain(cursor, type, count, out);
    if ((encoding == DELTA_LENGTH || encoding == DELTA_BYTES) && type == P_BYTE_ARRAY)
        return decode_delta_strings(cursor, count, encoding == DELTA_BYTES, out, memory);
    if (encoding == PLAIN_DICTIONARY || encoding == RLE_DICTIONARY) {
        decode_indexed(cursor, count, dictionary, out);
    } else if (encoding == RLE && type == P_BOOLEAN) {
        decode_flag_runs(cursor, count, out);
    } else if (encoding == DELTA_PACKED && (type == P_INT32 || type == P_INT64)) {
        AUTO_FREE uint64_t *values = decode_deltas(cursor, count);
        for (size_t i = 0; i < count; i++) add_number(out, type, values[i]);
    } else if (encoding == SPLIT && type != P_BOOLEAN && type != P_BYTE_ARRAY) {
        decode_split(cursor, type, count, out);
    } else {
        return fail("encoding number %lld is not supported for its type", (long long)encoding);
    }
    return true;
}
