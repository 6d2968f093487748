// Reads a file's bytes through whatever compression it has: gzip, zstd, xz, bzip2, LZ4, lzip, LZMA, compress or none.
// Its content tells which, and not its name.
#pragma once

#include "formats/input_file.h"

typedef struct Decompressor Decompressor;

Decompressor *decompressor_open(const InputFile *file); // borrows the file
void decompressor_close(Decompressor *decompressor);
// Appends `size` bytes, or fewer if the file ends first.
bool decompressor_read(Decompressor *decompressor, size_t size, Text *out);

size_t size_without_compression_ending(const char *path); // 7 for "a.jsonl.zst"
