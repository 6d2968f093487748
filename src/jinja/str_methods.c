// The methods of strings. Every byte of a result keeps the origin that it had.
#include "jinja/str_methods.h"

#include "jinja/format.h"
#include "jinja/iterator.h"
#include "jinja/letter_case.h"

static bool is_stripped(Interpreter *vm, Str text, Character character, Object characters) {
    vm_step(vm, 1);
    if (characters.kind == OBJECT_NONE) return is_python_space(character.code_point);
    return str_find(vm, characters.str, 0, str_part(text, character.start, character.end)) != STR_NOT_FOUND;
}

Str str_strip(Interpreter *vm, Str text, Object characters, StripSides sides) {
    if (characters.kind != OBJECT_NONE && characters.kind != OBJECT_STR) fail_wrong_kind(vm, characters, "a string");
    while (sides != STRIP_RIGHT && text.size) {
        Character first = str_character_at(text, 0);
        if (!is_stripped(vm, text, first, characters)) break;
        text = str_part(text, first.end, text.size);
    }
    while (sides != STRIP_LEFT && text.size) {
        Character last = str_character_before(text, text.size);
        if (!is_stripped(vm, text, last, characters)) break;
        text = str_part(text, 0, last.start);
    }
    return text;
}

Str str_replace(Interpreter *vm, Str text, Str old, Str replacement, int64_t limit) {
    Str out = {0};
    size_t copied = 0;
    size_t search_from = 0;
    for (int64_t count = 0; count != limit && search_from <= text.size; count++) {
        size_t found = str_find(vm, text, search_from, old);
        if (found == STR_NOT_FOUND) break;
        str_append(vm, &out, str_part(text, copied, found));
        str_append(vm, &out, replacement);
        copied = found + old.size;
        search_from = copied;
        // The empty string is found once before each character, and once at the end.
        if (!old.size) search_from = found < text.size ? str_character_at(text, found).end : found + 1;
    }
    if (!copied && !out.size) return text;
    str_append(vm, &out, str_part(text, copied, text.size));
    return out;
}

static bool is_line_break(int32_t code_point) {
    return (code_point >= '\n' && code_point <= '\r') || (code_point >= 0x1C && code_point <= 0x1E) ||
           code_point == 0x85 || code_point == 0x2028 || code_point == 0x2029;
}

List str_split_lines(Interpreter *vm, Str text) {
    vm_step(vm, text.size);
    List lines = {0};
    size_t start = 0;
    for (size_t at = 0; at < text.size;) {
        Character character = str_character_at(text, at);
        at = str_has_at(text, at, slice_of("\r\n")) ? at + 2 : character.end;
        if (!is_line_break(character.code_point)) continue;
        VM_PUSH(vm, &lines, str_object(str_part(text, start, character.start)));
        start = at;
    }
    if (start < text.size) VM_PUSH(vm, &lines, str_object(str_part(text, start, text.size)));
    return lines;
}

static List split_at_spaces(Interpreter *vm, Str text, int64_t limit) {
    List words = {0};
    text = str_strip(vm, text, none_object(), STRIP_LEFT);
    while (text.size) {
        size_t end = (int64_t)words.count == limit ? text.size : 0;
        while (end < text.size && !is_stripped(vm, text, str_character_at(text, end), none_object()))
            end = str_character_at(text, end).end;
        VM_PUSH(vm, &words, str_object(str_part(text, 0, end)));
        text = str_strip(vm, str_part(text, end, text.size), none_object(), STRIP_LEFT);
    }
    return words;
}

static Str separator_argument(Interpreter *vm, Object separator) {
    if (!object_as_str(vm, separator).size) vm_fail(vm, "a string cannot be split at an empty separator");
    return separator.str;
}

static Object method_split(Interpreter *vm, const Call *call) {
    Str text = call->self.str;
    Object argument = optional_argument(call, "sep", none_object());
    int64_t limit = object_as_int(vm, optional_argument(call, "maxsplit", int_object(-1)));
    if (argument.kind == OBJECT_NONE) return list_object(OBJECT_LIST, split_at_spaces(vm, text, limit));
    Str separator = separator_argument(vm, argument);
    List parts = {0};
    while ((int64_t)parts.count != limit) {
        size_t found = str_find(vm, text, 0, separator);
        if (found == STR_NOT_FOUND) break;
        VM_PUSH(vm, &parts, str_object(str_part(text, 0, found)));
        text = str_part(text, found + separator.size, text.size);
    }
    VM_PUSH(vm, &parts, str_object(text));
    return list_object(OBJECT_LIST, parts);
}

static bool has_suffix(Interpreter *vm, Str text, Str suffix) {
    vm_step_bytes(vm, suffix.size);
    return suffix.size <= text.size && str_has_at(text, text.size - suffix.size, str_slice(suffix));
}

static Object method_rsplit(Interpreter *vm, const Call *call) {
    Str text = call->self.str;
    Object argument = optional_argument(call, "sep", none_object());
    if (argument.kind == OBJECT_NONE) vm_fail_unsupported(vm, "'rsplit' without a separator");
    Str separator = separator_argument(vm, argument);
    int64_t limit = object_as_int(vm, optional_argument(call, "maxsplit", int_object(-1)));
    List backwards = {0};
    for (size_t end = text.size; end > 0 && (int64_t)backwards.count != limit;) {
        if (has_suffix(vm, str_part(text, 0, end), separator)) {
            VM_PUSH(vm, &backwards, str_object(str_part(text, end, text.size)));
            end -= separator.size;
            text = str_part(text, 0, end);
        } else {
            end--;
        }
    }
    List parts = {0};
    VM_PUSH(vm, &parts, str_object(text));
    for (size_t i = backwards.count; i > 0; i--) VM_PUSH(vm, &parts, backwards.items[i - 1]);
    return list_object(OBJECT_LIST, parts);
}

static Object method_splitlines(Interpreter *vm, const Call *call) {
    return list_object(OBJECT_LIST, str_split_lines(vm, call->self.str));
}

static Object method_strip(Interpreter *vm, const Call *call) {
    Object characters = optional_argument(call, "chars", none_object());
    return str_object(str_strip(vm, call->self.str, characters, call->builtin->variant));
}

static Object method_replace(Interpreter *vm, const Call *call) {
    Str old = object_as_str(vm, required_argument(vm, call, "old"));
    Str replacement = object_as_str(vm, required_argument(vm, call, "new"));
    int64_t limit = object_as_int(vm, optional_argument(call, "count", int_object(-1)));
    return str_object(str_replace(vm, call->self.str, old, replacement, limit));
}

// An affix is a prefix or a suffix.
enum { PREFIX, SUFFIX };

static bool has_affix(Interpreter *vm, Str text, Str affix, int side) {
    if (side == SUFFIX) return has_suffix(vm, text, affix);
    vm_step_bytes(vm, affix.size);
    return str_has_at(text, 0, str_slice(affix));
}

static Object method_has_affix(Interpreter *vm, const Call *call) {
    Object argument = required_argument(vm, call, "affix");
    List affixes = argument.kind == OBJECT_TUPLE ? argument.list : (List){.items = &argument, .count = 1};
    for (size_t i = 0; i < affixes.count; i++)
        if (has_affix(vm, call->self.str, object_as_str(vm, affixes.items[i]), call->builtin->variant))
            return bool_object(true);
    return bool_object(false);
}

static Object method_remove_affix(Interpreter *vm, const Call *call) {
    Str text = call->self.str;
    Str affix = object_as_str(vm, required_argument(vm, call, "affix"));
    if (!has_affix(vm, text, affix, call->builtin->variant)) return call->self;
    if (call->builtin->variant == PREFIX) return str_object(str_part(text, affix.size, text.size));
    return str_object(str_part(text, 0, text.size - affix.size));
}

static Object method_find(Interpreter *vm, const Call *call) {
    size_t found = str_find(vm, call->self.str, 0, object_as_str(vm, required_argument(vm, call, "sub")));
    if (found == STR_NOT_FOUND) return int_object(-1);
    return int_object((int64_t)str_length(vm, str_part(call->self.str, 0, found)));
}

static Object method_count(Interpreter *vm, const Call *call) {
    Str text = call->self.str;
    Str part = object_as_str(vm, required_argument(vm, call, "sub"));
    if (!part.size) return int_object((int64_t)str_length(vm, text) + 1);
    int64_t count = 0;
    for (size_t at = str_find(vm, text, 0, part); at != STR_NOT_FOUND; at = str_find(vm, text, at + part.size, part))
        count++;
    return int_object(count);
}

static Object method_join(Interpreter *vm, const Call *call) {
    List parts = object_to_list(vm, required_argument(vm, call, "iterable"));
    Str out = {0};
    for (size_t i = 0; i < parts.count; i++) {
        if (i) str_append(vm, &out, call->self.str);
        str_append(vm, &out, object_as_str(vm, parts.items[i]));
    }
    return str_object(out);
}

static Object method_change_case(Interpreter *vm, const Call *call) {
    return str_object(str_change_case(vm, call->self.str, call->builtin->variant));
}

static Object method_format(Interpreter *vm, const Call *call) {
    return str_object(format_with_braces(vm, call->self.str, call));
}

static const Builtin METHODS[] = {
    {"split", method_split, .parameters = {"sep", "maxsplit"}},
    {"rsplit", method_rsplit, .parameters = {"sep", "maxsplit"}},
    {"splitlines", method_splitlines, .parameters = {0}},
    {"strip", method_strip, .parameters = {"chars"}, .variant = STRIP_BOTH, .is_positional_only = true},
    {"lstrip", method_strip, .parameters = {"chars"}, .variant = STRIP_LEFT, .is_positional_only = true},
    {"rstrip", method_strip, .parameters = {"chars"}, .variant = STRIP_RIGHT, .is_positional_only = true},
    {"startswith", method_has_affix, .parameters = {"affix"}, .variant = PREFIX, .is_positional_only = true},
    {"endswith", method_has_affix, .parameters = {"affix"}, .variant = SUFFIX, .is_positional_only = true},
    {"removeprefix", method_remove_affix, .parameters = {"affix"}, .variant = PREFIX, .is_positional_only = true},
    {"removesuffix", method_remove_affix, .parameters = {"affix"}, .variant = SUFFIX, .is_positional_only = true},
    {"replace", method_replace, .parameters = {"old", "new", "count"}, .is_positional_only = true},
    {"find", method_find, .parameters = {"sub"}, .is_positional_only = true},
    {"count", method_count, .parameters = {"sub"}, .is_positional_only = true},
    {"join", method_join, .parameters = {"iterable"}, .is_positional_only = true},
    {"lower", method_change_case, .variant = CASE_LOWER},
    {"upper", method_change_case, .variant = CASE_UPPER},
    {"capitalize", method_change_case, .variant = CASE_CAPITALIZE},
    {"title", method_change_case, .variant = CASE_TITLE_METHOD},
    {"format", method_format, .is_variadic = true},
};

// A template may ask whether these are defined, but not call them.
static const char OTHER_METHODS[] =
    "casefold center encode expandtabs format_map index isalnum isalpha isascii isdecimal isdigit isidentifier islower "
    "isnumeric isprintable isspace istitle isupper ljust maketrans partition rfind rindex rjust rpartition swapcase "
    "translate zfill";

Object str_attribute(Interpreter *vm, Object string, Str name) {
    if (string.is_markup)
        vm_fail_unsupported(vm, "the attribute '%s' of %s", vm_excerpt(vm, str_slice(name)), object_kind_name(string));
    const Builtin *method = builtin_find(METHODS, COUNT_OF(METHODS), name);
    if (method || str_is_one_of(name, OTHER_METHODS)) return method_object(vm, name, method, string);
    return undefined_object(name);
}
