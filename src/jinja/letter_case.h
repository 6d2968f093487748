// Changes the case of letters as Python does. Where Python would write several letters for one (ß to SS), or look at a
// letter's neighbours (the final Σ), this refuses.
#pragma once

#include "jinja/str.h"

typedef enum {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITALIZE,
    CASE_TITLE_METHOD, // str.title, for which a word is a run of letters
    CASE_TITLE_FILTER, // Jinja's own, for which words lie between spaces, hyphens and opening brackets
} LetterCase;

Str str_change_case(Interpreter *vm, Str text, LetterCase style);
