// What makes one family of models. Each family is a file in architectures/ that fills in an Architecture, and a row in
// architectures/table.c. The rest of the program asks these members, and never which family it has.
#pragma once

#include "formats/json.h"
#include "graph/graph.h"
#include "model/training_defaults.h"

typedef struct Architecture Architecture;
typedef struct Config Config;           // config.h
typedef struct LayerConfig LayerConfig; // config.h
typedef struct Model Model;             // model.h
typedef struct Pass Pass;               // pass.h
typedef struct Residual Residual;       // pass.h

// Which way the rotary position embedding (RoPE) turns each pair of channels. The value is the sign of the sines.
typedef enum { ROPE_USUAL = -1, ROPE_NONE = 0, ROPE_REVERSED = 1 } RopeDirection;

// A part of a tensor's name that another program spells differently.
typedef struct {
    const char *ours, *theirs;
} TensorRename;

// How Transformers stores the family.
typedef struct {
    const char *class_name;
    // Fills in `config` from config.json. A setting that would change the arithmetic is refused if we lack it.
    bool (*read_config)(const json_t *config_json, Config *config);
    // Adds the family's keys to config.json. It fails, saying why, if they cannot express this model.
    bool (*write_config)(const Config *config, json_t *config_json);
    const TensorRename *renames; // ended by {0}; NULL if the names are the same
    const char *omitted_prefix;  // of every name but the head's, which some files leave out; may be NULL
    // The model_type of a model that has this one for its text, and more for images; may be NULL. We load only the text
    // model. read_config gets the whole config.json.
    const char *multimodal_type;
} TransformersFormat;

// How llama.cpp stores the family. gguf_format.h has what families share.
typedef struct {
    const char *name; // llama.cpp's; NULL if it has no such architecture
    // Adds the family's keys to the sizes that every model has. It fails, saying why, if llama.cpp can't run this
    // model.
    bool (*write_keys)(const Config *config, json_t *keys);
    const TensorRename *renames; // where Llama's do not serve; ended by {0}, or NULL
    // Changes a norm's weight or a bias to what llama.cpp expects under that name, which is its own. May be NULL.
    void (*adjust_vector)(const Config *config, const char *name, float *values, int64_t count);

    // What llama.cpp's code for the family does.
    bool rope_pairs_neighbours; // its RoPE turns channels 2i and 2i + 1 together, where ours turns i and i + D/2
    bool has_rope_divisors;     // it can do Llama 3's RoPE scaling
    bool has_windows;           // it can slide a window
} GgufFormat;

// What the user chooses of a new model.
typedef struct {
    int64_t vocab_size, layers, width, heads, kv_heads, head_dim, context;
    const char *window_pattern; // NULL for the architecture's own
} ModelSizes;

struct Architecture {
    const char *name; // in our checkpoints, and Transformers' model_type

    // The model. N is the number of tokens in a pass, and C the model's width.
    void (*declare)(Model *model);                                  // lists the parameters
    Value (*embed)(const Pass *pass);                               // the first layer's input, [N, C]
    void (*layer)(const Pass *pass, int layer, Residual *residual); // one block of attention and MLP
    Value (*finish)(const Pass *pass, Residual residual);           // the head's input, [N, C]
    const char *embedding;                                          // the name of the table that a tied head shares
    bool has_inputs_first;                                          // the layers' matrices are [in, out], not [out, in]
    RopeDirection rope;

    // Its rules for a Config. Either function may be NULL.
    bool (*check_config)(const Config *config);
    void (*adjust_layer)(const Config *config, int64_t layer, LayerConfig *layer_config); // see config_layer
    bool window_follows_context; // trained on longer rows, it attends to all of them; see config_extend_context

    TransformersFormat transformers;
    GgufFormat gguf;
    bool is_upstreams;                // upstream's code runs it, so it gets upstream's default tag and export format
    const TrainingDefaults *training; // for a model that is already trained

    // Pretraining from scratch. Both are NULL if the family only loads.
    bool (*fresh_config)(const Architecture *self, ModelSizes sizes, Config *config);
    const TrainingDefaults *fresh_training;
};
