// Tokenizers on disk: our own JSON file, upstream's pickled tiktoken.Encoding, and Transformers' tokenizer.json.
#pragma once

#include "os/file.h"
#include "tokenizer/tokenizer.h"

#define TOKENIZER_FILE "tokenizer.bpe.json"
#define UPSTREAM_TOKENIZER_FILE "tokenizer.pkl"

char *tokenizer_file_in(const char *folder); // the path of ours if it is there, else of another kind, else NULL

Tokenizer *tokenizer_load(const char *path);  // a file, or a folder with one; NULL for the base directory's
Tokenizer *tokenizer_fetch(const char *name); // the same, or else owner/name on Hugging Face, without the weights
void tokenizer_write(const Tokenizer *tokenizer, NewFile *file);
bool tokenizer_save(const Tokenizer *tokenizer, const char *path);
bool tokenizer_save_pickle(const Tokenizer *tokenizer, const char *path);
