// Bucketing. A compiled program has fixed shapes, and compiling one can take seconds. So programs exist for only a few
// sizes, the buckets, and a launch is padded up to one of them. More buckets mean less padding and more compilations.
#pragma once

#include "engine/options.h"

typedef ARRAY(int64_t) Buckets; // ascending. Free `items`

// The sizes for that kind of launch, in tokens or in sequences. Empty if these options never call for one.
Buckets size_buckets(const Device *device, const EngineOptions *options, LaunchKind kind);
Buckets verified_steps_buckets(const Device *device); // for LAUNCH_VERIFY, whose time grows with its steps

// Drafts must change no bit of the logits.
static inline bool can_check_exactly(const Device *device, int64_t rows, int64_t steps) {
    return !device->multiplies_packed || rows * steps <= MAX_EXACT_POSITIONS;
}

static inline int64_t largest_bucket(const Buckets *buckets) {
    return buckets->count ? buckets->items[buckets->count - 1] : 0;
}
int64_t bucket_above(const Buckets *buckets, int64_t count); // the smallest that holds `count`, or else the largest
int64_t bucket_below(const Buckets *buckets, int64_t count); // the largest that `count` fills, or else the smallest

// Dense attention (feed.h) pads every sequence to one length, so lengths have buckets too, measured in blocks. Returns
// the bucket for a sequence of `blocks` blocks, or 0 if that length is better served by looping over the blocks.
int64_t length_bucket(const Model *model, int64_t steps, int64_t blocks);
