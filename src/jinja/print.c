// Python's str(), and its repr() for what is inside a list or a dict.
#include "jinja/print.h"

#include <utf8proc.h>

#include "jinja/number.h"

static void append_repr(Interpreter *vm, Str *out, Object object);

// str.isprintable
static bool is_printable(Interpreter *vm, int32_t code_point) {
    switch (utf8proc_category(code_point)) {
    // Whether Python escapes an unassigned character depends on its version of Unicode.
    case UTF8PROC_CATEGORY_CN: vm_fail_unsupported(vm, "printing the unassigned U+%04X in a list or dict", code_point);
    case UTF8PROC_CATEGORY_CC:
    case UTF8PROC_CATEGORY_CF:
    case UTF8PROC_CATEGORY_CO:
    case UTF8PROC_CATEGORY_ZL:
    case UTF8PROC_CATEGORY_ZP:
    case UTF8PROC_CATEGORY_ZS: return code_point == ' ';
    default: return true;
    }
}

static void append_escaped(Interpreter *vm, Str *out, int32_t code_point, char quote, Origin origin) {
    if (code_point == quote || code_point == '\\')
        str_append_ascii(vm, out, origin, "\\%c", code_point);
    else if (code_point == '\n')
        str_append_ascii(vm, out, origin, "\\n");
    else if (code_point == '\r')
        str_append_ascii(vm, out, origin, "\\r");
    else if (code_point == '\t')
        str_append_ascii(vm, out, origin, "\\t");
    else if (is_printable(vm, code_point))
        str_append_character(vm, out, code_point, origin);
    else if (code_point <= 0xFF)
        str_append_ascii(vm, out, origin, "\\x%02x", code_point);
    else if (code_point <= 0xFFFF)
        str_append_ascii(vm, out, origin, "\\u%04x", code_point);
    else
        str_append_ascii(vm, out, origin, "\\U%08x", code_point);
}

static void append_quoted(Interpreter *vm, Str *out, Str text) {
    Slice bytes = str_slice(text);
    char quote = memchr(bytes.data, '\'', bytes.size) && !memchr(bytes.data, '"', bytes.size) ? '"' : '\'';
    str_append_character(vm, out, quote, ORIGIN_UNTRUSTED);
    for (size_t at = 0; at < text.size;) {
        Character character = str_character_at(text, at);
        append_escaped(vm, out, character.code_point, quote, str_origin(text, at));
        at = character.end;
    }
    str_append_character(vm, out, quote, ORIGIN_UNTRUSTED);
}

static void append_items(Interpreter *vm, Str *out, const char *open, List list, const char *close) {
    str_append_untrusted(vm, out, open);
    for (size_t i = 0; i < list.count; i++) {
        if (i) str_append_untrusted(vm, out, ", ");
        append_repr(vm, out, list.items[i]);
    }
    str_append_untrusted(vm, out, close);
}

static void append_entries(Interpreter *vm, Str *out, const Dict *dict) {
    str_append_untrusted(vm, out, "{");
    for (size_t i = 0; i < dict->count; i++) {
        if (i) str_append_untrusted(vm, out, ", ");
        append_repr(vm, out, dict->items[i].key);
        str_append_untrusted(vm, out, ": ");
        append_repr(vm, out, dict->items[i].value);
    }
    str_append_untrusted(vm, out, "}");
}

static void append_repr(Interpreter *vm, Str *out, Object object) {
    if (object.is_markup) vm_fail_unsupported(vm, "printing %s in a list or dict", object_kind_name(object));
    vm_enter(vm);
    switch (object.kind) {
    case OBJECT_UNDEFINED: str_append_untrusted(vm, out, "Undefined"); break;
    case OBJECT_NONE: str_append_untrusted(vm, out, "None"); break;
    case OBJECT_BOOL: str_append_untrusted(vm, out, object.integer ? "True" : "False"); break;
    case OBJECT_INT:
    case OBJECT_FLOAT: append_number(vm, out, object); break;
    case OBJECT_STR: append_quoted(vm, out, object.str); break;
    case OBJECT_LIST: append_items(vm, out, "[", object.list, "]"); break;
    case OBJECT_TUPLE: append_items(vm, out, "(", object.list, object.list.count == 1 ? ",)" : ")"); break;
    case OBJECT_DICT: append_entries(vm, out, object.dict); break;
    default: vm_fail_unsupported(vm, "printing %s", object_kind_name(object)); // Python would mostly print an address
    }
    vm_leave(vm);
}

Str object_to_str(Interpreter *vm, Object object) {
    if (object.kind == OBJECT_STR) return object.str;
    Str text = {0};
    if (object.kind != OBJECT_UNDEFINED) append_repr(vm, &text, object);
    return text;
}
