// From jansson's values to objects.
#include "jinja/context.h"

// What is trusted at some place in the context.
typedef struct {
    Origin origin;             // of everything here
    ARRAY(const char *) paths; // from here to trusted places further down
} Trust;

static Object from_json(Interpreter *vm, const json_t *value, const Trust *trust);

static Trust trust_of_member(Interpreter *vm, const Trust *trust, Slice key) {
    Trust member = {.origin = trust->origin};
    for (size_t i = 0; i < trust->paths.count; i++) {
        const char *path = trust->paths.items[i];
        size_t size = strcspn(path, ".");
        if (!slice_equal((Slice){path, size}, key)) continue;
        if (path[size])
            VM_PUSH(vm, &member.paths, path + size + 1);
        else
            member.origin = ORIGIN_TRUSTED;
    }
    return member;
}

static Object from_text(Interpreter *vm, Slice text, Origin origin) {
    if (utf8_valid_prefix(text) != text.size) vm_fail(vm, "a string given to the template is not valid UTF-8");
    return str_object(str_borrow(text, origin));
}

static Object from_json_array(Interpreter *vm, const json_t *array, const Trust *trust) {
    List list = {0};
    for (size_t i = 0; i < json_array_size(array); i++)
        VM_PUSH(vm, &list, from_json(vm, json_array_get(array, i), trust));
    return list_object(OBJECT_LIST, list);
}

static Object from_json_object(Interpreter *vm, const json_t *object, const Trust *trust) {
    Dict *dict = VM_NEW(vm, Dict, 1);
    json_t *members = (json_t *)object; // jansson's iteration changes nothing, but takes no const
    for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at)) {
        Slice key = slice_of(json_object_iter_key(at));
        Trust member = trust_of_member(vm, trust, key);
        DictEntry entry = {from_text(vm, key, trust->origin), from_json(vm, json_object_iter_value(at), &member)};
        VM_PUSH(vm, dict, entry);
    }
    return dict_object(OBJECT_DICT, dict);
}

static Object from_json(Interpreter *vm, const json_t *value, const Trust *trust) {
    Object object = none_object();
    vm_enter(vm);
    switch (json_typeof(value)) {
    case JSON_OBJECT: object = from_json_object(vm, value, trust); break;
    case JSON_ARRAY: object = from_json_array(vm, value, trust); break;
    case JSON_STRING:
        object = from_text(vm, (Slice){json_string_value(value), json_string_length(value)}, trust->origin);
        break;
    case JSON_INTEGER: object = int_object(json_integer_value(value)); break;
    case JSON_REAL: object = float_object(vm, json_real_value(value)); break;
    case JSON_TRUE:
    case JSON_FALSE: object = bool_object(json_is_true(value)); break;
    case JSON_NULL: break;
    }
    vm_leave(vm);
    object.is_trusted_number = json_is_number(value) && trust->origin == ORIGIN_TRUSTED;
    return object;
}

const Dict *context_from_json(Interpreter *vm, const json_t *context, const char *const *trusted) {
    if (!json_is_object(context)) vm_fail(vm, "a template's context must be a JSON object");
    Trust trust = {.origin = ORIGIN_UNTRUSTED};
    for (size_t i = 0; trusted && trusted[i]; i++) VM_PUSH(vm, &trust.paths, trusted[i]);
    return from_json_object(vm, context, &trust).dict;
}
