// A model's description: our metadata, upstream's, or Transformers' config.json. The second part is the header of its
// safetensors file, and the third an index of shards.
#include "checkpoint/checkpoint.h"
#include "checkpoint/revisions.h"
#include "fuzz/fuzz.h"
#include "model/create.h"
#include "model/stats.h"

bool fuzz_model(Slice input) {
    Slice description = take_part(&input), header = take_part(&input);
    AUTO(text_free) Text weights = {0};
    text_append(&weights, &(uint64_t){header.size}, 8);
    text_append(&weights, header.data, header.size);
    text_printf(&weights, "%256s", "");
    bool is_transformers = memmem(description.data, description.size, "model_type", strlen("model_type"));
    scratch_file(is_transformers ? "config.json" : "meta_1.json", description);
    if (input.size) scratch_file("model.safetensors.index.json", input);
    const char *path = scratch_file(is_transformers && !input.size ? "model.safetensors" : "model_1.safetensors",
                                    text_slice(&weights));
    AUTO(checkpoint_close) Checkpoint checkpoint = {0};
    if (!checkpoint_open(&checkpoint, (ModelChoice){.path = path, .step = -1})) return false;
    AUTO_JSON json_t *written = config_to_json(&checkpoint.config);
    REQUIRE(config_from_json(written, checkpoint.config.architecture, &(Config){0}));
    json_decref(config_to_upstream(&checkpoint.config, &(const char *){NULL}));
    REQUIRE(model_stats(&checkpoint.config).parameters > 0);
    checkpoint_fingerprint(&checkpoint);
    Model *model = model_outline(&checkpoint.config, NULL, (ModelOptions){.weight_bits = checkpoint.weight_bits});
    checkpoint_fits(&checkpoint, model);
    model_free(model);
    return true;
}
