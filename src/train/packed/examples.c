// Measures examples, and sums up the scores of pairs.
#include "train/packed/examples.h"

#include <math.h>

#include "formats/json.h"

static Sequence sequence_of(const Chats *chats, size_t index) {
    Chat chat = chats->chats.items[index];
    return (Sequence){.tokens = chats->tokens.items + chat.begin, .size = chat.size};
}

ExampleList examples_of(const Pairs *pairs) {
    const Chats *chats = &pairs->chosen, *rejected = &pairs->rejected;
    ExampleList examples = {0};
    for (size_t i = 0; i < chats->chats.count; i++) {
        Example example = {.sequences = {sequence_of(chats, i)}, .count = 1};
        if (rejected->chats.count) {
            example.sequences[REJECTED] = sequence_of(rejected, i);
            example.count = PAIR;
        }
        PUSH(&examples, example);
    }
    return examples;
}

void thin_examples(ExampleList *examples, int64_t max_tokens) {
    int64_t tokens = examples_tokens(examples);
    if (tokens <= max_tokens) return;
    size_t kept = (size_t)ceil((double)examples->count * (double)max_tokens / (double)tokens);
    for (size_t i = 0; i < kept; i++) examples->items[i] = examples->items[i * examples->count / kept];
    examples->count = kept;
}

int64_t shared_inputs(Sequence a, Sequence b) {
    int64_t inputs = MIN(a.size, b.size) - 1, same = 0;
    while (same < inputs && masked_token_id(a.tokens[same]) == masked_token_id(b.tokens[same])) same++;
    return same;
}

int64_t example_targets(const Example *example) {
    int64_t targets = 0;
    for (int i = 0; i < example->count; i++) {
        Sequence sequence = example->sequences[i];
        for (int32_t t = 1; t < sequence.size; t++) targets += masked_token_loss_mask(sequence.tokens[t]);
    }
    return targets;
}

int64_t example_tokens(const Example *example) {
    int64_t tokens = 0;
    for (int i = 0; i < example->count; i++) tokens += example->sequences[i].size - 1;
    return tokens;
}

int64_t example_length(const Example *example, Sequence previous) {
    int64_t length = example_tokens(example);
    for (int i = 0; i < example->count; i++) {
        length -= shared_inputs(previous, example->sequences[i]);
        previous = example->sequences[i];
    }
    return length;
}

int64_t examples_tokens(const ExampleList *examples) {
    int64_t tokens = 0;
    for (size_t i = 0; i < examples->count; i++) tokens += example_tokens(&examples->items[i]);
    return tokens;
}

static void add_metric(json_t *metrics, const char *prefix, const char *name, double value) {
    AUTO_FREE char *full_name = format_string("%s%s", prefix, name);
    json_object_set_new(metrics, full_name, json_from_double(value));
}

double add_reward_metrics(json_t *metrics, const char *prefix, const ExampleList *pairs, const ExampleScore *scores,
                          double beta) {
    double chosen_sum = 0, rejected_sum = 0, right = 0, loss = 0;
    for (size_t i = 0; i < pairs->count; i++) {
        double chosen = beta * (scores[i].log_probabilities[CHOSEN] - pairs->items[i].reference[CHOSEN]);
        double rejected = beta * (scores[i].log_probabilities[REJECTED] - pairs->items[i].reference[REJECTED]);
        double margin = chosen - rejected;
        chosen_sum += chosen;
        rejected_sum += rejected;
        right += margin > 0;
        loss += fmax(-margin, 0) + log1p(exp(-fabs(margin))); // -log sigmoid, in a form that cannot overflow
    }
    double count = (double)pairs->count;
    add_metric(metrics, prefix, "reward_accuracy", right / count);
    add_metric(metrics, prefix, "reward_margin", (chosen_sum - rejected_sum) / count);
    add_metric(metrics, prefix, "reward_chosen", chosen_sum / count);
    add_metric(metrics, prefix, "reward_rejected", rejected_sum / count);
    return loss / count;
}
