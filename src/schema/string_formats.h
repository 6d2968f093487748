// The values of `format` that we enforce, each as a regular expression.
#pragma once

// NULL if the format is unknown, and "" if every string has it.
const char *string_format_pattern(const char *name);
