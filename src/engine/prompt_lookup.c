// Finds the longest earlier occurrence of a text's end, and estimates how far what followed it will repeat.
#include "engine/prompt_lookup.h"

// Each class has the matches of up to `longest` tokens. `chance` is that of a right guess, before any evidence.
static const struct {
    int64_t longest;
    double chance;
} CLASSES[MATCH_CLASSES] = {{1, 0.15}, {2, 0.3}, {3, 0.4}, {5, 0.5}, {9, 0.65}, {15, 0.8}, {INT64_MAX, 0.9}};
static const double PRIOR_GUESSES = 4; // what that chance is worth
static const double FADE = 0.95;       // what a guess keeps of its weight, at each later one of its class

static int class_of(int64_t match) {
    int index = 0;
    while (CLASSES[index].longest < match) index++;
    return index;
}

// How many tokens before `end` are the same as those before `count`.
static int64_t match_before(const int32_t *tokens, int64_t end, int64_t count) {
    int64_t match = 0;
    while (match < MIN(end, LONGEST_MATCH) && tokens[end - 1 - match] == tokens[count - 1 - match]) match++;
    return match;
}

void prompt_lookup_draft(PromptLookup *lookup, const Ints *tokens) {
    int64_t count = (int64_t)tokens->count;
    int64_t source = 0; // where the drafts are copied from. Of equal matches, the latest wins
    lookup->match = 0;
    for (int64_t end = count - 1; end > 0 && lookup->match < LONGEST_MATCH; end--) {
        int64_t match = match_before(tokens->items, end, count);
        if (match <= lookup->match) continue;
        lookup->match = match;
        source = end;
    }
    // A copy that reaches the end of the text starts over, as a repeating pattern does.
    for (int64_t i = 0; i < MAX_DRAFTS; i++) lookup->drafts[i] = tokens->items[source + i % (count - source)];
}

static double chance_after(const PromptLookup *lookup, int64_t match) {
    int index = class_of(match);
    double hits = lookup->hits[index] + PRIOR_GUESSES * CLASSES[index].chance;
    return hits / (lookup->guesses[index] + PRIOR_GUESSES);
}

double prompt_lookup_expected(const PromptLookup *lookup, int64_t count) {
    if (lookup->match == 0) return 0;
    double expected = 0;
    double all_right = 1; // the chance that the drafts so far are
    for (int64_t i = 0; i < count; i++) {
        all_right *= chance_after(lookup, lookup->match + i); // each right draft makes the match longer
        expected += all_right;
    }
    return expected;
}

void prompt_lookup_learn(PromptLookup *lookup, const int32_t *tokens, int64_t count) {
    bool is_right = lookup->match > 0;
    for (int64_t i = 0; i < MIN(count, MAX_DRAFTS) && is_right; i++) {
        int index = class_of(lookup->match + i);
        is_right = tokens[i] == lookup->drafts[i];
        lookup->guesses[index] = FADE * lookup->guesses[index] + 1;
        lookup->hits[index] = FADE * lookup->hits[index] + is_right;
    }
    lookup->match = 0;
}
