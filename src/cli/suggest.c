#include "cli/suggest.h"

void suggest(Suggestion *suggestion, Slice candidate) {
    Slice word = suggestion->word;
    AUTO_FREE size_t *row = NEW(size_t, candidate.size + 1); // of edit distances
    for (size_t j = 0; j <= candidate.size; j++) row[j] = j;
    for (size_t i = 0; i < word.size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < candidate.size; j++) {
            size_t replaced = diagonal + (word.data[i] != candidate.data[j]);
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], diagonal) + 1);
        }
    }
    bool abbreviates = word.size > 2 && word.size < candidate.size && !memcmp(word.data, candidate.data, word.size);
    size_t distance = abbreviates ? 1 : row[candidate.size];
    if (distance > 1 + word.size / 4 || (suggestion->nearest.data && distance >= suggestion->distance)) return;
    suggestion->nearest = candidate;
    suggestion->distance = distance;
}
