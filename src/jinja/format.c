// Formatting with %, with braces, and of dates.
#include "jinja/format.h"

#include <locale.h>

#include "jinja/compare.h"
#include "jinja/number.h"
#include "jinja/print.h"

// Copies the text up to the next % to `out`, and drops it from `*format`. False if there is none.
static bool copy_until_percent(Interpreter *vm, Str *format, Str *out) {
    size_t at = str_find(vm, *format, 0, word_object("%").str);
    size_t end = MIN(at, format->size);
    str_append(vm, out, str_part(*format, 0, end));
    *format = str_part(*format, end, format->size);
    return at != STR_NOT_FOUND;
}

static _Noreturn void fail_directive(Interpreter *vm, Str format, size_t characters) {
    Str directive = str_part(format, 0, utf8_take(str_slice(format), characters, NULL));
    vm_fail_unsupported(vm, "the format '%s'", vm_excerpt(vm, str_slice(directive)));
}

Str format_with_percent(Interpreter *vm, Str format, List arguments) {
    Str out = {0};
    size_t used = 0;
    while (copy_until_percent(vm, &format, &out)) {
        Str directive = str_part(format, 0, MIN(2, format.size));
        if (!str_is_one_of(directive, "%% %s %d")) fail_directive(vm, format, 2);
        format = str_part(format, 2, format.size);
        if (str_is(directive, "%%")) {
            str_append(vm, &out, str_part(directive, 0, 1));
            continue;
        }
        if (used == arguments.count) vm_fail(vm, "a format has too few arguments");
        Object argument = arguments.items[used];
        used++;
        if (str_is(directive, "%s"))
            str_append(vm, &out, object_to_str(vm, argument));
        else if (is_integral(argument))
            append_number(vm, &out, argument);
        else
            vm_fail_unsupported(vm, "the format '%%d' for %s", object_kind_name(argument));
    }
    // Python lets some kinds of object go unused.
    if (used < arguments.count) vm_fail_unsupported(vm, "a format with arguments to spare");
    return out;
}

typedef struct {
    size_t automatic; // how many {} there have been
    bool has_numbered;
} FieldCounts;

// `field` is what stands between the braces.
static Object field_argument(Interpreter *vm, Str field, const Call *call, FieldCounts *counts) {
    if (count_digits(field, 0) < field.size) {
        const Object *named = dict_lookup(vm, &call->keywords, str_object(field));
        if (!named) vm_fail_unsupported(vm, "the format '{%s}'", vm_excerpt(vm, str_slice(field)));
        return *named;
    }
    size_t position = counts->automatic;
    if (field.size) {
        position = (size_t)int_from_text(vm, field).integer;
        counts->has_numbered = true;
    } else {
        counts->automatic++;
    }
    if (counts->has_numbered && counts->automatic) vm_fail(vm, "a format mixes {} with numbered fields");
    if (position >= call->positional.count) vm_fail(vm, "a format has too few arguments");
    return call->positional.items[position];
}

Str format_with_braces(Interpreter *vm, Str format, const Call *call) {
    Str out = {0};
    FieldCounts counts = {0};
    for (size_t at = 0; at < format.size;) {
        if (str_has_at(format, at, slice_of("{{")) || str_has_at(format, at, slice_of("}}"))) {
            str_append(vm, &out, str_part(format, at, at + 1));
            at += 2;
        } else if (format.data[at] == '{' || format.data[at] == '}') {
            size_t close = str_find(vm, format, at, word_object("}").str);
            if (close == at || close == STR_NOT_FOUND) vm_fail(vm, "a format has an unmatched brace");
            Object argument = field_argument(vm, str_part(format, at + 1, close), call, &counts);
            str_append(vm, &out, object_to_str(vm, argument));
            at = close + 1;
        } else {
            size_t end = str_character_at(format, at).end;
            str_append(vm, &out, str_part(format, at, end));
            at = end;
        }
    }
    return out;
}

static void append_date_field(Interpreter *vm, Str *out, Str directive, const struct tm *date) {
    char format[4] = {0};
    memcpy(format, directive.data, directive.size);
    char field[64];
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", NULL);
    size_t size = strftime_l(field, sizeof field, format, date, c_locale);
    freelocale(c_locale);
    str_append(vm, out, str_borrow((Slice){field, size}, str_origin(directive, directive.size - 1)));
}

Str format_date(Interpreter *vm, Str format, const struct tm *date) {
    if (memchr(str_slice(format).data, '\0', format.size)) vm_fail_unsupported(vm, "a NUL in the format of a date");
    Str out = {0};
    while (copy_until_percent(vm, &format, &out)) {
        size_t size = str_has_at(format, 1, slice_of("-")) ? 3 : 2;
        Str directive = str_part(format, 0, MIN(size, format.size));
        if (!str_is_one_of(directive, "%a %A %b %B %c %d %D %e %F %H %I %j %m %M %p %R %S %T %u %w %x %X %y %Y %% "
                                      "%-d %-H %-I %-m"))
            fail_directive(vm, format, size);
        append_date_field(vm, &out, directive, date);
        format = str_part(format, size, format.size);
    }
    return out;
}
