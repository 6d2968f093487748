// Tokenizers on disk. Three kinds of file are read: ours (docs/formats.md), upstream's (tiktoken.h) and Transformers'
// (transformers.h).
#pragma once

#include "net/hub.h"
#include "os/file.h"
#include "tokenizer/tokenizer.h"

#define TOKENIZER_FILE "tokenizer.bpe.json"
#define UPSTREAM_TOKENIZER_FILE "tokenizer.pkl"

// The path of the folder's tokenizer, ours before any other kind. The caller frees it. NULL if there is none.
char *tokenizer_file_in(const char *folder);

Tokenizer *tokenizer_load(const char *path);  // a file, or a folder with one; NULL for the base directory's
Tokenizer *tokenizer_fetch(const char *name); // the same, or else owner/name on Hugging Face, without the weights
// For the model of Transformers' in `model_folder`, whose settings for generating it then has. That may be NULL.
Tokenizer *tokenizer_load_for(const char *path, const char *model_folder);

bool fetch_transformers_tokenizer(const HubModel *model); // and the small files that go with it

// Both write our own format.
void tokenizer_write(const Tokenizer *tokenizer, NewFile *file);
bool tokenizer_save(const Tokenizer *tokenizer, const char *path);
