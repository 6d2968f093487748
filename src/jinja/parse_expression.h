// Parses expressions, by recursive descent.
#pragma once

#include "jinja/parser.h"

Syntax *parse_expression(Parser *parser);
Syntax *parse_without_conditional(Parser *parser); // stops before `if`, which in a for tag starts the filter

// One of the two above, or several with commas between them, which make a tuple.
Syntax *parse_bare_tuple(Parser *parser, Syntax *(*parse_item)(Parser *));

Syntax *parse_filter_call(Parser *parser, Syntax *value); // what follows a |
