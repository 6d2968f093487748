// Reads the post-processors TemplateProcessing, ByteLevel and Sequence. We never encode pairs of texts, so only the
// template for a single one is read.
#include "tokenizer/post_processor.h"

#include "tokenizer/stage_json.h"

enum { MAX_TOKENS = 1024 }; // on either side

void post_processor_free(PostProcessor *post_processor) {
    ints_free(&post_processor->before);
    ints_free(&post_processor->after);
}

static bool add_special_token(const json_t *stage, const char *name, int32_t token_count, Ints *side) {
    const json_t *ids = json_member(json_object_get(json_member(stage, "special_tokens"), name), "ids");
    if (!json_is_array(ids)) return fail("the post-processor has no ids for \"%s\"", name);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        if (!json_is_integer(id) || (uint64_t)json_integer_value(id) >= (uint64_t)token_count)
            return fail("the post-processor has an impossible id for \"%s\"", name);
        if (side->count == MAX_TOKENS)
            return fail("the post-processor adds more than the limit of %d tokens", MAX_TOKENS);
        PUSH(side, (int32_t)json_integer_value(id));
    }
    return true;
}

// The template is a list of special tokens, with a "Sequence" where the text goes.
static bool read_template(PostProcessor *post_processor, const json_t *stage, int32_t token_count) {
    if (post_processor->before.count || post_processor->after.count)
        return fail("more than one TemplateProcessing is not supported");
    const json_t *pieces = json_member(stage, "single");
    int texts = 0;
    for (size_t i = 0; i < json_array_size(pieces); i++) {
        const json_t *piece = json_array_get(pieces, i);
        if (json_member(piece, "Sequence")) {
            texts++;
            continue;
        }
        Ints *side = texts ? &post_processor->after : &post_processor->before;
        if (!add_special_token(stage, json_text(json_member(piece, "SpecialToken"), "id"), token_count, side))
            return false;
    }
    if (texts != 1) return fail("TemplateProcessing must have the text exactly once");
    return true;
}

bool post_processor_read(PostProcessor *post_processor, const json_t *stage, int32_t token_count) {
    if (!stage || has_type(stage, "ByteLevel")) return true; // ByteLevel changes only offsets
    if (has_type(stage, "TemplateProcessing")) return read_template(post_processor, stage, token_count);
    if (!has_type(stage, "Sequence")) return fail("the post-processor %s is not supported", json_text(stage, "type"));
    const json_t *stages = json_member(stage, "processors");
    for (size_t i = 0; i < json_array_size(stages); i++)
        if (!post_processor_read(post_processor, json_array_get(stages, i), token_count)) return false;
    return true;
}
