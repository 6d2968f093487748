// Lists a model's tensors as llama.cpp wants them, and then converts and writes them a row at a time.
#include "checkpoint/export_gguf.h"

#include "checkpoint/export_gguf_tokenizer.h"
#include "checkpoint/load.h"
#include "formats/gguf.h"
#include "graph/packed_groups.h"
#include "model/create.h"
#include "model/exit.h"
#include "model/gguf_format.h"
#include "os/progress.h"

enum { QUANTIZATION_VERSION = 2 }; // of the blocks' layout

// The tensors that the file will hold.
typedef struct {
    const Checkpoint *checkpoint;
    Model *model; // only an outline: names and shapes, with no device
    ARRAY(GgufTensor) tensors;
    ARRAY(const Parameter *) parameters; // the source of each tensor; NULL for RoPE's divisors
    Strings names;
} Contents;

static void contents_free(Contents *contents) {
    model_free(contents->model);
    free(contents->tensors.items);
    free(contents->parameters.items);
    strings_free(&contents->names);
}

// As in llama.cpp's quantizer, the head gets more than 4 bits, and rows that are not whole blocks are F16.
static GgufType choose_type(const Parameter *parameter, int64_t columns, int bits) {
    if (parameter->role == ROLE_VECTOR) return GGUF_F32;
    if (bits == 16) return GGUF_BF16;
    if (columns % GGUF_BLOCK) return GGUF_F16;
    return bits == 8 || parameter->role == ROLE_HEAD ? GGUF_Q8_0 : GGUF_Q4_0;
}

// In the file every matrix is [out, in], and a table has no rows of our padding.
static void add_parameter(Contents *contents, const Parameter *parameter, int bits) {
    const Config *config = &contents->checkpoint->config;
    char *name = gguf_tensor_name(config, parameter->name);
    const int64_t *dims = parameter->type.dims;
    GgufTensor tensor = {.name = name, .rows = 1, .columns = dims[0], .is_vector = parameter->type.rank == 1};
    if (!tensor.is_vector) {
        tensor.rows = parameter->is_transposed ? dims[1] : dims[0];
        tensor.columns = parameter->is_transposed ? dims[0] : dims[1];
    }
    if (is_embedding(parameter)) tensor.rows = config->vocab_size;
    tensor.type = choose_type(parameter, tensor.columns, bits);
    PUSH(&contents->names, name);
    PUSH(&contents->tensors, tensor);
    PUSH(&contents->parameters, parameter);
}

static void list_tensors(Contents *contents, int bits) {
    const Config *config = &contents->checkpoint->config;
    for (size_t i = 0; i < contents->model->parameters.count; i++) {
        const Parameter *parameter = &contents->model->parameters.items[i];
        if (!is_exit_gate(parameter)) add_parameter(contents, parameter, bits); // llama.cpp has no early exit
    }
    if (!gguf_needs_rope_divisors(config)) return;
    GgufTensor divisors = {
        .name = "rope_freqs.weight", .type = GGUF_F32, .rows = 1, .columns = config->head_dim / 2, .is_vector = true};
    PUSH(&contents->tensors, divisors);
    PUSH(&contents->parameters, NULL);
}

static void note_fallbacks(const Contents *contents) {
    size_t count = 0;
    for (size_t i = 0; i < contents->tensors.count; i++)
        if (contents->tensors.items[i].type == GGUF_F16) count++;
    if (count) note("%zu matrices are left as F16, since their rows are not a multiple of %d long", count, GGUF_BLOCK);
}

// Which of our rows becomes this row of the file. Where llama.cpp's RoPE turns neighbouring channels together, each
// head of the queries and keys takes our channels in the order 0, D/2, 1, D/2 + 1...
static int64_t source_row(const Config *config, const GgufTensor *tensor, int64_t row) {
    if (!config->architecture->gguf.rope_pairs_neighbours) return row;
    if (!ends_with(tensor->name, "attn_q.weight") && !ends_with(tensor->name, "attn_k.weight")) return row;
    int64_t channel = row % config->head_dim;
    return row - channel + channel / 2 + channel % 2 * (config->head_dim / 2);
}

static void read_row(const StoredTensor *stored, const Parameter *parameter, int64_t row, float *values) {
    StoredTensor view = *stored;
    if (stored->shape.rank == 2) {
        int row_axis = parameter->is_transposed ? 1 : 0;
        int column_axis = 1 - row_axis;
        view.data += row * stored->strides[row_axis] * (int64_t)stored_size(stored->stored);
        view.shape = TYPE(F32, stored->shape.dims[column_axis]);
        view.strides[0] = stored->strides[column_axis];
    }
    tensor_read(&view, F32, values);
}

// Our 4-bit groups are Q4_0's blocks in another order, so a calibrated matrix keeps its codes and scales.
static bool copy_calibrated_row(const StoredTensor *calibrated, int64_t row, int64_t columns, uint8_t *encoded) {
    for (int64_t group = 0; group < columns / GGUF_BLOCK; group++) {
        FourBitGroup found = read_four_bit_group(calibrated->data, calibrated->shape, row, group);
        uint8_t *block = encoded + gguf_row_bytes(GGUF_Q4_0, group * GGUF_BLOCK);
        if (!gguf_store_q4_block(bf16_to_float(found.scale), found.codes, block)) return false;
    }
    return true;
}

static bool write_parameter(NewFile *file, const Checkpoint *checkpoint, const Parameter *parameter,
                            const GgufTensor *tensor) {
    const Config *config = &checkpoint->config;
    const GgufFormat *format = &config->architecture->gguf;
    const StoredTensor *stored = tensors_find(&checkpoint->weights, parameter->name);
    const StoredTensor *calibrated = find_packed(&checkpoint->calibrated, parameter);
    size_t row_bytes = gguf_row_bytes(tensor->type, tensor->columns);
    AUTO_FREE float *values = NEW(float, tensor->columns);
    AUTO_FREE uint8_t *encoded = NEW(uint8_t, row_bytes);
    for (int64_t row = 0; row < tensor->rows; row++) {
        int64_t our_row = source_row(config, tensor, row);
        read_row(stored, parameter, our_row, values);
        if (tensor->is_vector && format->adjust_vector)
            format->adjust_vector(config, tensor->name, values, tensor->columns);
        bool fits = calibrated ? copy_calibrated_row(calibrated, our_row, tensor->columns, encoded)
                               : gguf_encode_row(tensor->type, values, tensor->columns, encoded);
        if (!fits)
            return fail("%s: %s has a weight that is not finite, or too large to quantize", checkpoint->path,
                        parameter->name);
        new_file_write(file, encoded, row_bytes);
    }
    tensor_drop_pages(stored); // so that only one tensor is in memory at a time
    return true;
}

static void write_rope_divisors(NewFile *file, const Config *config, const GgufTensor *tensor) {
    AUTO_FREE float *divisors = NEW(float, tensor->columns);
    gguf_rope_divisors(config, divisors);
    new_file_write(file, divisors, tensor->columns * sizeof *divisors);
}

static bool write_tensors(NewFile *file, const Contents *contents) {
    for (size_t i = 0; i < contents->tensors.count && !file->error; i++) {
        const GgufTensor *tensor = &contents->tensors.items[i];
        const Parameter *parameter = contents->parameters.items[i];
        if (!parameter)
            write_rope_divisors(file, &contents->checkpoint->config, tensor);
        else if (!write_parameter(file, contents->checkpoint, parameter, tensor))
            return false;
        gguf_end_tensor(file, tensor);
    }
    return true;
}

// llama.cpp's number for the type that most of the file has.
static int file_type(int bits) {
    enum { MOSTLY_Q4_0 = 2, MOSTLY_Q8_0 = 7, MOSTLY_BF16 = 32 };
    if (bits == 16) return MOSTLY_BF16;
    return bits == 8 ? MOSTLY_Q8_0 : MOSTLY_Q4_0;
}

static json_t *model_metadata(const Config *config, int bits) {
    AUTO_JSON json_t *keys = config_to_gguf(config);
    if (!keys) return NULL;
    const char *architecture = config->architecture->gguf.name;
    json_t *metadata = json_pack("{s:s, s:s}", "general.architecture", architecture, "general.type", "model");
    set_integer_key(metadata, "general.file_type", file_type(bits));
    set_integer_key(metadata, "general.quantization_version", QUANTIZATION_VERSION);
    const char *key;
    json_t *value;
    json_object_foreach(keys, key, value) {
        AUTO_FREE char *full_key = format_string("%s.%s", architecture, key);
        json_object_set(metadata, full_key, value);
    }
    return metadata;
}

// Transformers heeds these only with do_sample.
static void add_sampling_defaults(const json_t *generation_config, json_t *metadata) {
    static const struct {
        const char *source, *key;
    } SETTINGS[] = {{"temperature", "general.sampling.temp"},
                    {"top_k", "general.sampling.top_k"},
                    {"top_p", "general.sampling.top_p"}};
    if (!json_is_true(json_member(generation_config, "do_sample"))) return;
    for (int i = 0; i < COUNT_OF(SETTINGS); i++) {
        json_t *value = json_member(generation_config, SETTINGS[i].source);
        if (json_is_number(value)) json_object_set(metadata, SETTINGS[i].key, value);
    }
}

bool gguf_can_hold(const Config *config) {
    AUTO_JSON json_t *keys = config_to_gguf(config);
    return keys != NULL;
}

bool export_gguf(Export job, GgufOptions options) {
    const Config *config = &job.checkpoint->config;
    AUTO_JSON json_t *metadata = model_metadata(config, options.bits);
    if (!metadata) return false;
    if (is_folder(options.path) || ends_with(options.path, "/"))
        return fail("%s is a folder: give --output a file's name, such as model.gguf", options.path);
    if (!export_may_write(job, options.path)) return false;
    if (!add_gguf_tokenizer(job, options.pre_tokenizer, metadata)) return false;
    add_sampling_defaults(job.tokenizer->generation_config, metadata);

    AUTO(contents_free) Contents contents = {.checkpoint = job.checkpoint};
    contents.model = model_outline(config, NULL, (ModelOptions){0});
    if (!checkpoint_fits(job.checkpoint, contents.model)) return false;
    list_tensors(&contents, options.bits);
    note_fallbacks(&contents);

    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, options.path)) return false;
    gguf_write_header(&file, metadata, contents.tensors.items, contents.tensors.count);
    return write_tensors(&file, &contents) && new_file_commit(&file);
}
