// RoPE turns channels i and i + D/2 of a query or key together, by the angle position * frequency[i].
//
// A row for each position of a 128k context would take hundreds of megabytes. So a table stops after one lap of 8192
// positions, and then has a row for the start of each lap. A later position's angle is the sum of two rows' angles.
#include "model/rope.h"

#include <math.h>

#include "graph/ops.h"

enum { LAP_BITS = 13, LAP = 1 << LAP_BITS };

// Rounding applies to the whole angle's cosine and sine, so a model that rounds them needs a row for each position.
static bool has_laps(const Config *config) { return config->context > LAP && !config->rounds_rotary; }

void rope_declare_tables(Model *model) {
    const Config *config = &model->config;
    int64_t rows = has_laps(config) ? LAP + divide_up(config->context, LAP) : config->context;
    for (int64_t layer = 0; layer < config->layers; layer++) {
        LayerConfig layer_config = config_layer(config, layer);
        Variable **table = &model->rope[layer_config.rope_table];
        if (layer_config.has_rope && !*table) *table = variable_new(model->device, TYPE(F32, rows, config->head_dim));
    }
}

static float scale_frequency(RopeScaling scaling, float frequency) {
    if (scaling.factor == 0) return frequency;
    float slowed = frequency / (float)scaling.factor;
    if (!scaling.original_context) return slowed;
    double turns = (double)scaling.original_context * frequency / (2 * M_PI);
    if (turns <= scaling.low_turns) return slowed;
    if (turns >= scaling.high_turns) return frequency;
    double kept = (turns - scaling.low_turns) / (scaling.high_turns - scaling.low_turns);
    return (float)(kept * frequency + (1 - kept) * slowed);
}

float rope_frequency(const Config *config, RopeTable table, int64_t pair) {
    double base = table == ROPE_TABLE_LOCAL ? config->local_rope_base : config->rope_base;
    int64_t pairs = config->head_dim / 2;
    float frequency = 1 / powf((float)base, (float)pair / (float)pairs);
    return table == ROPE_TABLE_LOCAL ? frequency : scale_frequency(config->rope_scaling, frequency);
}

// The angles are rounded to f32 as PyTorch's are, which shows at late positions.
static void fill_row(const Config *config, const float *frequencies, int64_t position, float *row) {
    int64_t half = config->head_dim / 2;
    for (int64_t i = 0; i < half; i++) {
        float angle = (float)position * frequencies[i];
        row[i] = cosf(angle);
        row[half + i] = (float)config->architecture->rope * sinf(angle);
    }
    if (!config->rounds_rotary) return;
    for (int64_t i = 0; i < config->head_dim; i++) row[i] = bf16_to_float(bf16_from_float(row[i]));
}

static bool write_table(const Model *model, RopeTable table) {
    const Config *config = &model->config;
    int64_t half = config->head_dim / 2;
    AUTO_FREE float *frequencies = NEW(float, half);
    for (int64_t i = 0; i < half; i++) frequencies[i] = rope_frequency(config, table, i);

    Variable *variable = model->rope[table];
    float *rows = pages_new(type_bytes(variable->type));
    if (!rows) return false;
    for (int64_t row = 0; row < variable->type.dims[0]; row++) {
        bool starts_lap = has_laps(config) && row >= LAP;
        int64_t position = starts_lap ? (row - LAP) * LAP : row;
        fill_row(config, frequencies, position, rows + row * config->head_dim);
    }
    bool ok = variable_write(variable, rows);
    pages_free(rows, type_bytes(variable->type));
    return ok;
}

bool rope_write_tables(const Model *model) {
    for (RopeTable table = 0; table < ROPE_TABLES; table++)
        if (model->rope[table] && !write_table(model, table)) return false;
    return true;
}

// The cosine and sine of a + b, from those of a and of b. Each is [T, D].
static Value add_angles(Value a, Value b) {
    int64_t half = a->type.dims[1] / 2;
    Value cos_a = op_slice(a, 1, 0, half), sin_a = op_slice(a, 1, half, half);
    Value cos_b = op_slice(b, 1, 0, half), sin_b = op_slice(b, 1, half, half);
    Value cos_cos = op_mul(cos_a, cos_b), sin_sin = op_mul(sin_a, sin_b);
    Value sin_cos = op_mul(sin_a, cos_b), cos_sin = op_mul(cos_a, sin_b);
    Value cos = op_sub(cos_cos, sin_sin);
    Value sin = op_add(sin_cos, cos_sin);
    return op_concat((Value[]){cos, sin}, 2, 1);
}

Value rope_angles(const Model *model, RopeTable table, Value positions, bool count_from_zero) {
    const Config *config = &model->config;
    Value rows = graph_read(positions->graph, model->rope[table]);
    int64_t length = positions->type.dims[0];
    int64_t plain_rows = has_laps(config) ? LAP : config->context;
    if (count_from_zero && length <= plain_rows) return op_slice(rows, 0, 0, length);
    if (!has_laps(config)) return op_gather_rows(rows, positions);

    Value laps = op_shift_right(positions, op_scalar_like(positions, LAP_BITS));
    Value within_lap = op_and(positions, op_scalar_like(positions, LAP - 1));
    Value lap_angles = op_gather_rows(rows, op_offset(laps, LAP));
    return add_angles(lap_angles, op_gather_rows(rows, within_lap));
}
