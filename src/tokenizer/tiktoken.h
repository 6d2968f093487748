// Upstream's tokenizer file: a tiktoken.Encoding, pickled. It is parsed as data, and never run.
#pragma once

#include "tokenizer/tokenizer.h"

bool read_tiktoken_pickle(Slice contents, Tokenizer *tokenizer); // fills a new tokenizer, but does not finish it

bool tokenizer_fits_upstream(const Tokenizer *tokenizer); // or else an error that says what upstream needs
bool save_tiktoken_pickle(const Tokenizer *tokenizer, const char *path);
