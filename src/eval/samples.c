#include "eval/samples.h"

#include "base/progress.h"
#include "engine/generate.h"

static const char *const prompts[] = {
    "The largest ocean on Earth is", "Water freezes at",         "The day after Monday is",
    "The opposite of tall is",       "If 3 + x = 10, then x is",
};

static bool show_sample(Decoder *decoder, Request request, const char *prompt) {
    AUTO(ints_free) Ints ids = {0};
    AUTO(text_free) Text text = {0};
    Finish finish;
    PUSH(&ids, request.tokenizer->special[TOKEN_BOS]);
    if (!tokenizer_encode(request.tokenizer, slice_of(prompt), &ids)) return false;
    if ((int64_t)ids.count >= request.context) return true;
    if (!generate(decoder, request, &ids, &finish)) return false;
    tokenizer_decode(request.tokenizer, ids.items + 1, ids.count - 1, &text);
    for (size_t i = 0; i < text.count; i++)
        if ((unsigned char)text.items[i] < ' ') text.items[i] = ' ';
    note("sample: %s", text.items);
    return true;
}

bool show_samples(const Model *model, const Tokenizer *tokenizer) {
    Decoder *decoder = decoder_new(model);
    Request request = {
        tokenizer, {.top_p = 1}, .max_tokens = 16, .context = model->config.context, .random = &(Random){0}};
    bool ok = true;
    for (int i = 0; i < COUNT_OF(prompts) && ok; i++) ok = show_sample(decoder, request, prompts[i]);
    decoder_free(decoder);
    return ok;
}
