// Loads a tokenizer or learns one, and always says which. It never replaces one.
#include "train/stages/pretrain_tokenizer.h"

#include "os/progress.h"
#include "tokenizer/store.h"
#include "train/stages/sizing.h"
#include "train/tokenizer_training.h"

enum { MAX_MISFIT = 4 }; // a vocabulary within this factor of the best size does about as well

static Tokenizer *learn_and_save(const PretrainData *data, const char *folder, int64_t vocab_size, int64_t threads,
                                 bool saves) {
    if (saves && !make_writable_folder(folder)) return NULL;
    Tokenizer *tokenizer = train_tokenizer_on_sample(&data->survey, vocab_size, threads);
    if (!tokenizer) return NULL;
    AUTO_FREE char *appeared = tokenizer_file_in(folder); // from another run, in the meantime
    if (appeared) {
        tokenizer_free(tokenizer);
        return tokenizer_load(appeared);
    }
    AUTO_FREE char *path = path_join(folder, TOKENIZER_FILE);
    if (saves && !tokenizer_save(tokenizer, path)) {
        tokenizer_free(tokenizer);
        return NULL;
    }
    note("There was no tokenizer, so one of %d tokens is learned from the text: %s", tokenizer_size(tokenizer), path);
    return tokenizer;
}

Tokenizer *find_or_learn_tokenizer(PretrainData *data, const TrainOptions *options, const char *resumed_folder,
                                   double flops, bool is_first_host) {
    if (options->tokenizer) return tokenizer_load(options->tokenizer);
    AUTO_FREE char *folder = base_dir_path("tokenizer");
    AUTO_FREE char *file = tokenizer_file_in(folder);
    if (!file && resumed_folder) file = tokenizer_file_in(resumed_folder);
    if (!file && !pretrain_data_survey(data)) return NULL;
    int64_t best_size = choose_vocab_size((double)data->survey.bytes, flops);
    if (!file) return learn_and_save(data, folder, best_size, options->device.threads, is_first_host);

    Tokenizer *tokenizer = tokenizer_load(file);
    if (!tokenizer) return NULL;
    int64_t size = tokenizer_size(tokenizer);
    note("Using the tokenizer of %lld tokens in %s", (long long)size, file);
    bool is_misfit = size > MAX_MISFIT * best_size || best_size > MAX_MISFIT * size;
    if (is_misfit && data->survey.bytes && !resumed_folder)
        note(
            "About %lld tokens would suit this run better: make one with `nanochat tok-train --output`, and pass it as "
            "--tokenizer",
            (long long)best_size);
    return tokenizer;
}
