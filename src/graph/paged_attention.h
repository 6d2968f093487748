// Attention on a pool of blocks has two definitions: one with a loop, and one for few rows without. They share this.
#pragma once

#include "graph/layers.h"

void define_paged_attention_by_rounds(Value node, Value *results);
void define_paged_attention_densely(Value node, Value *results);

PagedAttention paged_inputs(Value node);

Value visit_member(Value visits, size_t offset);
#define VISIT_MEMBER(visits, member) visit_member(visits, offsetof(Visit, member)) // [W, VISIT_WORDS] -> [W, 1]

// The keys or the values of the blocks that are visited, as `shape`: [sequences, G, their keys, D].
typedef enum { POOL_KEYS, POOL_VALUES } PoolHalf;
Value gather_heads(Value pool, Value visits, PoolHalf half, Type shape);
