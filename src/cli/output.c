// Prints JSON documents and token ids.
#include "cli/output.h"

enum { FLOAT_DIGITS = 9 }; // enough to read any f32 back exactly

void print_json(json_t *document) {
    json_dumpf(document, stdout, JSON_REAL_PRECISION(FLOAT_DIGITS));
    putchar('\n');
    json_decref(document);
}

void print_ids(const int32_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (i > 0) putchar(',');
        printf("%d", ids[i]);
    }
    putchar('\n');
}
