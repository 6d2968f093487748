// Writes an object as json.dumps does. Jansson would space it differently, and lose the origins.
#include "jinja/tojson.h"

#include "jinja/compare.h"
#include "jinja/iterator.h"
#include "jinja/number.h"

typedef struct {
    Str out;
    bool ensure_ascii, sort_keys, is_indented;
    Str indent, item_separator, key_separator;
    int level;
} JsonWriter;

static void write_value(Interpreter *vm, JsonWriter *writer, Object object);

static void write_character(Interpreter *vm, JsonWriter *writer, int32_t code_point, Origin origin) {
    static const char escape_letters[] = {
        ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['"'] = '"', ['\\'] = '\\'};
    if (code_point < COUNT_OF(escape_letters) && escape_letters[code_point]) {
        str_append_ascii(vm, &writer->out, origin, "\\%c", escape_letters[code_point]);
    } else if (code_point >= ' ' && (code_point <= '~' || !writer->ensure_ascii)) {
        str_append_character(vm, &writer->out, code_point, origin);
    } else if (code_point <= 0xFFFF) {
        str_append_ascii(vm, &writer->out, origin, "\\u%04x", code_point);
    } else {
        int32_t offset = code_point - 0x10000; // as a UTF-16 surrogate pair
        str_append_ascii(vm, &writer->out, origin, "\\u%04x\\u%04x", 0xD800 + (offset >> 10),
                         0xDC00 + (offset & 0x3FF));
    }
}

static void write_string(Interpreter *vm, JsonWriter *writer, Str text) {
    str_append_untrusted(vm, &writer->out, "\"");
    for (size_t at = 0; at < text.size;) {
        Character character = str_character_at(text, at);
        write_character(vm, writer, character.code_point, str_origin(text, at));
        at = character.end;
    }
    str_append_untrusted(vm, &writer->out, "\"");
}

static void write_line_break(Interpreter *vm, JsonWriter *writer) {
    if (!writer->is_indented) return;
    str_append_untrusted(vm, &writer->out, "\n");
    for (int i = 0; i < writer->level && writer->indent.size; i++) str_append(vm, &writer->out, writer->indent);
}

// A (key, value) tuple. A key that is not a string gets quotes.
static void write_member(Interpreter *vm, JsonWriter *writer, Object pair) {
    Object key = pair.list.items[0];
    if (key.kind == OBJECT_STR) {
        write_string(vm, writer, key.str);
    } else {
        if (!is_numeric(key) && key.kind != OBJECT_NONE) fail_wrong_kind(vm, key, "a key that JSON can hold");
        str_append_untrusted(vm, &writer->out, "\"");
        write_value(vm, writer, key);
        str_append_untrusted(vm, &writer->out, "\"");
    }
    str_append(vm, &writer->out, writer->key_separator);
    write_value(vm, writer, pair.list.items[1]);
}

static void write_container(Interpreter *vm, JsonWriter *writer, const char *open, List items, const char *close,
                            void (*write_item)(Interpreter *, JsonWriter *, Object)) {
    str_append_untrusted(vm, &writer->out, open);
    writer->level++;
    for (size_t i = 0; i < items.count; i++) {
        if (i) str_append(vm, &writer->out, writer->item_separator);
        write_line_break(vm, writer);
        write_item(vm, writer, items.items[i]);
    }
    writer->level--;
    if (items.count) write_line_break(vm, writer);
    str_append_untrusted(vm, &writer->out, close);
}

static List members_in_order(Interpreter *vm, const JsonWriter *writer, const Dict *dict) {
    List pairs = dict_to_list(vm, dict, DICT_ITEMS);
    if (!writer->sort_keys) return pairs;
    Dict keyed = {0};
    for (size_t i = 0; i < pairs.count; i++) VM_PUSH(vm, &keyed, ((DictEntry){dict->items[i].key, pairs.items[i]}));
    return sort_by_key(vm, &keyed, false);
}

static void write_value(Interpreter *vm, JsonWriter *writer, Object object) {
    vm_enter(vm);
    switch (object.kind) {
    case OBJECT_NONE: str_append_untrusted(vm, &writer->out, "null"); break;
    case OBJECT_BOOL: str_append_untrusted(vm, &writer->out, object.integer ? "true" : "false"); break;
    case OBJECT_INT:
    case OBJECT_FLOAT: append_number(vm, &writer->out, object); break;
    case OBJECT_STR: write_string(vm, writer, object.str); break;
    case OBJECT_LIST:
    case OBJECT_TUPLE: write_container(vm, writer, "[", object.list, "]", write_value); break;
    case OBJECT_DICT:
        write_container(vm, writer, "{", members_in_order(vm, writer, object.dict), "}", write_member);
        break;
    default: fail_wrong_kind(vm, object, "a value that JSON can hold");
    }
    vm_leave(vm);
}

static Str punctuation(const char *text) { return str_borrow(slice_of(text), ORIGIN_UNTRUSTED); }

Object filter_tojson(Interpreter *vm, const Call *call) {
    Object indent = optional_argument(call, "indent", none_object());
    JsonWriter writer = {
        .ensure_ascii = flag_argument(vm, call, "ensure_ascii"),
        .sort_keys = flag_argument(vm, call, "sort_keys"),
        .is_indented = indent.kind != OBJECT_NONE,
        .item_separator = punctuation(indent.kind == OBJECT_NONE ? ", " : ","),
        .key_separator = punctuation(": "),
    };
    if (is_integral(indent))
        writer.indent = str_repeat(vm, punctuation(" "), indent.integer);
    else if (indent.kind == OBJECT_STR && !indent.is_markup)
        writer.indent = indent.str;
    else if (writer.is_indented)
        vm_fail_unsupported(vm, "'tojson' with %s as its indent", object_kind_name(indent));

    Object separators = optional_argument(call, "separators", none_object());
    if (separators.kind != OBJECT_NONE) {
        List pair = object_unpack(vm, separators, 2);
        if (pair.items[0].is_markup) vm_fail_unsupported(vm, "'tojson' with a separator marked safe");
        writer.item_separator = object_as_str(vm, pair.items[0]);
        writer.key_separator = object_as_str(vm, pair.items[1]);
    }
    write_value(vm, &writer, call->self);
    return str_object(writer.out);
}
