#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

struct StringSlot {
    uint32_t hash;
    int32_t index_plus_one; // 0 marks an empty slot
};

static Fingerprint in_hex(XXH128_hash_t hash) {
    Fingerprint fingerprint;
    snprintf(fingerprint.hex, sizeof fingerprint.hex, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return fingerprint;
}

Fingerprint fingerprint_of(Slice data) { return in_hex(XXH3_128bits(data.data, data.size)); }

uint64_t short_hash(Slice data) { return XXH3_64bits(data.data, data.size); }

Hasher *hasher_new(void) {
    Hasher *hasher = XXH3_createState();
    if (!hasher) abort(); // as any small allocation does
    XXH3_128bits_reset(hasher);
    return hasher;
}

void hasher_add(Hasher *hasher, Slice piece) { XXH3_128bits_update(hasher, piece.data, piece.size); }

Fingerprint hasher_result(const Hasher *hasher) { return in_hex(XXH3_128bits_digest(hasher)); }

void hasher_free(Hasher *hasher) { XXH3_freeState(hasher); }

static uint32_t hash_of(Slice key) { return (uint32_t)short_hash(key); }

// The slot that holds the key, or the empty one where it belongs.
static struct StringSlot *probe(const StringTable *table, Slice key, uint32_t hash) {
    for (size_t at = hash;; at++) {
        struct StringSlot *slot = &table->slots[at & (table->slot_count - 1)];
        if (!slot->index_plus_one) return slot;
        if (slot->hash == hash && slice_equal(table->keys.items[slot->index_plus_one - 1], key)) return slot;
    }
}

static void grow(StringTable *table) {
    struct StringSlot *old = table->slots;
    size_t old_count = table->slot_count;
    table->slot_count = MAX(old_count * 2, 64);
    table->slots = NEW(struct StringSlot, table->slot_count);
    for (size_t i = 0; i < old_count; i++)
        if (old[i].index_plus_one) *probe(table, table->keys.items[old[i].index_plus_one - 1], old[i].hash) = old[i];
    free(old);
}

int32_t string_table_find(const StringTable *table, Slice key) {
    return table->slots ? probe(table, key, hash_of(key))->index_plus_one - 1 : -1;
}

int32_t string_table_add(StringTable *table, Slice key) {
    if (table->keys.count * 2 >= table->slot_count) grow(table);
    uint32_t hash = hash_of(key);
    struct StringSlot *slot = probe(table, key, hash);
    if (!slot->index_plus_one) {
        PUSH(&table->keys, (Slice){arena_duplicate(&table->bytes, key.data, key.size), key.size});
        *slot = (struct StringSlot){hash, (int32_t)table->keys.count};
    }
    return slot->index_plus_one - 1;
}

void string_table_free(StringTable *table) {
    free(table->keys.items);
    free(table->slots);
    arena_free(&table->bytes);
    *table = (StringTable){0};
}
