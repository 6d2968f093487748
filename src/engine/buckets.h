// Bucketing. A compiled program has fixed shapes, and compiling one can take seconds. So programs exist for only a few
// sizes, the buckets, and a launch is padded up to one of them. More buckets mean less padding and more compilations.
#pragma once

#include "engine/options.h"

typedef ARRAY(int64_t) Buckets; // ascending, and never empty. Free `items`

Buckets prefill_buckets(const Device *device, const EngineOptions *options); // in tokens; for scoring too
Buckets decode_buckets(const Device *device, const EngineOptions *options);  // in sequences

int64_t bucket_above(const Buckets *buckets, int64_t count); // the smallest that holds `count`, or else the largest
int64_t bucket_below(const Buckets *buckets, int64_t count); // the largest that `count` fills, or else the smallest

// Dense attention (feed.h) pads every sequence to one length, so lengths have buckets too, measured in blocks. Returns
// the bucket for a sequence of `blocks` blocks, or 0 if that length is better served by looping over the blocks.
int64_t length_bucket(const Model *model, const EngineOptions *options, int64_t blocks);
