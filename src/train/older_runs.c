// Recognises the runs that release 0.1.0 began under its own defaults.
#include "train/older_runs.h"

#include "model/architectures/table.h"
#include "train/options.h"

static bool has_rate(const json_t *recipe, const char *name, double rate) {
    return json_number_value(json_object_get(recipe, name)) == rate;
}

void keep_older_rates(const Checkpoint *saved, LearningRates given, LearningRates *decided) {
    const json_t *recipe = json_object_get(saved->meta, "recipe");
    LearningRates older = rates_or(given, NANOCHAT.training->rates);
    bool has_older = has_rate(recipe, "embedding_lr", older.embedding) &&
                     has_rate(recipe, "unembedding_lr", older.unembedding) &&
                     has_rate(recipe, "matrix_lr", older.matrix) && has_rate(recipe, "scalar_lr", older.scalar);
    if (has_older) *decided = older;
}

void keep_older_windows(const Checkpoint *saved, const Config *start, Config *config) {
    Config older = *start;
    older.context = config->context;
    AUTO_JSON json_t *older_json = config_to_json(&older);
    AUTO_JSON json_t *saved_json = config_to_json(&saved->config);
    if (json_equal(older_json, saved_json)) *config = older;
}

void keep_older_split(const json_t *saved_data, Chats *chats, Chats *held_out) {
    json_int_t kept = json_integer_value(json_object_get(saved_data, "conversations"));
    while ((json_int_t)chats->chats.count > MAX(1, kept)) {
        chats->chats.count--;
        if (held_out) chats_add_copy(held_out, chats, chats->chats.items[chats->chats.count]);
    }
}
