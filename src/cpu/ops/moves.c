// Steps that move elements about or change how they are stored, and scatter_add_rows beside its twin.
#include <assert.h>

#include "cpu/steps.h"

Walk walk_of(const Call *call, const View *view) {
    Walk walk = {.data = view_data(call, view)};
    for (int axis = 0; axis < view->type.rank; axis++) {
        int64_t size = view->type.dims[axis], stride = view->strides[axis];
        if (size == 1) continue;
        if (walk.rank && walk.strides[walk.rank - 1] == stride * size) size *= walk.dims[--walk.rank];
        walk.dims[walk.rank] = size;
        walk.strides[walk.rank++] = stride;
    }
    if (!walk.rank) walk.dims[walk.rank++] = 1;
    return walk;
}

void walk_read(const Kernels *kernels, const Walk *walk, int64_t begin, int64_t count, float *out) {
    int last = walk->rank - 1;
    int64_t index[MAX_RANK], offset = 0, step = walk->strides[last];
    for (int axis = last; axis >= 0; begin /= walk->dims[axis--]) {
        index[axis] = begin % walk->dims[axis];
        offset += index[axis] * walk->strides[axis];
    }
    while (count > 0) {
        int64_t run = MIN(count, walk->dims[last] - index[last]);
        if (step == 1)
            memcpy(out, walk->data + offset, run * sizeof *out);
        else if (step == 0)
            kernels->fill(run, out, walk->data + offset);
        else
            for (int64_t i = 0; i < run; i++) memcpy(out + i, walk->data + offset + i * step, sizeof *out);
        out += run;
        count -= run;
        index[last] += run;
        offset += run * step;
        for (int axis = last; axis > 0 && index[axis] == walk->dims[axis]; axis--) {
            offset += walk->strides[axis - 1] - index[axis] * walk->strides[axis];
            index[axis] = 0;
            index[axis - 1]++;
        }
    }
}

// Copies `rows` runs of `width` words.
typedef struct {
    const Kernels *kernels;
    Walk from;
    float *to;
    int64_t width, to_stride;
} Runs;

static void copy_runs(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Runs *runs = context;
    while (begin < end) {
        int64_t row = begin / runs->width, column = begin % runs->width, count = MIN(end - begin, runs->width - column);
        walk_read(runs->kernels, &runs->from, begin, count, runs->to + row * runs->to_stride + column);
        begin += count;
    }
}

// Writes `part` into the step's output, at `position` along `axis`.
static void place(const Call *call, const View *part, int axis, int64_t position) {
    Type whole = call->step->outputs[0].type;
    Runs runs = {call->kernels, walk_of(call, part),
                 output(call, 0) + position * type_span(whole, axis + 1, whole.rank),
                 type_span(part->type, axis, whole.rank), type_span(whole, axis, whole.rank)};
    run_ranges(call->machine, type_count(part->type), 1, copy_runs, &runs);
}

void run_copy(const Call *call) { place(call, &call->step->inputs[0], 0, 0); }

void run_concat(const Call *call) {
    int axis = call->step->node->attributes.slice.axis;
    int64_t position = 0;
    for (int i = 0; i < call->step->input_count; i++) {
        place(call, &call->step->inputs[i], axis, position);
        position += call->step->inputs[i].type.dims[axis];
    }
}

static int64_t clamp(int64_t index, int64_t last) { return MAX(0, MIN(index, last)); }

void run_slice_at(const Call *call) {
    int axis = call->step->node->attributes.slice.axis;
    View part = call->step->inputs[0];
    int64_t room = part.type.dims[axis] - call->step->node->type.dims[axis];
    part.offset += clamp(*input_ints(call, 1), room) * part.strides[axis];
    part.type = call->step->node->type;
    place(call, &part, 0, 0);
}

void run_update_slice(const Call *call) {
    int axis = call->step->node->attributes.slice.axis;
    const View *update = &call->step->inputs[1];
    place(call, update, axis, clamp(*input_ints(call, 0), call->step->node->type.dims[axis] - update->type.dims[axis]));
}

void run_set_slot(const Call *call) {
    const int64_t *dims = call->step->node->type.dims;
    int64_t count = call->step->inputs[2].type.dims[0];
    int64_t first = clamp(*input_ints(call, 0), dims[0] - count), j = clamp(*input_ints(call, 1), dims[1] - 1);
    for (int64_t i = 0; i < count; i++)
        memcpy(output(call, 0) + ((first + i) * dims[1] + j) * dims[2], input(call, 2) + i * dims[2],
               dims[2] * sizeof(float));
}

void run_iota(const Call *call) {
    enum { RUN = 256 };
    int32_t *out = (int32_t *)output(call, 0);
    int64_t count = call->step->node->type.dims[0];
    for (int32_t i = 0; i < MIN(count, RUN); i++) out[i] = i;
    int32_t steps[RUN];
    for (int i = 0; i < RUN; i++) steps[i] = RUN;
    for (float *at = output(call, 0) + RUN; (count -= RUN) > 0; at += RUN)
        call->kernels->map(E_INT_ADD, MIN(count, RUN), at, at - RUN, (float *)steps, at);
}

static void gather_range(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Call *call = context;
    int64_t rows = call->step->inputs[0].type.dims[0], width = type_count(call->step->inputs[0].type) / rows;
    for (int64_t i = begin; i < end; i++)
        memcpy(output(call, 0) + i * width, input(call, 0) + clamp(input_ints(call, 1)[i], rows - 1) * width,
               width * sizeof(float));
}

void run_gather_rows(const Call *call) {
    Type type = call->step->outputs[0].type;
    run_ranges(call->machine, type.dims[0], type_span(type, 1, type.rank), gather_range, call);
}

void run_set_rows(const Call *call) {
    const int32_t *ids = input_ints(call, 0);
    int64_t rows = call->step->outputs[0].type.dims[0], width = call->step->outputs[0].type.dims[1];
    for (int64_t i = 0; i < call->step->inputs[0].type.dims[0]; i++)
        if (ids[i] >= 0 && ids[i] < rows)
            memcpy(output(call, 0) + ids[i] * width, input(call, 1) + i * width, width * sizeof(float));
}

static void cast_range(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Call *call = context;
    if (call->step->node->type.dtype == BF16)
        call->kernels->narrow(end - begin, (uint16_t *)output(call, 0) + begin, input(call, 0) + begin);
    else
        call->kernels->widen(end - begin, output(call, 0) + begin, (const uint16_t *)input(call, 0) + begin);
}

void run_bf16_cast(const Call *call) {
    run_ranges(call->machine, type_count(call->step->node->type), 1, cast_range, call);
}

static_assert(offsetof(ByteGroup, start) == BYTE_GROUP_WORDS * sizeof(float),
              "a ByteGroup must begin as a group of graph/byte_rows.h does");

static void round_range(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Call *call = context;
    for (int64_t at = begin; at < end; at++) {
        ByteGroup group;
        call->kernels->round_to_bytes(1, 8, input(call, 0) + at * PACKED_GROUP, &group);
        memcpy(output(call, 0) + at * BYTE_GROUP_WORDS, &group, BYTE_GROUP_WORDS * sizeof(float));
    }
}

void run_round_to_bytes(const Call *call) {
    run_ranges(call->machine, type_count(call->step->node->type) / BYTE_GROUP_WORDS, PACKED_GROUP, round_range, call);
}

// Each task owns a range of the table's rows, so additions to a row keep their order.
static void scatter_range(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Call *call = context;
    const int32_t *ids = input_ints(call, 0);
    int64_t count = call->step->inputs[1].type.dims[0], width = call->step->inputs[1].type.dims[1];
    for (int64_t i = 0; i < count; i++) {
        if (ids[i] < begin || ids[i] >= end) continue;
        float *row = output(call, 0) + ids[i] * width;
        call->kernels->combine(width, row, 1, row, 1, input(call, 1) + i * width);
    }
}

void run_scatter_add_rows(const Call *call) {
    int64_t rows = call->step->node->type.dims[0];
    run_ranges(call->machine, rows, divide_up(type_count(call->step->inputs[1].type), rows), scatter_range, call);
}
