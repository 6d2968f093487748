// `nanochat score`: the log-probability that a model gives each token of a text, from one forward pass.
#include "eval/score.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/prompt.h"

// The text is quoted as a JSON string, so that spaces and control characters show.
static void print_token_text(const Tokenizer *tokenizer, int32_t token) {
    AUTO(text_free) Text text = {0};
    tokenizer_decode(tokenizer, &token, 1, &text);
    AUTO_JSON json_t *quoted = json_stringn(text.items, text.count);
    fputs("  ", stdout);
    json_dumpf(quoted, stdout, JSON_ENCODE_ANY);
}

// Nothing predicts the first token, so logprobs[i - 1] belongs to token i. `tokenizer` may be NULL.
static void print_table(const Tokenizer *tokenizer, const Ints *ids, const float *logprobs) {
    for (size_t i = 1; i < ids->count; i++) {
        printf("%10.5f %7d", logprobs[i - 1], ids->items[i]);
        if (tokenizer) print_token_text(tokenizer, ids->items[i]);
        putchar('\n');
    }
}

static json_t *scores_to_json(const Ints *ids, const float *logprobs) {
    json_t *list = json_array();
    for (size_t i = 1; i < ids->count; i++) json_array_append_new(list, json_from_double(logprobs[i - 1]));
    return json_pack("{s:o, s:o}", "logprobs", list, "ids", json_from_ids(ids->items, ids->count));
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "base", .chips = CHIPS_ONE};
    PromptFlags prompt = {0};
    declare_prompt(flags, &prompt);
    declare_inference(flags, &loaded);
    if (!flags_parse(flags)) return false;
    loaded.only_scores = true;
    loaded.has_no_cache = true;

    AUTO(ints_free) Ints ids = {0};
    if (!loaded_open_with_prompt(&loaded, prompt, &ids)) return false;
    AUTO_FREE float *logprobs = NEW(float, ids.count);
    if (!score_sequence(loaded.model, &ids, logprobs)) return false;

    if (flags->json)
        print_json(scores_to_json(&ids, logprobs));
    else
        print_table(loaded.tokenizer, &ids, logprobs);
    return true;
}

const Command score_command = {
    .name = "score",
    .summary = "print the log-probability of each token after the first",
    .example = "nanochat score --prompt 'The sky is blue'",
    .run = run,
};
