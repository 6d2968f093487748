// Checks a schema's keywords against a table.
#include "schema/keywords.h"

#include <ctype.h>
#include <math.h>

#include "schema/char_set.h"

enum { MAX_APPLIED_DEPTH = 64 }; // of $ref, allOf, anyOf and oneOf within each other, for one value

// What a keyword takes.
typedef enum {
    TAKES_ANYTHING,
    TAKES_BOOLEAN,
    TAKES_COUNT,
    TAKES_NUMBER,
    TAKES_BOUND, // a number, or as in draft 4 a boolean
    TAKES_STRING,
    TAKES_LIST,
    TAKES_NAMES,
    TAKES_TYPES,
    TAKES_SCHEMA, // these four apply to the parts of a value
    TAKES_SCHEMA_LIST,
    TAKES_SCHEMA_OR_LIST,
    TAKES_SCHEMA_MAP,
    TAKES_BRANCHES, // these two apply to the value itself
    TAKES_REFERENCE,
    IS_ANNOTATION,
    IS_REFUSED,
    IS_UNKNOWN,
} Takes;

static const struct {
    const char *names; // each between spaces
    const char *wanted;
} KEYWORDS[IS_UNKNOWN] = {
    [TAKES_ANYTHING] = {" const not ", ""},
    [TAKES_BOOLEAN] = {" uniqueItems ", "true or false"},
    [TAKES_COUNT] = {" minLength maxLength minItems maxItems minProperties maxProperties ",
                     "a whole number, 0 or more"},
    [TAKES_NUMBER] = {" minimum maximum multipleOf ", "a number"},
    [TAKES_BOUND] = {" exclusiveMinimum exclusiveMaximum ", "a number"},
    [TAKES_STRING] = {" pattern format ", "a string"},
    [TAKES_LIST] = {" enum ", "a list"},
    [TAKES_NAMES] = {" required ", "a list of strings"},
    [TAKES_TYPES] = {" type ", "null, boolean, integer, number, string, array or object, or a list of those"},
    [TAKES_SCHEMA] = {" additionalProperties propertyNames additionalItems ", "a schema"},
    [TAKES_SCHEMA_LIST] = {" prefixItems ", "a list of schemas"},
    [TAKES_SCHEMA_OR_LIST] = {" items ", "a schema"},
    [TAKES_SCHEMA_MAP] = {" properties ", "an object whose values are schemas"},
    [TAKES_BRANCHES] = {" allOf anyOf oneOf ", "a list of one or more schemas"},
    [TAKES_REFERENCE] = {" $ref ", "a string"},
    // The last four mean nothing without a keyword that is refused.
    [IS_ANNOTATION] = {" $schema $id $anchor $dynamicAnchor $vocabulary $comment $defs definitions title description "
                       "default examples example deprecated readOnly writeOnly contentEncoding contentMediaType "
                       "contentSchema discriminator then else minContains maxContains ",
                       ""},
    [IS_REFUSED] = {" if contains patternProperties dependencies dependentRequired dependentSchemas unevaluatedItems "
                    "unevaluatedProperties $dynamicRef $recursiveRef ",
                    ""},
};

// With `is_loose`, letter case, dashes and underscores in the key make no difference.
static bool spells(const char *key, const char *name, bool is_loose) {
    for (; *key; key++) {
        if (is_loose && (*key == '_' || *key == '-')) continue;
        bool is_same = is_loose ? tolower((unsigned char)*key) == tolower(*name) : *key == *name;
        if (!is_same || *name++ == ' ') return false;
    }
    return *name == ' ';
}

static Takes look_up(const char *key, bool is_loose) {
    for (Takes takes = 0; takes < IS_UNKNOWN; takes++)
        for (const char *space = KEYWORDS[takes].names; space[1]; space = strchr(space + 1, ' '))
            if (spells(key, space + 1, is_loose)) return takes;
    return IS_UNKNOWN;
}

// ---- Types ----

unsigned types_named(const json_t *type) {
    static const struct {
        const char *name;
        unsigned types;
    } TYPES[] = {{"null", TYPE_NULL},       {"boolean", TYPE_BOOLEAN},
                 {"integer", TYPE_INTEGER}, {"number", TYPE_INTEGER | TYPE_FRACTION},
                 {"string", TYPE_STRING},   {"array", TYPE_ARRAY},
                 {"object", TYPE_OBJECT}};
    for (int i = 0; i < COUNT_OF(TYPES); i++)
        if (slice_equal(json_slice(type), slice_of(TYPES[i].name))) return TYPES[i].types;
    unsigned all = 0;
    for (size_t i = 0; i < json_array_size(type); i++) {
        const json_t *name = json_array_get(type, i);
        if (!json_is_string(name) || !types_named(name)) return 0;
        all |= types_named(name);
    }
    return all;
}

unsigned type_of_value(const json_t *value) {
    switch (json_typeof(value)) {
    case JSON_NULL: return TYPE_NULL;
    case JSON_STRING: return TYPE_STRING;
    case JSON_ARRAY: return TYPE_ARRAY;
    case JSON_OBJECT: return TYPE_OBJECT;
    case JSON_INTEGER: return TYPE_INTEGER;
    case JSON_REAL: return json_real_value(value) == floor(json_real_value(value)) ? TYPE_INTEGER : TYPE_FRACTION;
    default: return TYPE_BOOLEAN;
    }
}

// ---- References ----

static void percent_decode(Slice text, Text *out) {
    text_add(out, "");
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (byte == '%' && i + 2 < text.size && isxdigit((unsigned char)text.data[i + 1]) &&
            isxdigit((unsigned char)text.data[i + 2])) {
            byte = (char)(hex_digit_value(text.data[i + 1]) * 16 + hex_digit_value(text.data[i + 2]));
            i += 2;
        }
        text_append(out, &byte, 1);
    }
}

// Follows a JSON pointer, such as /$defs/Pet. NULL if it leads nowhere.
static const json_t *follow_pointer(const json_t *json, const char *pointer) {
    while (json && *pointer == '/') {
        AUTO(text_free) Text key = {0};
        text_add(&key, "");
        for (pointer++; *pointer && *pointer != '/'; pointer++) {
            bool is_escape = *pointer == '~' && (pointer[1] == '0' || pointer[1] == '1');
            pointer += is_escape;
            text_append(&key, !is_escape ? pointer : *pointer == '0' ? "~" : "/", 1);
        }
        bool is_index = json_is_array(json) && key.count > 0 && strspn(key.items, "0123456789") == key.count;
        json = is_index ? json_array_get(json, strtoull(key.items, NULL, 10)) : json_object_get(json, key.items);
    }
    return *pointer ? NULL : json;
}

// Below an $id, "#" would mean that schema and not the root. Draft 7's "$id": "#name" is only a label.
static bool is_below_an_id(const Compiler *compiler, const Place *place) {
    for (; place->parent >= 0; place = &compiler->places.items[place->parent]) {
        const char *id = json_string_value(json_object_get(place->json, "$id"));
        if (id && *id != '#') return true;
    }
    return false;
}

static bool is_schema(const json_t *json) { return json_is_object(json) || json_is_boolean(json); }

static bool resolve_reference(Compiler *compiler, Place *place, Slice reference) {
    if (reference.data[0] != '#' || (reference.size > 1 && reference.data[1] != '/'))
        return compiler_refuse(compiler, place->json, "$ref", "must point into this schema, as \"#/$defs/Name\" does");
    if (is_below_an_id(compiler, place))
        return compiler_refuse(compiler, place->json, "$ref", "can't be followed from below an \"$id\"");
    AUTO(text_free) Text pointer = {0};
    percent_decode((Slice){reference.data + 1, reference.size - 1}, &pointer);
    place->target = follow_pointer(compiler->root, pointer.items);
    return is_schema(place->target) || compiler_refuse(compiler, place->json, "$ref", "points at no schema");
}

// ---- Checking ----

typedef struct {
    Compiler *compiler;
    Schemas waiting; // those of values' parts, which may be recursive
} Checker;

static bool add_waiting(Checker *checker, const json_t *schema) {
    PUSH(&checker->waiting, schema);
    return is_schema(schema);
}

static bool add_all_waiting(Checker *checker, json_t *container) {
    bool are_schemas = true;
    for (size_t i = 0; i < json_array_size(container); i++)
        are_schemas &= add_waiting(checker, json_array_get(container, i));
    for (void *at = json_object_iter(container); at; at = json_object_iter_next(container, at))
        are_schemas &= add_waiting(checker, json_object_iter_value(at));
    return are_schemas;
}

static bool is_list_of_strings(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i))) return false;
    return json_is_array(list);
}

static bool has_right_kind(Checker *checker, Takes takes, json_t *value) {
    switch (takes) {
    case TAKES_BOOLEAN: return json_is_boolean(value);
    case TAKES_COUNT: return type_of_value(value) == TYPE_INTEGER && json_number_value(value) >= 0;
    case TAKES_NUMBER: return json_is_number(value);
    case TAKES_BOUND: return json_is_number(value) || json_is_boolean(value);
    case TAKES_STRING:
    case TAKES_REFERENCE: return json_is_string(value);
    case TAKES_LIST: return json_is_array(value);
    case TAKES_NAMES: return is_list_of_strings(value);
    case TAKES_TYPES: return types_named(value) != 0;
    case TAKES_SCHEMA: return add_waiting(checker, value);
    case TAKES_SCHEMA_LIST: return json_is_array(value) && add_all_waiting(checker, value);
    case TAKES_SCHEMA_OR_LIST:
        return json_is_array(value) ? add_all_waiting(checker, value) : add_waiting(checker, value);
    case TAKES_SCHEMA_MAP: return json_is_object(value) && add_all_waiting(checker, value);
    case TAKES_BRANCHES: return json_array_size(value) > 0 && add_all_waiting(checker, value);
    default: return true;
    }
}

static bool check_schema(Checker *checker, const json_t *schema, int depth);

// For a schema that applies to the same value as `place` does.
static bool check_applied(Checker *checker, const Place *place, const char *keyword, const json_t *applied, int depth) {
    const Place *other = compiler_place(checker->compiler, applied);
    if (other && other->progress == BEING_CHECKED)
        return compiler_refuse(checker->compiler, place->json, keyword, "leads back to itself for the same value");
    if (depth == MAX_APPLIED_DEPTH)
        return compiler_refuse(checker->compiler, place->json, keyword, "is inside %d others", MAX_APPLIED_DEPTH);
    return check_schema(checker, applied, depth + 1);
}

static bool check_keyword(Checker *checker, Place *place, const char *key, json_t *value, int depth) {
    Compiler *compiler = checker->compiler;
    Takes takes = look_up(key, false);
    // JSON Schema takes an unknown keyword for an annotation. But max_length is surely meant as a rule.
    if (takes == IS_UNKNOWN && look_up(key, true) != IS_UNKNOWN && look_up(key, true) != IS_ANNOTATION)
        return compiler_refuse(compiler, place->json, key, "is a keyword misspelt, so validators would skip it");
    bool is_simple_not = json_is_boolean(value) || (json_is_object(value) && json_object_size(value) == 0);
    if (takes == IS_REFUSED || (!strcmp(key, "not") && !is_simple_not))
        return compiler_refuse(compiler, place->json, key, "can't be enforced");
    if (!has_right_kind(checker, takes, value))
        return compiler_refuse(compiler, place->json, key, "must be %s", KEYWORDS[takes].wanted);
    if (!strcmp(key, "items") && json_is_array(value) && json_object_get(place->json, "prefixItems"))
        return compiler_refuse(compiler, place->json, key, "must be a schema, since \"prefixItems\" is the list");

    if (takes == TAKES_REFERENCE)
        return resolve_reference(compiler, place, json_slice(value)) &&
               check_applied(checker, place, key, place->target, depth);
    for (size_t i = 0; takes == TAKES_BRANCHES && i < json_array_size(value); i++)
        if (!check_applied(checker, place, key, json_array_get(value, i), depth)) return false;
    return true;
}

static bool check_schema(Checker *checker, const json_t *schema, int depth) {
    enum { KEYWORD_STEPS = 8 };
    Place *place = compiler_place(checker->compiler, schema);
    if (!place || place->progress == CHECKED) return true;
    if (!compiler_spend(checker->compiler, json_object_size(schema) * KEYWORD_STEPS)) return false;
    place->progress = BEING_CHECKED;
    json_t *keywords = (json_t *)schema;
    for (void *at = json_object_iter(keywords); at; at = json_object_iter_next(keywords, at))
        if (!check_keyword(checker, place, json_object_iter_key(at), json_object_iter_value(at), depth)) return false;
    place->progress = CHECKED;
    return true;
}

// A root such as {"name": "string"} allows every value, which is not what its writer wanted.
static bool check_is_meant_as_schema(Compiler *compiler) {
    json_t *root = (json_t *)compiler->root;
    const char *unknown = NULL;
    for (void *at = json_object_iter(root); at; at = json_object_iter_next(root, at)) {
        Takes takes = look_up(json_object_iter_key(at), false);
        if (takes < IS_ANNOTATION) return true;
        if (takes == IS_UNKNOWN && !unknown) unknown = json_object_iter_key(at);
    }
    return !unknown || compiler_refuse(compiler, root, unknown,
                                       "is not a keyword, and there is no rule beside it. A schema looks like "
                                       "{\"type\": \"object\", \"properties\": {\"name\": {\"type\": \"string\"}}}");
}

bool check_keywords(Compiler *compiler) {
    if (!is_schema(compiler->root)) return compiler_give_up(compiler, "a JSON schema must be an object");
    Checker checker = {.compiler = compiler};
    PUSH(&checker.waiting, compiler->root);
    for (size_t i = 0; i < checker.waiting.count && !compiler->has_failed; i++)
        check_schema(&checker, checker.waiting.items[i], 0);
    json_list_free(&checker.waiting);
    return !compiler->has_failed && check_is_meant_as_schema(compiler);
}
