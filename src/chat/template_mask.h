// Finds the assistant's tokens in a rendered chat template, which are the ones that fine-tuning learns.
#pragma once

#include "chat/renderer.h"
#include "chat/template_run.h"

// `whole` is the rendering of the whole conversation. `mask` has a NOT_LEARNED for each of its tokens, and those of the
// replies become LEARNED.
bool mask_replies(const Renderer *renderer, const Conversation *conversation, TemplateRun *run,
                  const RenderedChat *whole, int32_t *mask);

bool is_turn_end(const ChatFormat *format, int32_t token); // the format's reply_end, or one of the model's end tokens
