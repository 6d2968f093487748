// Attention on a pool of blocks. A task takes some key heads, and goes through a sequence's keys in batches. These are
// cut at fixed positions, so neither a query's neighbours nor the way that its keys lie in blocks changes a bit.
#include <math.h>

#include "cpu/steps.h"
#include "graph/paged_attention.h"

enum { Q, POOL, SEQUENCES, POSITIONS, BLOCK_REFS, BLOCK_REF_COUNT };
enum { MIN_PROMPT_TILE = 8, MAX_SEGMENTS = 8, MIN_SEGMENT = 2 * KEY_BATCH, MAX_GROUPS_AT_ONCE = 16 };

typedef struct {
    int32_t begin, end;
} Range;

// Some queries of one sequence, and the positions of the keys that they attend to here.
typedef struct {
    Range queries, keys;
} Part;

typedef struct {
    const Call *call;
    PagedOptions options;
    int64_t queries, heads, size, block, groups, group_size; // N, H, D, B, G, H / G
    CacheType type;
    bool is_prompt;
    bool multiplies_in_bf16;
    int64_t part_limit, sum_words; // the second for each worker of a prompt, or else for each part and key head
    float *sums;
    Part *parts;
    int64_t part_count, items_at_once;
    Range *block_refs_of; // each sequence
} Paging;

static Paging paging_of(Value node) {
    const int64_t *q = node->inputs[Q]->type.dims, *pool = node->inputs[POOL]->type.dims;
    Paging p = {
        NULL, node->attributes.paged, q[0], q[1], q[2], pool[1], .groups = pool_channels(node->inputs[POOL]) / q[2]};
    p.group_size = p.heads / p.groups;
    DType dtype = node->inputs[POOL]->type.dtype;
    p.type = dtype == F32 ? CACHE_F32 : dtype == BF16 ? CACHE_BF16 : CACHE_INT8;
    p.is_prompt = p.queries / p.options.tiles >= MIN_PROMPT_TILE && p.group_size <= QUERY_TILE;
    p.part_limit = p.queries * (p.is_prompt ? 1 : MAX_SEGMENTS);
    p.sum_words = round_up(
        p.is_prompt ? QUERY_TILE * (2 * p.size + 2) + attention_scratch(p.size) : p.group_size * (p.size + 2), 16);
    return p;
}

static int64_t all_sum_words(const Paging *p, int threads) {
    return p->sum_words * (p->is_prompt ? threads : p->part_limit * p->groups);
}

int64_t paged_attention_scratch_words(Value node, int threads) {
    Paging p = paging_of(node);
    return all_sum_words(&p, threads) + (int64_t)((p.part_limit * sizeof(Part) + p.queries * sizeof(Range)) / 4);
}

static int32_t position_of(const Paging *p, int64_t query) { return input_ints(p->call, POSITIONS)[query]; }

static Range keys_seen_by(const Paging *p, int64_t query) {
    return (Range){(int32_t)MAX(0, position_of(p, query) - p->options.window), MAX(0, position_of(p, query) + 1)};
}

// Where a walk through a part's keys has got to.
typedef struct {
    const BlockRef *block_ref, *end;
    Range keys; // that are left
} KeyWalk;

static KeyWalk start_walk(const Paging *p, Part part) {
    Range listed = p->block_refs_of[input_ints(p->call, SEQUENCES)[part.queries.begin]];
    const BlockRef *block_refs = (const BlockRef *)input(p->call, BLOCK_REFS);
    return (KeyWalk){block_refs + listed.begin, block_refs + listed.end, part.keys};
}

// The rows up to the next multiple of KEY_BATCH; none at the end.
static void take_rows(const Paging *p, KeyWalk *walk, KeyRows *rows) {
    const int64_t row_bytes = cached_bytes(p->type, p->groups * p->size);
    int32_t limit = walk->keys.end;
    rows->count = 0;
    for (; walk->block_ref < walk->end; walk->block_ref++) {
        const BlockRef ref = *walk->block_ref;
        int32_t position = MAX(walk->keys.begin, ref.first);
        if (position >= ref.first + ref.size) continue;
        if (rows->count == 0) limit = (int32_t)MIN(limit, round_up(position + 1, KEY_BATCH));
        for (int32_t end = MIN(limit, ref.first + ref.size); position < end; position++, rows->count++) {
            rows->offsets[rows->count] = (2 * (int64_t)ref.block * p->block + position - ref.first) * row_bytes;
            rows->positions[rows->count] = position;
        }
        walk->keys.begin = position;
        if (position >= limit) return;
    }
}

// Of the keys that some of the part's queries see, those that all of them do.
static Range keys_seen_by_all(const Paging *p, Part part) {
    Range common = {0, INT32_MAX};
    for (int32_t query = part.queries.begin; query < part.queries.end; query++) {
        Range seen = keys_seen_by(p, query);
        common = (Range){MAX(common.begin, seen.begin), MIN(common.end, seen.end)};
    }
    return common;
}

static void attend_to_batch(const Paging *p, const KeyBatch *batch, const Queries *queries) {
    const Kernels *kernels = p->call->kernels;
    if (!p->is_prompt)
        kernels->attend_by_rows(batch, queries);
    else if (p->multiplies_in_bf16)
        kernels->attend_by_columns_in_bf16(batch, queries, queries->sum + QUERY_TILE);
    else
        kernels->attend_by_columns(batch, queries, queries->sum + QUERY_TILE);
}

// `queries` has an entry for each of the key heads `groups`. They take each batch in turn, so that whole rows are read.
static void attend_to_keys(const Paging *p, Part part, Range groups, const Queries *queries) {
    const int64_t head_bytes = cached_bytes(p->type, p->size);
    const Range common = keys_seen_by_all(p, part);
    KeyWalk walk = start_walk(p, part);
    KeyRows buffers[2] = {0};
    take_rows(p, &walk, &buffers[0]);
    for (int now = 0; buffers[now].count > 0; now = !now) {
        const KeyRows *rows = &buffers[now];
        take_rows(p, &walk, &buffers[!now]);
        KeyBatch batch = {.type = p->type, .size = p->size, .rows = rows, .next = &buffers[!now]};
        batch.is_seen_by_all = common.begin <= rows->positions[0] && rows->positions[rows->count - 1] < common.end;
        for (int32_t group = groups.begin; group < groups.end; group++) {
            batch.keys = (const char *)input(p->call, POOL) + group * head_bytes;
            batch.values = batch.keys + p->block * p->groups * head_bytes;
            attend_to_batch(p, &batch, &queries[group - groups.begin]);
        }
    }
}

// `room` holds `mixed`, then `largest` and `sum`.
static Queries start_queries(const Paging *p, float *room, int64_t capacity) {
    Queries queries = {.count = capacity, .scale = p->options.scale, .window = p->options.window, .mixed = room};
    queries.largest = room + capacity * p->size;
    queries.sum = queries.largest + capacity;
    memset(room, 0, capacity * (p->size + 2) * sizeof *room);
    for (int64_t i = 0; i < capacity; i++) queries.largest[i] = NO_SCORE;
    return queries;
}

static float inverse_of(float sum) { return sum == 0 ? 0 : 1 / sum; }

// ---- Prompts: a part is a run of neighbouring queries, with all their keys.

// Writes a query down a column: as floats, or as pairs of bf16.
static void place_query(const Paging *p, const float *query, float *column, int worker) {
    int64_t words = p->size;
    if (p->multiplies_in_bf16) {
        float *pairs = worker_scratch(p->call->machine, worker);
        p->call->kernels->narrow(p->size, (uint16_t *)pairs, query);
        query = pairs;
        words /= 2;
    }
    for (int64_t i = 0; i < words; i++) column[i * QUERY_TILE] = query[i];
}

static void attend_run(void *context, int64_t task, int worker) {
    const Paging *p = context;
    Part part = p->parts[p->part_count - 1 - task / p->groups]; // the last have the most keys, so they go first
    int64_t group = task % p->groups, size = p->size;
    float *q = p->sums + worker * p->sum_words; // [D, QUERY_TILE]
    Queries queries = start_queries(p, q + size * QUERY_TILE, QUERY_TILE);
    int32_t positions[QUERY_TILE] = {0};
    int64_t places[QUERY_TILE] = {0}; // in tensors shaped like q
    queries.count = (part.queries.end - part.queries.begin) * p->group_size;
    queries.q = memset(q, 0, size * QUERY_TILE * sizeof *q);
    queries.positions = positions;
    for (int64_t i = 0; i < queries.count; i++) {
        int64_t query = part.queries.begin + i / p->group_size;
        positions[i] = position_of(p, query);
        places[i] = (query * p->heads + group * p->group_size + i % p->group_size) * size;
        place_query(p, input(p->call, Q) + places[i], q + i, worker);
    }
    attend_to_keys(p, part, (Range){(int32_t)group, (int32_t)group + 1}, &queries);
    for (int64_t i = 0; i < queries.count; i++) {
        float *own = output(p->call, 0) + places[i], inverse = inverse_of(queries.sum[i]);
        for (int64_t d = 0; d < size; d++) own[d] = inverse * queries.mixed[d * QUERY_TILE + i];
    }
}

static void attend_to_prompts(Paging *p) {
    const int32_t *sequences = input_ints(p->call, SEQUENCES);
    Part *part = NULL;
    for (int32_t query = 0; query < p->queries; query++) {
        if (!part || sequences[query] != sequences[query - 1] ||
            (query + 1 - part->queries.begin) * p->group_size > QUERY_TILE)
            *(part = &p->parts[p->part_count++]) = (Part){{query, query}, {INT32_MAX, 0}};
        Range seen = keys_seen_by(p, query);
        if (seen.end) part->keys = (Range){MIN(part->keys.begin, seen.begin), MAX(part->keys.end, seen.end)};
        part->queries.end++;
    }
    pool_run(p->call->machine->pool, p->part_count * p->groups, attend_run, p);
}

// ---- Decoding: a part is one query and a segment of its keys, so that threads can share one long sequence.

static void attend_segments(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Paging *p = context;
    begin *= p->items_at_once;
    end *= p->items_at_once;
    for (int64_t item = begin, count; item < end; item += count) {
        Part part = p->parts[item / p->groups];
        int64_t first = item % p->groups;
        count = MIN(MIN(end - item, p->groups - first), MAX_GROUPS_AT_ONCE);
        Queries queries[MAX_GROUPS_AT_ONCE] = {0};
        for (int64_t i = 0; i < count; i++) {
            queries[i] = start_queries(p, p->sums + (item + i) * p->sum_words, p->group_size);
            queries[i].q = input(p->call, Q) + (part.queries.begin * p->heads + (first + i) * p->group_size) * p->size;
        }
        attend_to_keys(p, part, (Range){(int32_t)first, (int32_t)(first + count)}, queries);
    }
}

static void join_segments(const Paging *p, int64_t first, int64_t count, int64_t head) {
    int64_t own = head % p->group_size, stride = p->groups * p->sum_words;
    const float *room = p->sums + (first * p->groups + head / p->group_size) * p->sum_words;
    const float *mixed = room + own * p->size, *largest = room + p->group_size * p->size + own;
    float top = NO_SCORE, total = 0, fades[MAX_SEGMENTS];
    for (int64_t i = 0; i < count; i++) top = MAX(top, largest[i * stride]);
    for (int64_t i = 0; i < count; i++) {
        fades[i] = count == 1 ? 1 : expf(largest[i * stride] - top);
        total += fades[i] * largest[i * stride + p->group_size];
    }
    float *out = output(p->call, 0) + (p->parts[first].queries.begin * p->heads + head) * p->size;
    for (int64_t i = 0; i < count; i++)
        p->call->kernels->combine(p->size, out, fades[i] * inverse_of(total), mixed + i * stride, i > 0,
                                  i ? out : mixed);
}

static void attend_to_replies(Paging *p) {
    int64_t keys = 0;
    for (int32_t query = 0; query < p->queries; query++) {
        Range seen = keys_seen_by(p, query);
        int64_t begin = seen.begin - seen.begin % KEY_BATCH;
        int64_t length = MAX(MIN_SEGMENT, round_up(divide_up(seen.end - begin, MAX_SEGMENTS), KEY_BATCH));
        do {
            p->parts[p->part_count++] =
                (Part){{query, query + 1}, {(int32_t)MAX(begin, seen.begin), (int32_t)MIN(begin + length, seen.end)}};
        } while ((begin += length) < seen.end);
        keys += seen.end - seen.begin;
    }
    // An item is a part's key head. A task takes a whole part, if there are enough of those to go round.
    int64_t cost = (1 + keys / MAX(1, p->part_count)) * 2 * p->size * p->group_size;
    p->items_at_once = p->part_count >= 2 * (int64_t)pool_threads(p->call->machine->pool) ? p->groups : 1;
    run_ranges(p->call->machine, p->part_count * p->groups / p->items_at_once, cost * p->items_at_once, attend_segments,
               p);
    for (int64_t first = 0, end = 1; first < p->part_count; end++) {
        if (end < p->part_count && p->parts[end].queries.begin == p->parts[first].queries.begin) continue;
        for (int64_t head = 0; head < p->heads; head++) join_segments(p, first, end - first, head);
        first = end;
    }
}

void run_paged_attention(const Call *call) {
    Paging p = paging_of(call->step->node);
    p.call = call;
    p.multiplies_in_bf16 =
        p.options.may_round && call->kernels->attend_by_columns_in_bf16 && p.size % PACKED_GROUP == 0;
    p.sums = step_scratch(call);
    p.parts = (Part *)(p.sums + all_sum_words(&p, pool_threads(call->machine->pool)));
    p.block_refs_of = memset(p.parts + p.part_limit, 0, p.queries * sizeof(Range));
    const BlockRef *block_refs = (const BlockRef *)input(call, BLOCK_REFS);
    for (int32_t at = 0; at < *input_ints(call, BLOCK_REF_COUNT); at++) {
        Range *listed = &p.block_refs_of[block_refs[at].sequence];
        *listed = (Range){listed->end ? listed->begin : at, at + 1};
    }
    (p.is_prompt ? attend_to_prompts : attend_to_replies)(&p);
}
