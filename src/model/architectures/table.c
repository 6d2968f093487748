// To add an architecture, write its file in this folder and list it here.
#include "model/architectures/table.h"

extern const Architecture GPT2, LLAMA;

static const Architecture *const ARCHITECTURES[] = {&NANOCHAT, &GPT2, &LLAMA};

const Architecture *architecture_named(const char *name) {
    AUTO(text_free) Text known = {0};
    for (int i = 0; i < COUNT_OF(ARCHITECTURES); i++) {
        if (!strcmp(ARCHITECTURES[i]->name, name)) return ARCHITECTURES[i];
        if (i > 0) text_add(&known, i == COUNT_OF(ARCHITECTURES) - 1 ? " and " : ", ");
        text_add(&known, ARCHITECTURES[i]->name);
    }
    return fail_null("the architecture \"%s\" is not supported: %s are", name, known.items);
}
