// To add an architecture, write its file in this folder and give it a row here.
#include "model/architectures/table.h"

// An X macro: each row is expanded once as a declaration, and once as an element of the array.
// clang-format off
#define EACH_ARCHITECTURE(ROW) \
    ROW(NANOCHAT) \
    ROW(GPT2) \
    ROW(LLAMA) \
    ROW(QWEN2) \
    ROW(GEMMA3) \
    ROW(SMOLLM3) \
    ROW(QWEN3) \
    /* the end of the table */

// clang-format on
#define AS_DECLARATION(name) extern const Architecture name;
#define AS_ELEMENT(name) &(name),
EACH_ARCHITECTURE(AS_DECLARATION)
static const Architecture *const ARCHITECTURES[] = {EACH_ARCHITECTURE(AS_ELEMENT)};

const Architecture *architecture_named(const char *name) {
    AUTO(text_free) Text known = {0};
    for (int i = 0; i < COUNT_OF(ARCHITECTURES); i++) {
        if (!strcmp(ARCHITECTURES[i]->name, name)) return ARCHITECTURES[i];
        if (i > 0) text_add(&known, i == COUNT_OF(ARCHITECTURES) - 1 ? " and " : ", ");
        text_add(&known, ARCHITECTURES[i]->name);
    }
    return fail_null("the architecture \"%s\" is not supported: %s are", name, known.items);
}

const Architecture *architecture_of_model_type(const char *model_type) {
    for (int i = 0; i < COUNT_OF(ARCHITECTURES); i++) {
        const char *multimodal_type = ARCHITECTURES[i]->transformers.multimodal_type;
        if (multimodal_type && !strcmp(multimodal_type, model_type)) return ARCHITECTURES[i];
    }
    return architecture_named(model_type);
}
