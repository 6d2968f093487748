// Expands schemas into their cases, and merges the keywords of each.
#include "schema/conjunction.h"

#include "schema/keywords.h"

enum { MAX_CASE_SCHEMAS = 256 };

// ---- Cases ----

typedef struct {
    Compiler *compiler;
    Schemas all; // the case so far
    CaseVisitor *visit;
    void *state;
} Search;

// Adds a schema to the case, with those that it brings in. False if no value can then satisfy the case.
static bool apply(Search *search, const json_t *schema) {
    if (json_is_boolean(schema)) return json_is_true(schema);
    if (!compiler_spend(search->compiler, 1 + search->all.count)) return false;
    for (size_t i = 0; i < search->all.count; i++)
        if (search->all.items[i] == schema) return true;
    if (search->all.count == MAX_CASE_SCHEMAS)
        return compiler_give_up(search->compiler, "the JSON schema has a value to which over %d schemas apply at once",
                                MAX_CASE_SCHEMAS);
    const json_t *negated = json_object_get(schema, "not"); // only {} or a boolean
    if (negated && !json_is_false(negated)) return false;
    PUSH(&search->all, schema);

    if (json_object_get(schema, "$ref") && !apply(search, compiler_place(search->compiler, schema)->target))
        return false;
    const json_t *parts = json_object_get(schema, "allOf");
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (!apply(search, json_array_get(parts, i))) return false;
    return true;
}

// Each schema of the case may offer two choices. This makes them in turn, from that one on.
static bool choose_from(Search *search, size_t choice) {
    static const char *const CHOICES[] = {"anyOf", "oneOf"};
    const json_t *branches = NULL;
    for (; !branches && choice < 2 * search->all.count; choice++)
        branches = json_object_get(search->all.items[choice / 2], CHOICES[choice % 2]);
    if (!branches) return search->visit(search->compiler, &search->all, search->state);

    size_t count_before = search->all.count;
    for (size_t i = 0; i < json_array_size(branches); i++) {
        if (!compiler_spend(search->compiler, 1)) return false;
        if (apply(search, json_array_get(branches, i)) && !choose_from(search, choice)) return false;
        search->all.count = count_before;
    }
    return true;
}

bool for_each_case(Compiler *compiler, const Schemas *schemas, CaseVisitor *visit, void *state) {
    Search search = {.compiler = compiler, .visit = visit, .state = state};
    bool is_possible = true;
    for (size_t i = 0; i < schemas->count && is_possible; i++) is_possible = apply(&search, schemas->items[i]);
    bool went_through = !is_possible || choose_from(&search, 0);
    json_list_free(&search.all);
    return went_through && !compiler->has_failed;
}

// ---- Types and bounds ----

const json_t *schema_with(const Schemas *all, const char *keyword) {
    for (size_t i = 0; i < all->count; i++)
        if (json_object_get(all->items[i], keyword)) return all->items[i];
    return NULL;
}

unsigned case_types(const Schemas *all) {
    unsigned types = ALL_TYPES;
    for (size_t i = 0; i < all->count; i++) {
        const json_t *type = json_object_get(all->items[i], "type");
        if (type) types &= types_named(type);
    }
    return types;
}

// No reply is long enough for a size near UNBOUNDED to matter.
Sizes case_sizes(const Schemas *all, const char *min_keyword, const char *max_keyword) {
    double min = 0, max = UNBOUNDED;
    for (size_t i = 0; i < all->count; i++) {
        const json_t *least = json_object_get(all->items[i], min_keyword);
        const json_t *most = json_object_get(all->items[i], max_keyword);
        if (least) min = MAX(min, json_number_value(least));
        if (most) max = MIN(max, json_number_value(most));
    }
    return (Sizes){(int32_t)MIN(min, UNBOUNDED), (int32_t)max};
}

// In draft 4 the exclusive keyword is a boolean, which changes the meaning of the other.
static void add_bounds(const json_t *schema, bool is_upper, NumberRange *range) {
    const json_t *inclusive = json_object_get(schema, is_upper ? "maximum" : "minimum");
    const json_t *exclusive = json_object_get(schema, is_upper ? "exclusiveMaximum" : "exclusiveMinimum");
    if (inclusive) number_range_limit(range, inclusive, is_upper, json_is_true(exclusive));
    if (json_is_number(exclusive)) number_range_limit(range, exclusive, is_upper, true);
}

bool case_number_range(Compiler *compiler, const Schemas *all, NumberRange *range) {
    enum { BOUNDS_STEPS = 40 };
    *range = number_range_all();
    if (!(case_types(all) & TYPE_FRACTION)) range->multiple_of = 1;
    for (size_t i = 0; i < all->count; i++) {
        const json_t *schema = all->items[i];
        add_bounds(schema, false, range);
        add_bounds(schema, true, range);
        const json_t *factor = json_object_get(schema, "multipleOf");
        if (!factor) continue;
        // Validators divide doubles, and find that 0.07 is no multiple of 0.01.
        if (type_of_value(factor) != TYPE_INTEGER || json_number_value(factor) < 1)
            return compiler_refuse(compiler, schema, "multipleOf",
                                   "can be enforced only for a whole number, 1 or more");
        if (exact_value(factor) > MAX_EXACT_INTEGER ||
            !number_range_require_multiple(range, (int64_t)exact_value(factor)))
            return compiler_refuse(compiler, schema, "multipleOf", "is too large");
    }
    return compiler_spend(compiler, all->count * BOUNDS_STEPS);
}

// ---- Constants ----

// Unlike json_equal, this takes 1 and 1.0 for the same.
static bool is_same_value(Compiler *compiler, json_t *a, const json_t *b) {
    if (!b || !compiler_spend(compiler, 1)) return false;
    if (json_is_number(a) && json_is_number(b)) return exact_value(a) == exact_value(b);
    if (!json_is_array(a) && !json_is_object(a)) return json_equal(a, b);
    if (json_typeof(a) != json_typeof(b)) return false;
    if (json_array_size(a) != json_array_size(b) || json_object_size(a) != json_object_size(b)) return false;
    for (size_t i = 0; i < json_array_size(a); i++)
        if (!is_same_value(compiler, json_array_get(a, i), json_array_get(b, i))) return false;
    for (void *at = json_object_iter(a); at; at = json_object_iter_next(a, at))
        if (!is_same_value(compiler, json_object_iter_value(at), json_object_get(b, json_object_iter_key(at))))
            return false;
    return true;
}

static bool is_listed(Compiler *compiler, json_t *value, const json_t *list) {
    for (size_t i = 0; i < json_array_size(list) && !compiler->has_failed; i++)
        if (is_same_value(compiler, value, json_array_get(list, i))) return true;
    return false;
}

// `source` is the list that the value came from, which need not be searched.
static bool every_list_has(Compiler *compiler, const Schemas *all, json_t *value, const json_t *source) {
    for (size_t i = 0; i < all->count; i++) {
        const json_t *constant = json_object_get(all->items[i], "const");
        const json_t *list = json_object_get(all->items[i], "enum");
        if (constant && constant != value && !is_same_value(compiler, value, constant)) return false;
        if (list && list != source && !is_listed(compiler, value, list)) return false;
    }
    return true;
}

json_t *case_constants(Compiler *compiler, const Schemas *all) {
    json_t *constant = json_object_get(schema_with(all, "const"), "const");
    const json_t *list = constant ? NULL : json_object_get(schema_with(all, "enum"), "enum");
    if (!constant && !list) return NULL;
    json_t *values = json_array();
    unsigned types = case_types(all);
    for (size_t i = 0; i < (constant ? 1 : json_array_size(list)) && compiler_spend(compiler, all->count); i++) {
        json_t *value = constant ? constant : json_array_get(list, i);
        if ((type_of_value(value) & types) && every_list_has(compiler, all, value, list))
            json_array_append(values, value);
    }
    return values;
}

// ---- Parts ----

// Before draft 2020-12, prefixItems was `items` as a list, and the schema for the rest was additionalItems.
static const json_t *prefix_of(const json_t *schema) {
    const json_t *items = json_object_get(schema, "items");
    return json_is_array(items) ? items : json_object_get(schema, "prefixItems");
}

size_t case_prefix_size(const Schemas *all) {
    size_t size = 0;
    for (size_t i = 0; i < all->count; i++) size = MAX(size, json_array_size(prefix_of(all->items[i])));
    return size;
}

static void add_unless_trivial(Schemas *out, const json_t *schema) {
    if (json_is_false(schema) || json_object_size(schema) > 0) PUSH(out, schema);
}

void case_item_schemas(const Schemas *all, size_t index, Schemas *out) {
    for (size_t i = 0; i < all->count; i++) {
        const json_t *own = json_array_get(prefix_of(all->items[i]), index);
        const json_t *rest = json_object_get(all->items[i], "items");
        if (json_is_array(rest)) rest = json_object_get(all->items[i], "additionalItems");
        add_unless_trivial(out, own ? own : rest);
    }
}

void case_property_schemas(const Schemas *all, const Slice *name, Schemas *out) {
    bool may_be_declared = name && strlen(name->data) == name->size; // jansson takes no key with a NUL in it
    for (size_t i = 0; i < all->count; i++) {
        const json_t *properties = json_object_get(all->items[i], "properties");
        const json_t *own = may_be_declared ? json_object_get(properties, name->data) : NULL;
        add_unless_trivial(out, own ? own : json_object_get(all->items[i], "additionalProperties"));
    }
}

// OpenAPI's discriminator, which Pydantic writes, names a key that must be there even if it has a default.
void case_required_names(Compiler *compiler, const Schemas *all, JsonList *names) {
    for (size_t i = 0; i < all->count; i++) {
        const json_t *tag = json_object_get(json_object_get(all->items[i], "discriminator"), "propertyName");
        if (json_is_string(tag)) PUSH(names, tag);
        const json_t *required = json_object_get(all->items[i], "required");
        for (size_t j = 0; j < json_array_size(required); j++) PUSH(names, json_array_get(required, j));
    }
    for (size_t i = 0; i < names->count; i++)
        compiler_spend(compiler, 1 + json_string_length(names->items[i]) / BYTES_PER_STEP);
}
