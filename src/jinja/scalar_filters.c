// Filters for strings and numbers, and their table.
#include "jinja/scalar_filters.h"

#include <math.h>

#include "jinja/format.h"
#include "jinja/letter_case.h"
#include "jinja/number.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/str_methods.h"
#include "jinja/tojson.h"

static Object filter_default(Interpreter *vm, const Call *call) {
    bool replaces_false = flag_argument(vm, call, "boolean");
    if (call->self.kind == OBJECT_UNDEFINED || (replaces_false && !object_is_true(vm, call->self)))
        return optional_argument(call, "default_value", word_object(""));
    return call->self;
}

// Like object_to_str, but a string that is marked safe stays so.
static Object filter_string(Interpreter *vm, const Call *call) {
    return call->self.kind == OBJECT_STR ? call->self : str_object(object_to_str(vm, call->self));
}

static Object filter_safe(Interpreter *vm, const Call *call) {
    Object string = filter_string(vm, call);
    string.is_markup = true;
    return string;
}

static void refuse_markup(Interpreter *vm, const Call *call, Object object) {
    if (object.is_markup) vm_fail_unsupported(vm, "'%s' on %s", call->builtin->name, object_kind_name(object));
}

static Object filter_trim(Interpreter *vm, const Call *call) {
    Object string = filter_string(vm, call);
    Object characters = optional_argument(call, "chars", none_object());
    if (characters.kind != OBJECT_NONE) refuse_markup(vm, call, string);
    string.str = str_strip(vm, string.str, characters, STRIP_BOTH);
    return string;
}

static Object filter_change_case(Interpreter *vm, const Call *call) {
    Object string = filter_string(vm, call);
    string.str = str_change_case(vm, string.str, call->builtin->variant);
    if (call->builtin->variant == CASE_TITLE_FILTER) string.is_markup = false;
    return string;
}

static Object filter_replace(Interpreter *vm, const Call *call) {
    Str old = object_to_str(vm, required_argument(vm, call, "old"));
    Str replacement = object_to_str(vm, required_argument(vm, call, "new"));
    Object count = optional_argument(call, "count", none_object());
    int64_t limit = count.kind == OBJECT_NONE ? -1 : object_as_int(vm, count);
    return str_object(str_replace(vm, object_to_str(vm, call->self), old, replacement, limit));
}

static Object filter_format(Interpreter *vm, const Call *call) {
    refuse_markup(vm, call, call->self);
    if (call->keywords.count) vm_fail_unsupported(vm, "the filter 'format' with keywords");
    return str_object(format_with_percent(vm, object_to_str(vm, call->self), call->positional));
}

// The line breaks and spaces that this writes are untrusted.
static Object filter_indent(Interpreter *vm, const Call *call) {
    Object width = optional_argument(call, "width", int_object(4));
    refuse_markup(vm, call, call->self);
    refuse_markup(vm, call, width);
    Str space = str_borrow(slice_of(" "), ORIGIN_UNTRUSTED);
    Str indent = width.kind == OBJECT_STR ? width.str : str_repeat(vm, space, object_as_int(vm, width));
    bool indents_first = flag_argument(vm, call, "first");
    bool indents_blank = flag_argument(vm, call, "blank");

    Str text = object_as_str(vm, call->self);
    str_append_untrusted(vm, &text, "\n"); // so that an empty last line counts
    List lines = str_split_lines(vm, text);
    Str out = {0};
    for (size_t i = 0; i < lines.count; i++) {
        Str line = lines.items[i].str;
        if (i) str_append_untrusted(vm, &out, "\n");
        if (i ? line.size || indents_blank : indents_first) str_append(vm, &out, indent);
        str_append(vm, &out, line);
    }
    return str_object(out);
}

// Reads a string as a number. Other objects come back as they are.
static Object read_number(Interpreter *vm, Object object) {
    require_defined(vm, object);
    return object.kind == OBJECT_STR ? number_from_text(vm, object.str) : object;
}

static Object filter_int(Interpreter *vm, const Call *call) {
    Object number = read_number(vm, call->self);
    if (is_integral(number)) return int_object(number.integer);
    if (number.kind != OBJECT_FLOAT) return optional_argument(call, "default", int_object(0));
    if (fabs(number.real) >= 0x1p63) fail_large_integer(vm);
    return int_object((int64_t)number.real);
}

static Object filter_float(Interpreter *vm, const Call *call) {
    Object number = read_number(vm, call->self);
    if (!is_numeric(number)) return optional_argument(call, "default", float_object(vm, 0));
    if (number.kind == OBJECT_FLOAT) return number;
    double value = (double)number.integer;
    bool is_negative_zero =
        call->self.kind == OBJECT_STR && !value && memchr(call->self.str.data, '-', call->self.str.size);
    return float_object(vm, is_negative_zero ? -0.0 : value);
}

static Object filter_abs(Interpreter *vm, const Call *call) {
    Object number = call->self;
    if (number.kind == OBJECT_FLOAT) return float_object(vm, fabs(number.real));
    return operator_apply_sign(vm, object_as_int(vm, number) < 0 ? OPERATOR_SUBTRACT : OPERATOR_ADD, number);
}

static const Builtin FILTERS[] = {
    {"default", filter_default, .parameters = {"default_value", "boolean"}},
    {"d", filter_default, .parameters = {"default_value", "boolean"}},
    {"tojson", filter_tojson, .parameters = {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"string", filter_string, .parameters = {0}},
    {"safe", filter_safe, .parameters = {0}},
    {"trim", filter_trim, .parameters = {"chars"}},
    {"lower", filter_change_case, .variant = CASE_LOWER},
    {"upper", filter_change_case, .variant = CASE_UPPER},
    {"capitalize", filter_change_case, .variant = CASE_CAPITALIZE},
    {"title", filter_change_case, .variant = CASE_TITLE_FILTER},
    {"replace", filter_replace, .parameters = {"old", "new", "count"}},
    {"format", filter_format, .is_variadic = true},
    {"indent", filter_indent, .parameters = {"width", "first", "blank"}},
    {"int", filter_int, .parameters = {"default"}},
    {"float", filter_float, .parameters = {"default"}},
    {"abs", filter_abs, .parameters = {0}},
};

const Builtin *scalar_filter_named(Str name) { return builtin_find(FILTERS, COUNT_OF(FILTERS), name); }
