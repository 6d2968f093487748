// Parses a reply as Markdown, into a tree that the chat page builds its elements from. No HTML is ever written or read,
// so a reply cannot bring markup of its own.
//
// A node is a string of text, or [kind, attributes, child...]. "**a** b" gives
//
//     [["p", {}, ["strong", {}, "a"], " b"]]
//
// A kind is the name of an HTML element, or "call" for a call of the calculator. An image becomes a link to it.
#pragma once

#include "formats/json.h"
#include "tokenizer/tokenizer.h"

// The list of the text's blocks. The tokenizer tells whether the model has a calculator. NULL and an error if the text
// is not UTF-8, or its tree would be too deep or too large.
json_t *markdown_tree(Slice text, const Tokenizer *tokenizer);
