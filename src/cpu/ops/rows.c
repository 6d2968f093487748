// RMS norm and rotary embedding: independent work on each row.
#include <math.h>

#include "cpu/steps.h"

static int64_t row_width(const Call *call) { return call->step->node->type.dims[call->step->node->type.rank - 1]; }

static void run_rows(const Call *call, RangeTask task) {
    run_ranges(call->machine, type_count(call->step->node->type) / row_width(call), row_width(call), task, call);
}

static float inverse_rms(const Call *call, int64_t width, const float *x) {
    return 1 / sqrtf(call->kernels->dot(width, x, x) / (float)width + call->step->node->attributes.norm.epsilon);
}

static void norm_rows(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Call *call = context;
    int64_t width = row_width(call);
    const float *x = input(call, 0), gain = call->step->node->attributes.norm.gain;
    float *out = output(call, 0);
    for (int64_t at = begin * width; at < end * width; at += width)
        call->kernels->scale(width, out + at, gain * inverse_rms(call, width, x + at), x + at);
}

static void norm_gradient_rows(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Call *call = context;
    int64_t width = row_width(call);
    const float *x = input(call, 0), *dy = input(call, 1), gain = call->step->node->attributes.norm.gain;
    float *out = output(call, 0);
    for (int64_t at = begin * width; at < end * width; at += width) {
        float inverse = inverse_rms(call, width, x + at);
        float along_x = call->kernels->dot(width, x + at, dy + at) / (float)width * inverse * inverse;
        call->kernels->combine(width, out + at, gain * inverse, dy + at, -gain * inverse * along_x, x + at);
    }
}

static void rope_rows(const void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Call *call = context;
    int64_t width = row_width(call), heads = call->step->node->type.dims[1];
    const float *x = input(call, 0), *cos = input(call, 1), *sin = input(call, 2);
    float *out = output(call, 0);
    for (int64_t row = begin; row < end; row++) {
        int64_t angles = row / heads * (width / 2);
        call->kernels->rope(width / 2, out + row * width, x + row * width, cos + angles, sin + angles);
    }
}

void run_rms_norm(const Call *call) { run_rows(call, norm_rows); }

void run_rms_norm_gradient(const Call *call) { run_rows(call, norm_gradient_rows); }

void run_rope(const Call *call) { run_rows(call, rope_rows); }
