// Attention on a pool of blocks has two definitions: one with a loop, and one for few rows without. They share this.
#pragma once

#include "graph/layers.h"

void define_paged_attention_by_rounds(Value node, Value *results);
void define_paged_attention_densely(Value node, Value *results);

PagedAttention paged_inputs(Value node);
int64_t pool_channels(Value pool); // G * D

Value block_ref_member(Value block_refs, size_t offset);
#define BLOCK_REF_MEMBER(block_refs, member)                                                                           \
    block_ref_member(block_refs, offsetof(BlockRef, member)) // [W, BLOCK_REF_WORDS] -> [W, 1]

// The keys or the values of the blocks that are visited, as `shape`: [sequences, G, their keys, D].
typedef enum { POOL_KEYS, POOL_VALUES } PoolHalf;
Value gather_heads(Value pool, Value block_refs, PoolHalf half, Type shape);
