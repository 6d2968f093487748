// Runs a tokenizer's splitters one inside another.
#include "tokenizer/pre_tokenizer.h"

enum { MAX_PATTERNS = 32 };

bool pre_tokenizer_compile(PreTokenizer *pre_tokenizer) {
    const Strings *patterns = &pre_tokenizer->patterns;
    if (!patterns->count) return fail("it has no pattern to split text by");
    if (patterns->count > MAX_PATTERNS) return fail("it has more than the limit of %d patterns", MAX_PATTERNS);
    for (size_t i = 0; i < patterns->count; i++) {
        Splitter *splitter = splitter_new(patterns->items[i]);
        if (!splitter) return false;
        PUSH(&pre_tokenizer->splitters, splitter);
    }
    return true;
}

void pre_tokenizer_free(PreTokenizer *pre_tokenizer) {
    for (size_t i = 0; i < pre_tokenizer->splitters.count; i++) splitter_free(pre_tokenizer->splitters.items[i]);
    free(pre_tokenizer->splitters.items);
    strings_free(&pre_tokenizer->patterns);
}

// The splitters that a piece has still to pass through, and who gets the pieces after the last.
typedef struct {
    Splitter *const *splitters;
    size_t count;
    PieceVisitor visit;
    void *context;
} Stages;

static bool run_stages(void *context, Slice text) {
    const Stages *stages = context;
    if (stages->count == 1) return splitter_run(stages->splitters[0], text, stages->visit, stages->context);
    Stages later = *stages;
    later.splitters++;
    later.count--;
    return splitter_run(stages->splitters[0], text, run_stages, &later);
}

bool pre_tokenizer_run(const PreTokenizer *pre_tokenizer, Slice text, PieceVisitor visit, void *context) {
    Stages stages = {.splitters = pre_tokenizer->splitters.items,
                     .count = pre_tokenizer->splitters.count,
                     .visit = visit,
                     .context = context};
    return run_stages(&stages, text);
}
