#include "eval/score.h"
#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"

static void print_table(const Tokenizer *tokenizer, const Ints *ids, const float *logprobs) {
    for (size_t i = 1; i < ids->count; i++) {
        printf("%10.5f %7d", logprobs[i - 1], ids->items[i]);
        if (tokenizer) {
            AUTO(text_free) Text text = {0};
            tokenizer_decode(tokenizer, &ids->items[i], 1, &text);
            AUTO_JSON json_t *quoted = json_stringn(text.items, text.count);
            fputs("  ", stdout);
            json_dumpf(quoted, stdout, JSON_ENCODE_ANY);
        }
        putchar('\n');
    }
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "base"};
    PromptFlags prompt = {0};
    declare_prompt(flags, &prompt);
    declare_inference(flags, &loaded);
    AUTO(ints_free) Ints ids = {0};
    if (!flags_parse(flags) || !loaded_open_with_prompt(&loaded, prompt, &ids)) return false;
    AUTO_FREE float *logprobs = NEW(float, ids.count);
    if (!score_sequence(loaded.model, &ids, logprobs)) return false;
    if (!flags->json) {
        print_table(loaded.tokenizer, &ids, logprobs);
        return true;
    }
    json_t *list = json_array();
    for (size_t i = 0; i + 1 < ids.count; i++) json_array_append_new(list, json_from_double(logprobs[i]));
    print_json(json_pack("{s:o, s:o}", "logprobs", list, "ids", json_from_ids(ids.items, ids.count)));
    return true;
}

const Command score_command = {"score", "print the log-probability of each token after the first",
                               "nanochat score --prompt 'The sky is blue'", run};
