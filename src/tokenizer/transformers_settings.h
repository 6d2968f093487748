// The files beside Transformers' tokenizer.json. We use only the chat template. The rest is kept with the tokenizer,
// through any fine-tuning, so that an export can give it back.
#pragma once

#include "formats/json.h"
#include "tokenizer/tokenizer.h"

#define TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define GENERATION_CONFIG_FILE "generation_config.json"
#define CHAT_TEMPLATE_FILE "chat_template.jinja"

// Stands for a list of named templates that has no default. Transformers too refuses to chat with such a list.
#define NO_DEFAULT_TEMPLATE "{{ raise_exception('There are several chat templates, and none is named default') }}"

// Sets the tokenizer's `chat_template` and `transformers_settings`. Any of the files may be missing.
bool read_transformers_settings(const char *folder, Tokenizer *tokenizer);

// Each gives a new object, which is empty if the tokenizer came with no such file.
json_t *source_tokenizer_config(const Tokenizer *tokenizer); // it has a chat_template only if that is a list
json_t *source_generation_config(const Tokenizer *tokenizer);
json_t *source_token_ids(const Tokenizer *tokenizer); // config.json's bos_token_id, eos_token_id and pad_token_id
