// Renders chat templates: the subset of Jinja that they use, byte for byte as jinja2 does under Transformers.
// Whatever is outside the subset is an error that names it and its line. docs/templates.md lists the subset.
//
// A template goes through lexer.c, parse_statement.c and scopes.c once. Then execute.c walks its tree for each chat.
//
// A message's text must never become a special token, so each byte of the output has an origin (taint tracking).
// Trusted bytes come from the template's own literals, or from the parts of the context that the caller names.
#pragma once

#include <jansson.h>
#include <time.h>

#include "base/text.h"
#include "jinja/failure.h"

typedef struct JinjaTemplate JinjaTemplate;

JinjaTemplate *jinja_parse(Slice source); // NULL and an error. Threads may share the result.
void jinja_free(JinjaTemplate *template);

typedef struct {
    // The trusted parts of the context, in a list that ends with NULL. "bos_token" is a member of the context, with all
    // that it holds. Dots lead into objects, and through arrays: "messages.role" is the role of every message.
    const char *const *trusted;
    const struct tm *now; // for strftime_now; NULL for the local time
    JinjaLimits limits;
} JinjaOptions;

// The bytes from `start` up to, but not including, `end`. A span never divides a character.
typedef struct {
    size_t start, end;
} JinjaSpan;
typedef ARRAY(JinjaSpan) JinjaSpans;

typedef struct {
    Text text;             // valid UTF-8, which may hold NULs
    JinjaSpans trusted;    // in order, and never touching; all other bytes are untrusted
    JinjaSpans generation; // one for each {% generation %} block that ran, in order
} JinjaOutput;

// `context` is an object of the template's variables, and `options` may be NULL. `output` starts from {0}, and stays so
// after an error.
bool jinja_render(const JinjaTemplate *template, const json_t *context, const JinjaOptions *options,
                  JinjaOutput *output);
void jinja_output_free(JinjaOutput *output);

JinjaFailure jinja_failure(void); // the kind of this thread's last error from jinja_parse or jinja_render
