// Proves that two branches share no value, from their types, constants, bounds and required parts. Whatever it doesn't
// look at, such as a pattern, it takes to allow everything, so a proof is never wrong.
#include "schema/overlap.h"

#include "schema/conjunction.h"
#include "schema/keywords.h"

enum { MAX_PROOF_DEPTH = 3 }; // how far inside a value the difference may lie

static bool is_impossible(Compiler *compiler, const Schemas *schemas, int depth);

static bool has_no_array(Compiler *compiler, const Schemas *all, int depth) {
    Sizes sizes = case_sizes(all, "minItems", "maxItems");
    if (sizes.min > sizes.max) return true;
    size_t distinct_items = MIN((size_t)sizes.min, case_prefix_size(all) + 1);
    for (size_t i = 0; depth > 0 && i < distinct_items && !compiler->has_failed; i++) {
        AUTO(json_list_free) Schemas item = {0};
        case_item_schemas(all, i, &item);
        if (is_impossible(compiler, &item, depth - 1)) return true;
    }
    return false;
}

static bool has_no_object(Compiler *compiler, const Schemas *all, int depth) {
    Sizes sizes = case_sizes(all, "minProperties", "maxProperties");
    if (sizes.min > sizes.max) return true;
    AUTO(json_list_free) JsonList required = {0};
    if (depth > 0) case_required_names(compiler, all, &required);
    for (size_t i = 0; i < required.count && !compiler->has_failed; i++) {
        AUTO(json_list_free) Schemas property = {0};
        Slice name = json_slice(required.items[i]);
        case_property_schemas(all, &name, &property);
        if (is_impossible(compiler, &property, depth - 1)) return true;
    }
    return false;
}

static bool is_impossible_case(Compiler *compiler, const Schemas *all, void *depth) {
    if (!compiler_spend(compiler, 1 + all->count)) return false;
    unsigned types = case_types(all);
    AUTO_JSON json_t *constants = case_constants(compiler, all);
    if (constants) {
        types = 0;
        for (size_t i = 0; i < json_array_size(constants); i++) types |= type_of_value(json_array_get(constants, i));
    }
    if (types & (TYPE_NULL | TYPE_BOOLEAN)) return false;
    Sizes lengths = case_sizes(all, "minLength", "maxLength");
    if ((types & TYPE_STRING) && lengths.min <= lengths.max) return false;
    NumberRange range;
    if ((types & (TYPE_INTEGER | TYPE_FRACTION)) &&
        (!case_number_range(compiler, all, &range) || range.low <= range.high))
        return false;
    if ((types & TYPE_ARRAY) && !has_no_array(compiler, all, *(int *)depth)) return false;
    return !(types & TYPE_OBJECT) || has_no_object(compiler, all, *(int *)depth);
}

static bool is_impossible(Compiler *compiler, const Schemas *schemas, int depth) {
    return for_each_case(compiler, schemas, is_impossible_case, &depth);
}

// Looking deep is costly, and a union's tag is usually near the top.
static bool are_disjoint(Compiler *compiler, const json_t *context, const json_t *a, const json_t *b) {
    const json_t *together[] = {context, a, b};
    for (int depth = 1; depth <= MAX_PROOF_DEPTH; depth++)
        if (is_impossible(compiler, &(Schemas){.items = together, .count = COUNT_OF(together)}, depth)) return true;
    return false;
}

bool check_one_of(Compiler *compiler, const json_t *schema) {
    json_t *other_keywords = json_copy((json_t *)schema);
    json_object_del(other_keywords, "oneOf");
    const json_t *context = compiler_adopt(compiler, other_keywords, schema);
    const json_t *branches = json_object_get(schema, "oneOf");
    for (size_t j = 1; j < json_array_size(branches); j++)
        for (size_t i = 0; i < j; i++)
            if (!compiler_spend(compiler, 1) ||
                !are_disjoint(compiler, context, json_array_get(branches, i), json_array_get(branches, j)))
                return compiler_refuse(compiler, schema, "oneOf",
                                       "can't be enforced, as a value might fit both branch %zu and branch %zu: use "
                                       "\"anyOf\", or give each a required key with its own \"const\"",
                                       i, j);
    return true;
}
