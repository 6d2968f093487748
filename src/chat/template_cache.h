// Parsed chat templates, kept by their source text. So a template is parsed once, and yet a ChatFormat holds nothing to
// free. Any thread may call these.
#pragma once

#include "jinja/jinja.h"

const JinjaTemplate *template_acquire(const char *source); // NULL and an error
void template_release(const JinjaTemplate *template);
