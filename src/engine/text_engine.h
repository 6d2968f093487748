// An engine for a model that writes text: a reply ends at one of the model's end tokens or at its chat format's, and it
// may call the calculator.
#pragma once

#include "engine/engine.h"
#include "tokenizer/tokenizer.h"

// Borrows the model and the tokenizer. If `tokenizer` is NULL, only its length ends a reply.
Engine *text_engine_new(const Model *model, const Tokenizer *tokenizer, EngineOptions options);
