// Checks each keyword on its own, as the specification words it. Patterns go to PCRE2.
#include "fuzz/target_schema_validator.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <math.h>
#include <pcre2.h>

enum { MAX_VISITS = 100000 };

typedef struct {
    const json_t *root;
    int visits;
    bool is_unsure;
} Validator;

static bool is_valid(Validator *validator, const json_t *schema, json_t *value);

static long double number_of(const json_t *json) {
    return json_is_integer(json) ? (long double)json_integer_value(json) : json_real_value(json);
}

static bool are_equal(json_t *a, const json_t *b) {
    if (json_is_number(a) && json_is_number(b)) return number_of(a) == number_of(b);
    if (!b || json_typeof(a) != json_typeof(b)) return false;
    bool is_equal = json_array_size(a) == json_array_size(b) && json_object_size(a) == json_object_size(b);
    for (size_t i = 0; i < json_array_size(a); i++) is_equal &= are_equal(json_array_get(a, i), json_array_get(b, i));
    for (void *at = json_object_iter(a); at; at = json_object_iter_next(a, at))
        is_equal &= are_equal(json_object_iter_value(at), json_object_get(b, json_object_iter_key(at)));
    return json_is_array(a) || json_is_object(a) ? is_equal : json_equal(a, b);
}

static size_t count_equal(json_t *value, const json_t *list) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(list); i++) count += are_equal(value, json_array_get(list, i));
    return count;
}

static bool has_type(const json_t *type, const json_t *value) {
    static const char *const NAMES[] = {
        [JSON_OBJECT] = "object", [JSON_ARRAY] = "array",  [JSON_STRING] = "string", [JSON_INTEGER] = "number",
        [JSON_REAL] = "number",   [JSON_TRUE] = "boolean", [JSON_FALSE] = "boolean", [JSON_NULL] = "null"};
    for (size_t i = 0; i < json_array_size(type); i++)
        if (has_type(json_array_get(type, i), value)) return true;
    if (!json_is_string(type)) return false;
    if (!strcmp(json_string_value(type), "integer")) return json_is_number(value) && fmodl(number_of(value), 1) == 0;
    return !strcmp(json_string_value(type), NAMES[json_typeof(value)]);
}

static bool is_within(const json_t *schema, const char *min_keyword, long double number, const char *max_keyword) {
    const json_t *min = json_object_get(schema, min_keyword), *max = json_object_get(schema, max_keyword);
    return (!min || number >= number_of(min)) && (!max || number <= number_of(max));
}

static bool is_valid_number(const json_t *schema, long double number) {
    const json_t *above = json_object_get(schema, "exclusiveMinimum");
    const json_t *below = json_object_get(schema, "exclusiveMaximum");
    if (json_is_boolean(above)) above = json_is_true(above) ? json_object_get(schema, "minimum") : NULL;
    if (json_is_boolean(below)) below = json_is_true(below) ? json_object_get(schema, "maximum") : NULL;
    const json_t *factor = json_object_get(schema, "multipleOf");
    return is_within(schema, "minimum", number, "maximum") && (!above || number > number_of(above)) &&
           (!below || number < number_of(below)) && (!factor || fmodl(number, number_of(factor)) == 0);
}

static bool matches(Validator *validator, Slice pattern, Slice text) {
    // PCRE2 reads these in its own way.
    static const char *const DIFFERENT[] = {"\\v", "\\0", "\\u", "(*"};
    for (int i = 0; i < COUNT_OF(DIFFERENT); i++)
        validator->is_unsure |= memmem(pattern.data, pattern.size, DIFFERENT[i], strlen(DIFFERENT[i])) != NULL;
    int problem;
    PCRE2_SIZE offset;
    uint32_t options =
        PCRE2_UTF | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_DOLLAR_ENDONLY | PCRE2_NO_START_OPTIMIZE | PCRE2_NO_AUTO_POSSESS;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern.data, pattern.size, options, &problem, &offset, NULL);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    int result = pcre2_match(code, (PCRE2_SPTR)text.data, text.size, 0, 0, match, NULL);
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    validator->is_unsure |= result < PCRE2_ERROR_NOMATCH;
    // Its \s knows only ASCII.
    size_t length;
    utf8_take(text, text.size, &length);
    validator->is_unsure |= length < text.size && memmem(pattern.data, pattern.size, "\\s", 2);
    validator->is_unsure |= length < text.size && memmem(pattern.data, pattern.size, "\\S", 2);
    return result >= 0;
}

static bool is_valid_string(Validator *validator, const json_t *schema, Slice text) {
    size_t length;
    utf8_take(text, text.size, &length);
    const json_t *pattern = json_object_get(schema, "pattern");
    return is_within(schema, "minLength", length, "maxLength") &&
           (!pattern || matches(validator, json_slice(pattern), text));
}

static bool is_valid_array(Validator *validator, const json_t *schema, const json_t *array) {
    const json_t *items = json_object_get(schema, "items");
    const json_t *prefix = json_is_array(items) ? items : json_object_get(schema, "prefixItems");
    const json_t *rest = json_is_array(items) ? json_object_get(schema, "additionalItems") : items;
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_t *item = json_array_get(array, i);
        if (!is_valid(validator, i < json_array_size(prefix) ? json_array_get(prefix, i) : rest, item)) return false;
        if (json_is_true(json_object_get(schema, "uniqueItems")) && count_equal(item, array) > 1) return false;
    }
    return is_within(schema, "minItems", json_array_size(array), "maxItems");
}

static bool is_valid_object(Validator *validator, const json_t *schema, json_t *object) {
    AUTO_JSON json_t *names = json_array();
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        json_t *name = json_string(json_object_iter_key(at));
        json_array_append_new(names, name);
        const json_t *own = json_object_get(json_object_get(schema, "properties"), json_object_iter_key(at));
        if (!is_valid(validator, own ? own : json_object_get(schema, "additionalProperties"),
                      json_object_iter_value(at)))
            return false;
        if (!is_valid(validator, json_object_get(schema, "propertyNames"), name)) return false;
    }
    const json_t *required = json_object_get(schema, "required");
    for (size_t i = 0; i < json_array_size(required); i++)
        if (!count_equal(json_array_get(required, i), names)) return false;
    return is_within(schema, "minProperties", json_object_size(object), "maxProperties");
}

// It follows only keys that have no escapes.
static const json_t *target_of(Validator *validator, const char *reference) {
    const json_t *target = strpbrk(reference, "~%") ? NULL : validator->root;
    for (const char *slash = strchr(reference, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *key = duplicate(slash + 1, strcspn(slash + 1, "/"));
        target = json_object_get(target, key);
    }
    validator->is_unsure |= !target;
    return target;
}

static size_t count_valid(Validator *validator, const json_t *branches, json_t *value) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(branches); i++)
        count += is_valid(validator, json_array_get(branches, i), value);
    return count;
}

// A schema that is absent allows everything.
static bool is_valid(Validator *validator, const json_t *schema, json_t *value) {
    validator->is_unsure |= ++validator->visits > MAX_VISITS;
    if (!json_is_object(schema) || validator->is_unsure) return !json_is_false(schema);
    const json_t *rule;
    if ((rule = json_object_get(schema, "type")) && !has_type(rule, value)) return false;
    if ((rule = json_object_get(schema, "const")) && !are_equal(value, rule)) return false;
    if ((rule = json_object_get(schema, "enum")) && !count_equal(value, rule)) return false;
    if ((rule = json_object_get(schema, "not")) && is_valid(validator, rule, value)) return false;
    if ((rule = json_object_get(schema, "allOf")) && count_valid(validator, rule, value) < json_array_size(rule))
        return false;
    if ((rule = json_object_get(schema, "anyOf")) && count_valid(validator, rule, value) == 0) return false;
    if ((rule = json_object_get(schema, "oneOf")) && count_valid(validator, rule, value) != 1) return false;
    if ((rule = json_object_get(schema, "$ref")) &&
        !is_valid(validator, target_of(validator, json_string_value(rule)), value))
        return false;

    if (json_is_number(value)) return is_valid_number(schema, number_of(value));
    if (json_is_string(value)) return is_valid_string(validator, schema, json_slice(value));
    if (json_is_array(value)) return is_valid_array(validator, schema, value);
    return !json_is_object(value) || is_valid_object(validator, schema, value);
}

bool is_surely_invalid(const json_t *schema, const json_t *value) {
    Validator validator = {.root = schema};
    return !is_valid(&validator, schema, (json_t *)value) && !validator.is_unsure;
}
