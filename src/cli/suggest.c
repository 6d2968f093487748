// Ranks candidates by their edit distance from the word that was typed.
#include "cli/suggest.h"

// The Levenshtein distance: the fewest insertions, deletions and replacements that turn `a` into `b`. This is the usual
// dynamic program, keeping one row of its table. After i rounds, row[j] is the distance from a[:i] to b[:j].
static size_t edit_distance(Slice a, Slice b) {
    AUTO_FREE size_t *row = NEW(size_t, b.size + 1);
    for (size_t j = 0; j <= b.size; j++) row[j] = j;
    for (size_t i = 0; i < a.size; i++) {
        size_t diagonal = row[0]; // row[j] as the last round left it
        row[0] = i + 1;
        for (size_t j = 0; j < b.size; j++) {
            size_t by_replacing = a.data[i] == b.data[j] ? diagonal : diagonal + 1;
            size_t by_inserting = row[j] + 1;
            size_t by_deleting = row[j + 1] + 1;
            diagonal = row[j + 1];
            row[j + 1] = MIN(by_replacing, MIN(by_inserting, by_deleting));
        }
    }
    return row[b.size];
}

// Such as "temp" for "temperature".
static bool is_abbreviation(Slice word, Slice candidate) {
    return word.size >= 3 && word.size < candidate.size && memcmp(word.data, candidate.data, word.size) == 0;
}

void suggest(Suggestion *suggestion, Slice candidate) {
    Slice word = suggestion->word;
    size_t distance = is_abbreviation(word, candidate) ? 1 : edit_distance(word, candidate);
    size_t max_distance = 1 + word.size / 4; // a longer word may have more typos
    if (distance > max_distance) return;
    if (suggestion->nearest.data && distance >= suggestion->distance) return;
    suggestion->nearest = candidate;
    suggestion->distance = distance;
}
