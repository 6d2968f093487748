// A reply's text, as the chat page sends it to be parsed.
#include "fuzz/fuzz.h"
#include "server/markdown.h"

static void check_nodes(const json_t *list, size_t first) {
    for (size_t i = first; i < json_array_size(list); i++) {
        const json_t *node = json_array_get(list, i);
        if (json_is_string(node)) continue;
        REQUIRE(json_is_string(json_array_get(node, 0)) && json_is_object(json_array_get(node, 1)));
        check_nodes(node, 2);
    }
}

bool fuzz_markdown(Slice input) {
    AUTO_JSON json_t *tree = markdown_tree(input, byte_tokenizer());
    check_nodes(tree, 0);
    return tree != NULL;
}
