// The lexer. Whitespace control is as Transformers sets it up:
// - A `-` inside a delimiter, as in {%- or -%}, removes all whitespace on that side.
// - trim_blocks: the newline right after a tag or a comment is removed.
// - lstrip_blocks: so is the whitespace before one, if nothing else precedes it on its line.
// - A `+` inside a delimiter turns these two off.
#include "jinja/lexer.h"

#include "jinja/number.h"

typedef struct {
    Interpreter *vm; // its line is that of `at`
    Str source;
    size_t at;
    ARRAY(Lexeme) lexemes;
} Lexer;

static char byte_at(const Lexer *lexer, size_t at) { return at < lexer->source.size ? lexer->source.data[at] : '\0'; }

static bool has_at(const Lexer *lexer, size_t at, const char *text) {
    return str_has_at(lexer->source, at, slice_of(text));
}

static bool is_sign(char byte) { return byte == '-' || byte == '+'; }

static bool is_name_byte(char byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || (byte >= '0' && byte <= '9') || byte == '_';
}

static void advance_to(Lexer *lexer, size_t end) {
    for (; lexer->at < end; lexer->at++)
        if (byte_at(lexer, lexer->at) == '\n') lexer->vm->line++;
}

static void emit_text(Lexer *lexer, LexemeKind kind, Str text) {
    VM_PUSH(lexer->vm, &lexer->lexemes, ((Lexeme){.kind = kind, .line = lexer->vm->line, .text = text}));
}

static void emit_until(Lexer *lexer, LexemeKind kind, size_t end) {
    emit_text(lexer, kind, str_part(lexer->source, lexer->at, end));
    advance_to(lexer, end);
}

static size_t skip_spaces(const Lexer *lexer, size_t at) {
    while (at < lexer->source.size) {
        Character character = str_character_at(lexer->source, at);
        if (!is_python_space(character.code_point)) break;
        at = character.end;
    }
    return at;
}

// Emits the text before the opening delimiter at `open`, less the whitespace that the delimiter removes.
static void lex_text_before(Lexer *lexer, size_t open) {
    char sign = byte_at(lexer, open + 2);
    size_t end = open;
    while (end > lexer->at) {
        Character last = str_character_before(lexer->source, end);
        if (!is_python_space(last.code_point) || (last.code_point == '\n' && sign != '-')) break;
        end = last.start;
    }
    bool starts_line = end == 0 || byte_at(lexer, end - 1) == '\n';
    bool strips = sign == '-' || (sign != '+' && starts_line && !has_at(lexer, open, "{{"));
    if (!strips) end = open;
    if (end > lexer->at) emit_until(lexer, LEXEME_TEXT, end);
    advance_to(lexer, open);
}

static size_t skip_opening(const Lexer *lexer, size_t open) {
    return is_sign(byte_at(lexer, open + 2)) ? open + 3 : open + 2;
}

// If the closing delimiter is at `at`, the position after it and after the whitespace that it removes. Otherwise 0.
static size_t skip_closing(const Lexer *lexer, size_t at, const char *delimiter) {
    bool is_print = delimiter[0] == '}';
    if (byte_at(lexer, at) == '-' && has_at(lexer, at + 1, delimiter)) return skip_spaces(lexer, at + 3);
    if (byte_at(lexer, at) == '+' && has_at(lexer, at + 1, delimiter) && !is_print) return at + 3;
    if (!has_at(lexer, at, delimiter)) return 0;
    return !is_print && byte_at(lexer, at + 2) == '\n' ? at + 3 : at + 2;
}

static void skip_comment(Lexer *lexer) {
    for (size_t at = skip_opening(lexer, lexer->at); at < lexer->source.size; at++) {
        size_t end = skip_closing(lexer, at, "#}");
        if (!end) continue;
        advance_to(lexer, end);
        return;
    }
    vm_fail(lexer->vm, "a comment is never closed");
}

// If a tag opens at `open` with this word, the position after the word and its spaces. Otherwise 0.
static size_t skip_tag_word(const Lexer *lexer, size_t open, const char *word) {
    if (!has_at(lexer, open, "{%")) return 0;
    size_t at = skip_spaces(lexer, skip_opening(lexer, open));
    return has_at(lexer, at, word) ? skip_spaces(lexer, at + strlen(word)) : 0;
}

// Everything between {% raw %} and {% endraw %} is text. False if no such block starts here.
static bool lex_raw_block(Lexer *lexer) {
    size_t close = skip_tag_word(lexer, lexer->at, "raw");
    if (!close || !(has_at(lexer, close, "%}") || has_at(lexer, close, "-%}"))) return false;
    // trim_blocks does not apply to this one tag.
    advance_to(lexer, has_at(lexer, close, "%}") ? close + 2 : skip_closing(lexer, close, "%}"));
    for (size_t open = lexer->at; open < lexer->source.size; open++) {
        close = skip_tag_word(lexer, open, "endraw");
        size_t end = close ? skip_closing(lexer, close, "%}") : 0;
        if (!end) continue;
        lex_text_before(lexer, open);
        advance_to(lexer, end);
        return true;
    }
    vm_fail(lexer->vm, "{%% raw %%} is never closed");
}

// Reads the digits of an escape such as \x41 or \101, and moves past them.
static int32_t read_code_point(Lexer *lexer, int base, int min_digits, int max_digits) {
    char digits[9] = {0};
    const char *allowed = base == 8 ? "01234567" : "0123456789abcdefABCDEF";
    for (int i = 0; i < max_digits; i++) digits[i] = byte_at(lexer, lexer->at + (size_t)i);
    size_t count = strspn(digits, allowed);
    digits[count] = '\0';
    long long code_point = strtoll(digits, NULL, base);
    if (count < (size_t)min_digits || code_point > 0x10FFFF) vm_fail(lexer->vm, "a string has a broken escape");
    if (code_point >= 0xD800 && code_point <= 0xDFFF) vm_fail_unsupported(lexer->vm, "a surrogate in a string");
    lexer->at += count;
    return (int32_t)code_point;
}

// Reads what follows a backslash, by Python's rules.
static void lex_escape(Lexer *lexer, Str *text) {
    static const char simple[] = {['a'] = '\a', ['b'] = '\b', ['f'] = '\f',  ['n'] = '\n',  ['r'] = '\r',
                                  ['t'] = '\t', ['v'] = '\v', ['\\'] = '\\', ['\''] = '\'', ['"'] = '"'};
    static const int hex_digits[] = {['x'] = 2, ['u'] = 4, ['U'] = 8};
    unsigned char letter = (unsigned char)byte_at(lexer, lexer->at);
    if (letter == 'N') vm_fail_unsupported(lexer->vm, "the escape \\N");
    if (letter > 0x7F) vm_fail_unsupported(lexer->vm, "a backslash before a character that is not ASCII");
    if (letter == '\n') {
        advance_to(lexer, lexer->at + 1);
        return;
    }
    int32_t code_point = '\\'; // which stays before any other character
    if (letter < COUNT_OF(simple) && simple[letter]) {
        code_point = (unsigned char)simple[letter];
        lexer->at++;
    } else if (letter < COUNT_OF(hex_digits) && hex_digits[letter]) {
        lexer->at++;
        code_point = read_code_point(lexer, 16, hex_digits[letter], hex_digits[letter]);
    } else if (letter >= '0' && letter <= '7') {
        code_point = read_code_point(lexer, 8, 1, 3);
    }
    str_append_character(lexer->vm, text, code_point, ORIGIN_TRUSTED);
}

static void lex_string(Lexer *lexer) {
    Lexeme string = {.kind = LEXEME_STRING, .line = lexer->vm->line};
    char quote = byte_at(lexer, lexer->at);
    lexer->at++;
    while (byte_at(lexer, lexer->at) != quote) {
        if (lexer->at == lexer->source.size) {
            lexer->vm->line = string.line;
            vm_fail(lexer->vm, "a string is never closed");
        }
        Character character = str_character_at(lexer->source, lexer->at);
        advance_to(lexer, character.end);
        if (character.code_point == '\\')
            lex_escape(lexer, &string.text);
        else
            str_append_character(lexer->vm, &string.text, character.code_point, ORIGIN_TRUSTED);
    }
    lexer->at++;
    VM_PUSH(lexer->vm, &lexer->lexemes, string);
}

// The position after a float's fraction and exponent, either of which may be absent.
static size_t skip_float_tail(const Lexer *lexer, size_t at) {
    size_t fraction = byte_at(lexer, at) == '.' ? count_digits(lexer->source, at + 1) : 0;
    if (fraction) at += 1 + fraction;
    if (byte_at(lexer, at) != 'e' && byte_at(lexer, at) != 'E') return at;
    size_t exponent = is_sign(byte_at(lexer, at + 1)) ? at + 2 : at + 1;
    size_t digits = count_digits(lexer->source, exponent);
    return digits ? exponent + digits : at;
}

static void lex_number(Lexer *lexer) {
    size_t digits = count_digits(lexer->source, lexer->at);
    size_t end = lexer->at + digits;
    if (byte_at(lexer, lexer->at - 1) != '.') end = skip_float_tail(lexer, end); // a.0.1 is a[0][1]
    if (is_name_byte(byte_at(lexer, end)) || (digits > 1 && byte_at(lexer, lexer->at) == '0'))
        vm_fail_unsupported(lexer->vm, "a number with a letter, an underscore or a leading zero");
    emit_until(lexer, LEXEME_NUMBER, end);
}

static void lex_name(Lexer *lexer) {
    size_t end = lexer->at;
    while (is_name_byte(byte_at(lexer, end))) end++;
    emit_until(lexer, LEXEME_NAME, end);
}

static void lex_symbol(Lexer *lexer) {
    Str pair = str_part(lexer->source, lexer->at, MIN(lexer->at + 2, lexer->source.size));
    size_t size = str_is_one_of(pair, "// ** == != <= >=") ? 2 : 1;
    if (size == 1 && !str_is_one_of(str_part(pair, 0, 1), "+ - * / % ~ [ ] ( ) { } < > = . : | ,"))
        vm_fail_unsupported(lexer->vm, "the character U+%04X in a tag",
                            str_character_at(lexer->source, lexer->at).code_point);
    emit_until(lexer, LEXEME_SYMBOL, lexer->at + size);
}

// {{ ... }} or {% ... %}
static void lex_tag(Lexer *lexer) {
    bool is_print = has_at(lexer, lexer->at, "{{");
    int first_line = lexer->vm->line;
    int open_brackets = 0; // inside which }} ends two dicts, and not the tag
    emit_until(lexer, is_print ? LEXEME_OPEN_PRINT : LEXEME_OPEN_TAG, skip_opening(lexer, lexer->at));
    for (;;) {
        advance_to(lexer, skip_spaces(lexer, lexer->at));
        if (lexer->at == lexer->source.size) {
            lexer->vm->line = first_line;
            vm_fail(lexer->vm, "a tag is never closed");
        }
        size_t end = open_brackets > 0 ? 0 : skip_closing(lexer, lexer->at, is_print ? "}}" : "%}");
        if (end) {
            emit_text(lexer, is_print ? LEXEME_CLOSE_PRINT : LEXEME_CLOSE_TAG, word_object(is_print ? "}}" : "%}").str);
            advance_to(lexer, end);
            return;
        }
        char first = byte_at(lexer, lexer->at);
        if (first == '(' || first == '[' || first == '{') open_brackets++;
        if (first == ')' || first == ']' || first == '}') open_brackets--;
        if (first == '\'' || first == '"')
            lex_string(lexer);
        else if (first >= '0' && first <= '9')
            lex_number(lexer);
        else if (is_name_byte(first))
            lex_name(lexer);
        else
            lex_symbol(lexer);
    }
}

// A copy in which every line ends with \n, but for the last, whose newline Jinja drops.
static Str normalize_newlines(Interpreter *vm, Slice source) {
    char *bytes = VM_NEW(vm, char, source.size);
    size_t size = 0;
    for (size_t i = 0; i < source.size; i++) {
        if (source.data[i] == '\n' && i > 0 && source.data[i - 1] == '\r') continue;
        bytes[size] = source.data[i] == '\r' ? '\n' : source.data[i];
        size++;
    }
    if (size && bytes[size - 1] == '\n') size--;
    return str_borrow((Slice){bytes, size}, ORIGIN_TRUSTED);
}

const Lexeme *lex_template(Interpreter *vm, Slice source) {
    if (source.size > JINJA_MAX_SOURCE_BYTES) vm_fail_limit(vm, JINJA_MAX_SOURCE_BYTES, "bytes of source");
    if (utf8_valid_prefix(source) != source.size) vm_fail(vm, "the template is not valid UTF-8");
    Lexer lexer = {.vm = vm, .source = normalize_newlines(vm, source)};
    vm->line = 1;
    for (size_t open = 0; open < lexer.source.size;) {
        if (!has_at(&lexer, open, "{{") && !has_at(&lexer, open, "{%") && !has_at(&lexer, open, "{#")) {
            open++;
            continue;
        }
        lex_text_before(&lexer, open);
        if (has_at(&lexer, open, "{#"))
            skip_comment(&lexer);
        else if (!lex_raw_block(&lexer))
            lex_tag(&lexer);
        open = lexer.at;
    }
    if (lexer.at < lexer.source.size) emit_until(&lexer, LEXEME_TEXT, lexer.source.size);
    emit_text(&lexer, LEXEME_END, (Str){0});
    return lexer.lexemes.items;
}
