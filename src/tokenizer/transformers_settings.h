// The small files beside Transformers' tokenizer.json. The tokenizer keeps them, through any fine-tuning, in
// `transformers_settings`: an object with a member for each file, which is its JSON or for a template its text.
// transformers_files.c reads the files, and transformers_settings.c works out what they say.
#pragma once

#include "formats/json.h"
#include "tokenizer/tokenizer.h"

#define TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define SPECIAL_TOKENS_FILE "special_tokens_map.json"
#define ADDED_TOKENS_FILE "added_tokens.json"
#define MODEL_CONFIG_FILE "config.json"
#define GENERATION_CONFIG_FILE "generation_config.json"
#define CHAT_TEMPLATE_FILE "chat_template.jinja"
#define CHAT_TEMPLATES_FOLDER "additional_chat_templates"
#define TEMPLATE_ENDING ".jinja"
// The model's card and licence, which are kept as text only to be passed on. Most licences ask for that.
#define MODEL_PAPERS                                                                                                   \
    { "README.md", "LICENSE", "LICENSE.txt", "LICENSE.md", "NOTICE", "USE_POLICY.md" }

// Stands for a list of named templates that has no default. Transformers too refuses to chat with such a list.
#define NO_DEFAULT_TEMPLATE "{{ raise_exception('There are several chat templates, and none is named default') }}"

// Sets `transformers_settings`. Any of the files may be missing. config.json and generation_config.json describe the
// model, so they are read from `model_folder`.
bool read_transformers_settings(const char *folder, const char *model_folder, Tokenizer *tokenizer);
// Every checkpoint will hold this value, one level down in its tokenizer's file, and that file must stay readable.
bool can_be_stored(json_t *value);

// NULL if the tokenizer came with no such file.
static inline json_t *source_file(const Tokenizer *tokenizer, const char *name) {
    return json_object_get(tokenizer->transformers_settings, name);
}

const char *tokenizer_class_of(const Tokenizer *tokenizer); // in Transformers, or "" if it is not known

// A new list of the tokens that the settings add, each as tokenizer.json would have it but for the id. One that is only
// the default of the tokenizer's class has "only_if_known".
json_t *added_tokens_of_settings(const Tokenizer *tokenizer);

// Once the tokens are there, sets the named tokens, the end tokens, the templates and what a raw prompt may spell.
bool apply_transformers_settings(Tokenizer *tokenizer);

// A new object of config.json's bos_token_id, eos_token_id and pad_token_id, where it has them.
json_t *source_token_ids(const Tokenizer *tokenizer);
