// Upper, lower and title case, from utf8proc's one-to-one mappings.
#include "jinja/letter_case.h"

#include <utf8proc.h>

enum { CAPITAL_I_WITH_DOT = 0x130, CAPITAL_SIGMA = 0x3A3, MAX_ASCII = 0x7F };

static _Noreturn void fail_letter(Interpreter *vm, int32_t code_point) {
    vm_fail_unsupported(vm, "changing the case of U+%04X", code_point);
}

static int32_t to_lower(Interpreter *vm, int32_t code_point) {
    if (code_point == CAPITAL_I_WITH_DOT || code_point == CAPITAL_SIGMA) fail_letter(vm, code_point);
    return utf8proc_tolower(code_point);
}

// A letter whose capital is several letters also case-folds to several, which utf8proc can tell.
static int32_t require_single_capital(Interpreter *vm, int32_t code_point) {
    int32_t folded[4];
    if (utf8proc_decompose_char(code_point, folded, COUNT_OF(folded), UTF8PROC_CASEFOLD, NULL) != 1)
        fail_letter(vm, code_point);
    return code_point;
}

static bool starts_word(LetterCase style, int32_t previous) {
    if (style == CASE_TITLE_METHOD) return utf8proc_tolower(previous) == utf8proc_toupper(previous);
    return is_python_space(previous) || (previous > 0 && previous <= MAX_ASCII && strchr("-({[<", previous));
}

Str str_change_case(Interpreter *vm, Str text, LetterCase style) {
    Str out = {0};
    int32_t previous = ' ';
    bool is_title = style == CASE_TITLE_METHOD || style == CASE_TITLE_FILTER;
    for (size_t at = 0; at < text.size;) {
        Character character = str_character_at(text, at);
        int32_t code_point = character.code_point;
        // Beyond ASCII, str.title needs Unicode's property "cased", which utf8proc lacks.
        if (style == CASE_TITLE_METHOD && code_point > MAX_ASCII) fail_letter(vm, code_point);
        if (style == CASE_CAPITALIZE && at == 0)
            code_point = utf8proc_totitle(require_single_capital(vm, code_point));
        else if (style == CASE_UPPER || (is_title && starts_word(style, previous)))
            code_point = utf8proc_toupper(require_single_capital(vm, code_point));
        else
            code_point = to_lower(vm, code_point);
        str_append_character(vm, &out, code_point, str_origin(text, at));
        previous = character.code_point;
        at = character.end;
    }
    return out;
}
