// Finds the tokenizer that goes with a checkpoint, and checks that it is the model's.
#include "checkpoint/checkpoint.h"
#include "os/progress.h"
#include "tokenizer/store.h"
#include "tokenizer/transformers.h"

// A model in Transformers' format gets the tokenizer.json that Transformers would read, even if ours is there too.
static char *tokenizer_in(const char *folder, bool is_transformers) {
    AUTO_FREE char *theirs = path_join(folder, TRANSFORMERS_TOKENIZER_FILE);
    return is_transformers && is_file(theirs) ? format_string("%s", theirs) : tokenizer_file_in(folder);
}

// A folder named "tokenizer" may hold both upstream's file and ours. Each goes with its own program's models.
static char *tokenizer_in_shared(const Checkpoint *checkpoint, const char *shared) {
    AUTO_FREE char *upstreams = path_join(shared, UPSTREAM_TOKENIZER_FILE);
    if (!checkpoint->is_ours && is_file(upstreams)) return format_string("%s", upstreams);
    return tokenizer_file_in(shared);
}

// An adapter's tokenizer comes before its base's. NULL if neither has one in its folder, or in tokenizer/ there.
static char *tokenizer_beside(const Checkpoint *checkpoint) {
    char *adapters = checkpoint->adapter ? tokenizer_in(checkpoint->adapter, true) : NULL;
    if (adapters) return adapters;
    AUTO_FREE char *folder = checkpoint_folder(checkpoint);
    char *own = tokenizer_in(folder, is_folder(checkpoint->path));
    if (own) return own;
    AUTO_FREE char *below = path_join(folder, "tokenizer");
    return tokenizer_in_shared(checkpoint, below);
}

bool checkpoint_brings_tokenizer(const Checkpoint *checkpoint) {
    AUTO_FREE char *beside = tokenizer_beside(checkpoint);
    return beside && strcmp(path_name(beside), SENTENCEPIECE_FILE) != 0; // which we cannot read
}

// Ours is beside the weights. Upstream keeps one for all its models, two folders up or in the base directory.
static char *find_tokenizer(const Checkpoint *checkpoint) {
    char *beside = tokenizer_beside(checkpoint);
    if (beside) return beside;
    AUTO_FREE char *folder = checkpoint_folder(checkpoint);
    if (is_folder(checkpoint->path)) return fail_null("%s has no tokenizer.json: pass --tokenizer", folder);

    AUTO_FREE char *above = path_join(folder, "../../tokenizer");
    AUTO_FREE char *shared = is_folder(above) ? format_string("%s", above) : base_dir_path("tokenizer");
    char *found = tokenizer_in_shared(checkpoint, shared);
    if (!found) return fail_null("%s has no tokenizer beside it or in %s: pass --tokenizer", checkpoint->path, shared);
    bool is_a_guess = !is_folder(above) && !checkpoint->is_ours; // ours record which they were trained with
    if (is_a_guess) note("The model brings no tokenizer, so %s is tried. If it is another, pass --tokenizer", found);
    return found;
}

// Transformers' models often have spare rows in their embedding, and now and then lack rows for a few added tokens.
static bool has_plausible_size(const Tokenizer *tokenizer, int64_t vocab_size, bool is_models_own) {
    enum { MIN_SLACK = 64, SLACK_DIVISOR = 32 };
    int64_t spare_rows = vocab_size - tokenizer_size(tokenizer);
    if (!tokenizer_is_from_transformers(tokenizer)) return spare_rows == 0;
    if (is_models_own && spare_rows > 0) return true;
    return llabs(spare_rows) <= MAX(MIN_SLACK, vocab_size / SLACK_DIVISOR);
}

static bool check_tokenizer(const Checkpoint *checkpoint, const Tokenizer *tokenizer, const char *path) {
    const char *expected = json_text(checkpoint->meta, "tokenizer_fingerprint");
    bool is_trained_with = *expected && !strcmp(expected, tokenizer_fingerprint(tokenizer).hex);
    AUTO_FREE char *beside = tokenizer_beside(checkpoint);
    bool is_models_own = is_trained_with || (beside && !strcmp(beside, path));
    if (!has_plausible_size(tokenizer, checkpoint->config.vocab_size, is_models_own))
        return fail("%s is not the tokenizer of %s: it has %d tokens, and the model %lld", path, checkpoint->path,
                    tokenizer_size(tokenizer), (long long)checkpoint->config.vocab_size);
    if (*expected && !is_trained_with)
        return fail("%s is not the tokenizer that %s was trained with", path, checkpoint->path);
    return true;
}

// Training saves f32. The tokenizer goes into every checkpoint with the source's settings, so it takes the source's
// precision along too, for an export to go back to.
static void note_source_precision(const Checkpoint *checkpoint, Tokenizer *tokenizer) {
    const char *precision = half_precision_of(&checkpoint->weights);
    json_object_del(tokenizer->transformers_settings, SOURCE_PRECISION_KEY);
    if (!precision) return;
    if (!tokenizer->transformers_settings) tokenizer->transformers_settings = json_object();
    json_object_set_new(tokenizer->transformers_settings, SOURCE_PRECISION_KEY, json_string(precision));
}

Tokenizer *checkpoint_tokenizer(const Checkpoint *checkpoint, const char *path) {
    AUTO_FREE char *found = path ? format_string("%s", path) : find_tokenizer(checkpoint);
    if (!found) return NULL;
    bool is_transformers = is_folder(checkpoint->path);
    Tokenizer *tokenizer = tokenizer_load_for(found, is_transformers ? checkpoint->path : NULL);
    if (!tokenizer) return NULL;
    if (is_transformers) note_source_precision(checkpoint, tokenizer);
    int32_t vocab_size = (int32_t)checkpoint->config.vocab_size;
    if (check_tokenizer(checkpoint, tokenizer, found) && tokenizer_fit_to_model(tokenizer, vocab_size))
        return tokenizer;
    tokenizer_free(tokenizer);
    return NULL;
}
