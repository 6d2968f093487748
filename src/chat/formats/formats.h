// The chat formats that we know. To add one, write its file here and list it in chat/chat.c.
#pragma once

#include "chat/format.h"

// If the tokenizer calls for this format, fills in `format` and returns true. Otherwise it changes nothing.
typedef bool (*FormatRecogniser)(const Tokenizer *tokenizer, ChatFormat *format);

bool recognise_nanochat(const Tokenizer *tokenizer, ChatFormat *format);
bool recognise_chatml(const Tokenizer *tokenizer, ChatFormat *format);
bool recognise_plain(const Tokenizer *tokenizer, ChatFormat *format);
bool recognise_template(const Tokenizer *tokenizer, ChatFormat *format); // takes any that has a template

bool render_template(const Renderer *renderer, const Conversation *conversation);

// How the Jinja template of a format with no system role starts: as far as the branch for a user's message, with the
// variable `text` set as join_system_and_user would give it.
#define JINJA_JOIN_SYSTEM                                                                                              \
    "{% set system = messages[0]['content'] + '\\n\\n' if messages[0]['role'] == 'system' else '' %}{{ bos_token }}"   \
    "{% for message in messages if message['role'] != 'system' %}"                                                     \
    "{% set text = (system if loop.first else '') + message['content'] %}{% if message['role'] == 'user' %}"
