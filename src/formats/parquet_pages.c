// Decompresses and decodes the pages of a Parquet column.
#include "formats/parquet_pages.h"

#include <brotli/decode.h>
#include <limits.h>
#include <lz4.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include "formats/json.h"

// Field ids and constants of parquet.thrift.
enum { CHUNK_CODEC = 4, CHUNK_ENTRIES = 5, CHUNK_BYTES = 7, CHUNK_DATA_OFFSET = 9, CHUNK_DICTIONARY_OFFSET = 11 };
enum { PAGE_TYPE = 1, PAGE_RAW_BYTES, PAGE_STORED_BYTES, PAGE_CRC, PAGE_V1, PAGE_DICTIONARY = 7, PAGE_V2 };
enum { ENTRY_COUNT = 1, V1_ENCODING = 2, V1_LEVEL_ENCODING = 3, RLE_LEVELS = 3 };
enum { V2_ENCODING = 4, V2_DEFINED_BYTES, V2_REPEATED_BYTES, V2_IS_COMPRESSED };
enum { UNCOMPRESSED, SNAPPY, GZIP, LZO, BROTLI, LZ4, ZSTD, LZ4_RAW };
enum { MAX_PAGE_BYTES = 1 << 30, MAX_ENTRIES = 1 << 27, DICTIONARY_ENTRY_BYTES = 80 };

typedef struct {
    Column *column;
    int64_t codec, entries;
    json_t *dictionary;
    char *buffer; // the current page, decompressed
    MemoryBudget *memory;
} Pages;

static bool damaged(void) { return fail("a page is damaged"); }

static bool inflate_all(Slice from, char *to, size_t size) {
    z_stream stream = {
        .next_in = (Bytef *)from.data, .avail_in = from.size, .next_out = (Bytef *)to, .avail_out = size};
    if (inflateInit2(&stream, 15 + 32) != Z_OK) return false;
    bool ok; // a page may be several gzip members, one after another
    do ok = inflate(&stream, Z_FINISH) == Z_STREAM_END;
    while (ok && stream.avail_out && (ok = inflateReset(&stream) == Z_OK));
    inflateEnd(&stream);
    return ok;
}

static bool unpack_lz4(Slice from, char *to, size_t size) {
    return from.size <= INT_MAX && LZ4_decompress_safe(from.data, to, (int)from.size, (int)size) == (int)size;
}

static uint64_t read_big_endian(Cursor *cursor) { return __builtin_bswap32((uint32_t)cursor_integer(cursor, 4)); }

// Hadoop puts each block's unpacked and packed sizes before it.
static bool unpack_hadoop_lz4(Slice from, char *to, size_t size) {
    Cursor blocks = cursor_over(from);
    while (size && cursor_left(&blocks)) {
        uint64_t block_size = read_big_endian(&blocks);
        Slice block = cursor_take(&blocks, read_big_endian(&blocks));
        if (blocks.broken || block_size > size || !unpack_lz4(block, to, block_size)) return false;
        to += block_size;
        size -= block_size;
    }
    return size == 0;
}

// Whether the bytes unpack to exactly `size`.
static bool unpack(int64_t codec, Slice from, char *to, size_t size) {
    size_t got = size;
    switch (codec) {
    case GZIP: return inflate_all(from, to, size);
    case SNAPPY: return snappy_uncompress(from.data, from.size, to, &got) == SNAPPY_OK && got == size;
    case BROTLI:
        return BrotliDecoderDecompress(from.size, (const uint8_t *)from.data, &got, (uint8_t *)to) ==
                   BROTLI_DECODER_RESULT_SUCCESS &&
               got == size;
    case LZ4: return unpack_hadoop_lz4(from, to, size) || unpack_lz4(from, to, size); // writers have meant either
    case LZ4_RAW: return unpack_lz4(from, to, size);
    default: return ZSTD_decompress(to, size, from.data, from.size) == size;
    }
}

static bool decompress(Pages *pages, int64_t codec, Slice *bytes, int64_t size) {
    if (codec == UNCOMPRESSED || !size) return true;
    if (codec < 0 || codec > LZ4_RAW || codec == LZO)
        return fail("the codec %s is not supported: write the file with zstd, snappy or gzip",
                    codec == LZO ? "LZO" : "it uses");
    if (size < 0 || size > MAX_PAGE_BYTES) return damaged();
    free(pages->buffer);
    pages->buffer = NEW(char, size);
    if (!unpack(codec, *bytes, pages->buffer, (size_t)size)) return damaged();
    *bytes = (Slice){pages->buffer, (size_t)size};
    return true;
}

// Appends `count` levels. `size` is that of their bytes, or -1 if they start with it.
static void read_levels(Cursor *page, int64_t size, int max, size_t count, Ints *levels) {
    RESERVE(levels, levels->count + count);
    int32_t *added = memset(levels->items + levels->count, 0, count * sizeof *added);
    levels->count += count;
    if (!max && size <= 0) return;
    Cursor runs = cursor_over(cursor_take(page, size < 0 ? cursor_integer(page, 4) : (uint64_t)size));
    if (max) decode_runs(&runs, 32 - __builtin_clz(max), count, added);
    page->broken |= runs.broken;
    for (size_t i = 0; i < count; i++) page->broken |= added[i] < 0 || added[i] > max;
}

static bool read_data_page(Pages *pages, const Thrift *header, Slice bytes) {
    Column *column = pages->column;
    const Thrift *v2 = thrift_field(header, PAGE_V2), *details = v2 ? v2 : thrift_field(header, PAGE_V1);
    int64_t count = thrift_integer(details, ENTRY_COUNT, -1), raw_size = thrift_integer(header, PAGE_RAW_BYTES, -1);
    if (count < 0 || raw_size < 0 || count > pages->entries - (int64_t)column->defined.count) return damaged();
    if (!v2 && column->max_defined && thrift_integer(details, V1_LEVEL_ENCODING, 0) != RLE_LEVELS)
        return fail("levels in the old BIT_PACKED encoding are not supported");
    // Version 1 compresses the levels with the values; version 2 leaves them plain.
    if (!v2 && !decompress(pages, pages->codec, &bytes, raw_size)) return false;
    Cursor page = cursor_over(bytes);
    read_levels(&page, thrift_integer(v2, V2_REPEATED_BYTES, -1), column->max_repeated, count, &column->repeated);
    read_levels(&page, thrift_integer(v2, V2_DEFINED_BYTES, -1), column->max_defined, count, &column->defined);
    Slice values = cursor_take(&page, cursor_left(&page));
    if (page.broken) return damaged();
    if (v2 && thrift_integer(v2, V2_IS_COMPRESSED, 1) &&
        !decompress(pages, pages->codec, &values, raw_size - (int64_t)(bytes.size - values.size)))
        return false;
    size_t present = 0;
    for (size_t i = column->defined.count - count; i < column->defined.count; i++)
        present += column->defined.items[i] == column->max_defined;
    page = cursor_over(values);
    int64_t encoding = thrift_integer(details, v2 ? V2_ENCODING : V1_ENCODING, -1);
    return decode_values(&page, column->type, encoding, present, pages->dictionary, column->values, pages->memory) &&
           (!page.broken || damaged());
}

static bool read_dictionary_page(Pages *pages, const Thrift *header, Slice bytes) {
    int64_t count = thrift_integer(thrift_field(header, PAGE_DICTIONARY), ENTRY_COUNT, -1);
    if (pages->dictionary || count < 0 || count > MAX_ENTRIES) return damaged();
    if (!decompress(pages, pages->codec, &bytes, thrift_integer(header, PAGE_RAW_BYTES, -1))) return false;
    Cursor page = cursor_over(bytes);
    pages->dictionary = json_array();
    return decode_values(&page, pages->column->type, 0, count, NULL, pages->dictionary, pages->memory) &&
           (!page.broken || damaged());
}

static bool read_page(Pages *pages, Cursor *chunk) {
    AUTO(arena_free) Arena arena = {0};
    const Thrift *header = thrift_read_struct(chunk, &arena, "a page"), *crc = thrift_field(header, PAGE_CRC);
    Slice bytes = cursor_take(chunk, thrift_integer(header, PAGE_STORED_BYTES, -1));
    if (chunk->broken || (crc && crc32_z(0, (const Bytef *)bytes.data, bytes.size) != (uint32_t)crc->integer))
        return damaged();
    return thrift_field(header, PAGE_DICTIONARY) ? read_dictionary_page(pages, header, bytes)
                                                 : read_data_page(pages, header, bytes);
}

// The headers alone say how much the pages unpack to. The largest is held twice while it is decoded.
static bool make_room(Pages *pages, Cursor chunk) {
    double bytes = (double)pages->entries * pages->column->entry_bytes, largest = 0;
    for (int64_t left = pages->entries; left > 0;) {
        AUTO(arena_free) Arena arena = {0};
        const Thrift *header = thrift_read_struct(&chunk, &arena, "a page"), *v2 = thrift_field(header, PAGE_V2);
        if (!header) return false;
        const Thrift *dictionary = thrift_field(header, PAGE_DICTIONARY);
        int64_t stored = (int64_t)cursor_take(&chunk, thrift_integer(header, PAGE_STORED_BYTES, -1)).size;
        int64_t size = MAX(stored, thrift_integer(header, PAGE_RAW_BYTES, 0));
        int64_t count = thrift_integer(dictionary ? dictionary
                                       : v2       ? v2
                                                  : thrift_field(header, PAGE_V1),
                                       ENTRY_COUNT, -1);
        if (chunk.broken || count < 0) return damaged();
        if (size > MAX_PAGE_BYTES && pages->codec != UNCOMPRESSED)
            return fail("a page unpacks to more than the limit of %d bytes", MAX_PAGE_BYTES);
        bytes += (double)size + (dictionary ? (double)count * DICTIONARY_ENTRY_BYTES : 0);
        largest = MAX(largest, (double)size);
        left -= dictionary ? 0 : count;
    }
    return budget_take(pages->memory, bytes + largest);
}

int64_t column_offset(const Thrift *metadata) {
    int64_t dictionary = thrift_integer(metadata, CHUNK_DICTIONARY_OFFSET, 0);
    return dictionary > 0 ? dictionary : thrift_integer(metadata, CHUNK_DATA_OFFSET, -1);
}

int64_t column_stored_size(const Thrift *metadata) { return thrift_integer(metadata, CHUNK_BYTES, -1); }

bool column_read(Column *column, Slice stored, const Thrift *metadata, MemoryBudget *memory) {
    if (column->type == P_INT96 || column->type > P_BYTE_ARRAY)
        return fail("the type %s is not supported", column->type == P_INT96 ? "INT96" : "FIXED_LEN_BYTE_ARRAY");
    Pages pages = {column, thrift_integer(metadata, CHUNK_CODEC, -1), thrift_integer(metadata, CHUNK_ENTRIES, -1),
                   .memory = memory};
    if (pages.entries < 0) return fail("its metadata is damaged or encrypted");
    if (pages.entries > MAX_ENTRIES) return fail("a row group holds more than the limit of %d values", MAX_ENTRIES);
    Cursor chunk = cursor_over(stored);
    column->values = json_array();
    bool ok = make_room(&pages, chunk);
    while (ok && (int64_t)column->defined.count < pages.entries) ok = read_page(&pages, &chunk);
    json_decref(pages.dictionary);
    free(pages.buffer);
    return ok;
}

void column_free(Column *column) {
    ints_free(&column->defined);
    ints_free(&column->repeated);
    json_decref(column->values);
}
