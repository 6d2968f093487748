// Fingerprints, and a table that numbers byte strings.
#pragma once

#include "base/text.h"

// 128 bits of XXH3 in hex. It catches accidents, not forgery.
typedef struct {
    char hex[33];
} Fingerprint;
Fingerprint fingerprint_of(Slice data);
uint64_t short_hash(Slice data); // 64 bits of it

// The same, for data that comes in pieces.
typedef struct XXH3_state_s Hasher;
Hasher *hasher_new(void);
void hasher_add(Hasher *hasher, Slice piece);
Fingerprint hasher_result(const Hasher *hasher);
void hasher_free(Hasher *hasher); // NULL is allowed

// Gives each distinct string the next index from 0, and keeps a copy of it. Start from {0}.
typedef struct {
    ARRAY(Slice) keys;
    struct StringSlot *slots;
    size_t slot_count;
    Arena bytes;
} StringTable;
int32_t string_table_find(const StringTable *table, Slice key); // -1 if absent
int32_t string_table_add(StringTable *table, Slice key);        // its index, old or new
void string_table_free(StringTable *table);
