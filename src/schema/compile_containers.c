// Compiles arrays and objects.
#include "schema/compile_containers.h"

#include "schema/conjunction.h"
#include "schema/keywords.h"

// ---- Arrays ----

static Shape *shape_of_item(Compiler *compiler, const Schemas *all, size_t index) {
    AUTO(json_list_free) Schemas schemas = {0};
    case_item_schemas(all, index, &schemas);
    compiler_spend(compiler, all->count);
    return compiler_shape(compiler, &schemas);
}

static bool refuse_unique_items(Compiler *compiler, const json_t *schema) {
    return compiler_refuse(compiler, schema, "uniqueItems",
                           "can be enforced only where every item is from one \"enum\" of at most %d scalars",
                           MAX_UNIQUE_OPTIONS);
}

void add_array_form(Compiler *compiler, const Schemas *all, Forms *forms) {
    Sizes sizes = case_sizes(all, "minItems", "maxItems");
    size_t prefix_size = case_prefix_size(all);
    Member *prefix = ARENA_NEW(&compiler->arena, Member, prefix_size);
    for (size_t i = 0; i < prefix_size; i++) prefix[i].value = shape_of_item(compiler, all, i);
    Shape *others = shape_of_item(compiler, all, prefix_size);
    Form array = {.kind = FORM_ARRAY,
                  .members = prefix,
                  .member_count = (int32_t)prefix_size,
                  .others = others,
                  .min_size = sizes.min,
                  .max_size = sizes.max};

    for (size_t i = 0; i < all->count && sizes.max > 1; i++) {
        if (!json_is_true(json_object_get(all->items[i], "uniqueItems"))) continue;
        if (prefix_size > 0) refuse_unique_items(compiler, all->items[i]);
        array.has_unique_items = true;
        PUSH(&compiler->unique_items, (UniqueItems){others, all->items[i]});
    }
    PUSH(forms, array);
}

bool check_unique_items(Compiler *compiler, UniqueItems unique) {
    Shape *items = unique.items;
    if (items->form_count > MAX_UNIQUE_OPTIONS) return refuse_unique_items(compiler, unique.schema);
    AUTO(string_table_free) StringTable seen = {0};
    size_t kept = 0;
    for (size_t i = 0; i < items->form_count; i++) {
        if (items->forms[i].kind != FORM_CONSTANT) return refuse_unique_items(compiler, unique.schema);
        if ((size_t)string_table_add(&seen, items->forms[i].constant) == kept) items->forms[kept++] = items->forms[i];
    }
    items->form_count = kept;
    return compiler_spend(compiler, MAX_UNIQUE_OPTIONS);
}

// ---- Objects ----

// What propertyNames allows.
typedef struct {
    int case_count;
    Schemas all;        // of its one case
    json_t *constants;  // or NULL
    StringTable listed; // those of them that are strings
    const Automaton *strings;
} KeyRule;

static void key_rule_free(KeyRule *rule) {
    json_list_free(&rule->all);
    json_decref(rule->constants);
    string_table_free(&rule->listed);
}

static bool take_key_case(Compiler *compiler, const Schemas *all, void *state) {
    KeyRule *rule = state;
    if (!(case_types(all) & TYPE_STRING)) return true;
    if (++rule->case_count > 1) return false;
    for (size_t i = 0; i < all->count; i++) PUSH(&rule->all, all->items[i]);
    rule->strings = case_strings(compiler, all, TERM_EMPTY);
    rule->constants = case_constants(compiler, all);
    for (size_t i = 0; i < json_array_size(rule->constants); i++) {
        const json_t *name = json_array_get(rule->constants, i);
        if (json_is_string(name) && compiler_spend(compiler, 1 + json_string_length(name) / BYTES_PER_STEP))
            string_table_add(&rule->listed, json_slice(name));
    }
    return true;
}

static void read_key_rule(Compiler *compiler, const Schemas *all, KeyRule *rule) {
    AUTO(json_list_free) Schemas schemas = {0};
    for (size_t i = 0; i < all->count; i++) {
        const json_t *names = json_object_get(all->items[i], "propertyNames");
        if (names) PUSH(&schemas, names);
    }
    if (!for_each_case(compiler, &schemas, take_key_case, rule))
        compiler_refuse(compiler, schema_with(all, "propertyNames"), "propertyNames",
                        "can't be enforced with \"anyOf\" or \"oneOf\" in it");
}

static bool allows_key(const KeyRule *rule, Slice name) {
    if (rule->constants && string_table_find(&rule->listed, name) < 0) return false;
    return rule->strings && automaton_accepts(rule->strings, name);
}

static void add_all_names(StringTable *names, const StringTable *more) {
    for (size_t i = 0; i < more->keys.count; i++) string_table_add(names, more->keys.items[i]);
}

static void add_property_names(Compiler *compiler, const Schemas *all, StringTable *names) {
    for (size_t i = 0; i < all->count; i++) {
        json_t *properties = json_object_get(all->items[i], "properties");
        for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at)) {
            Slice name = slice_of(json_object_iter_key(at));
            if (compiler_spend(compiler, 1 + name.size / BYTES_PER_STEP)) string_table_add(names, name);
        }
    }
}

static void add_required_names(Compiler *compiler, const Schemas *all, StringTable *names) {
    AUTO(json_list_free) JsonList required = {0};
    case_required_names(compiler, all, &required);
    for (size_t i = 0; i < required.count; i++) string_table_add(names, json_slice(required.items[i]));
}

static Member member_named(Compiler *compiler, const Schemas *all, const KeyRule *key_rule, Slice name) {
    AUTO(json_list_free) Schemas schemas = {0};
    if (allows_key(key_rule, name))
        case_property_schemas(all, &name, &schemas);
    else
        PUSH(&schemas, json_false());
    compiler_spend(compiler, all->count);
    AUTO_JSON json_t *key = json_stringn(name.data, name.size);
    return (Member){.key = constant_text(compiler, key, ":"), .value = compiler_shape(compiler, &schemas)};
}

// Whether the schemas list some keys, and say nothing that bears on any others.
static bool only_lists_keys(const Schemas *all) {
    static const char *const about_others[] = {"additionalProperties", "propertyNames", "minProperties"};
    for (int i = 0; i < COUNT_OF(about_others); i++)
        if (schema_with(all, about_others[i])) return false;
    return json_object_size(json_object_get(schema_with(all, "properties"), "properties")) > 0;
}

// An undeclared key is none of the declared ones, however it is escaped.
static void allow_other_keys(Compiler *compiler, const Schemas *all, const KeyRule *key_rule,
                             const StringTable *declared, Form *object) {
    AUTO(json_list_free) Schemas schemas = {0};
    case_property_schemas(all, NULL, &schemas);
    for (size_t i = 0; i < schemas.count; i++)
        if (json_is_false(schemas.items[i])) return;
    if (!key_rule->strings || key_rule->constants) return;
    for (size_t i = 0; i < declared->keys.count; i++)
        if (!compiler_spend(compiler, declared->keys.items[i].size)) return;
    TermId undeclared = regex_none_of(&compiler->regexes, declared->keys.items, declared->keys.count);
    object->other_keys = case_strings(compiler, &key_rule->all, undeclared);
    object->others = compiler_shape(compiler, &schemas);
}

void add_object_form(Compiler *compiler, const Schemas *all, Forms *forms) {
    enum { OBJECT_STEPS = 100 };
    if (!compiler_spend(compiler, OBJECT_STEPS)) return;
    AUTO(key_rule_free) KeyRule key_rule = {0};
    read_key_rule(compiler, all, &key_rule);
    AUTO(string_table_free) StringTable required = {0};
    add_required_names(compiler, all, &required);
    // Any key that the schema names counts as declared.
    AUTO(string_table_free) StringTable declared = {0};
    add_property_names(compiler, all, &declared);
    add_all_names(&declared, &required);
    add_all_names(&declared, &key_rule.listed);

    Member *members = ARENA_NEW(&compiler->arena, Member, declared.keys.count);
    for (size_t i = 0; i < declared.keys.count && !compiler->has_failed; i++) {
        members[i] = member_named(compiler, all, &key_rule, declared.keys.items[i]);
        members[i].is_required = string_table_find(&required, declared.keys.items[i]) >= 0;
    }
    Sizes sizes = case_sizes(all, "minProperties", "maxProperties");
    Form object = {.kind = FORM_OBJECT,
                   .members = members,
                   .member_count = (int32_t)declared.keys.count,
                   .min_size = sizes.min,
                   .max_size = sizes.max};
    bool is_closed = compiler->keeps_to_listed_keys && only_lists_keys(all);
    if (!is_closed) allow_other_keys(compiler, all, &key_rule, &declared, &object);
    // A reply may repeat an undeclared key, so only the first of those is sure to count.
    if (object.other_keys && (size_t)sizes.min > required.keys.count + 1)
        compiler_refuse(compiler, schema_with(all, "minProperties"), "minProperties",
                        "can't be enforced where it takes more than one undeclared key to reach it");
    PUSH(forms, object);
}

// ---- Constants ----

// The schema of just this array or object. Its parts are constants in turn.
static json_t *schema_of_constant(json_t *value) {
    if (json_is_array(value)) {
        json_t *prefix = json_array();
        for (size_t i = 0; i < json_array_size(value); i++)
            json_array_append_new(prefix, json_pack("{sO}", "const", json_array_get(value, i)));
        json_int_t size = (json_int_t)json_array_size(value);
        return json_pack("{so sI sI}", "prefixItems", prefix, "minItems", size, "maxItems", size);
    }
    json_t *properties = json_object(), *required = json_array();
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        const char *key = json_object_iter_key(at);
        json_object_set_new(properties, key, json_pack("{sO}", "const", json_object_iter_value(at)));
        json_array_append_new(required, json_string(key));
    }
    return json_pack("{so so sb}", "properties", properties, "required", required, "additionalProperties", false);
}

void add_container_constants(Compiler *compiler, const Schemas *all, const json_t *constants, Forms *forms) {
    enum { PART_STEPS = 30 };
    for (size_t i = 0; i < json_array_size(constants); i++) {
        json_t *value = json_array_get(constants, i);
        if (!json_is_array(value) && !json_is_object(value)) continue;
        if (!compiler_spend(compiler, (1 + json_array_size(value) + json_object_size(value)) * PART_STEPS)) return;
        AUTO(json_list_free) Schemas narrowed = {0};
        for (size_t j = 0; j < all->count; j++) PUSH(&narrowed, all->items[j]);
        PUSH(&narrowed, compiler_adopt(compiler, schema_of_constant(value), value));
        if (json_is_array(value))
            add_array_form(compiler, &narrowed, forms);
        else
            add_object_form(compiler, &narrowed, forms);
    }
}
