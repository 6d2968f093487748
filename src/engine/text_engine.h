// An engine for a model that writes text: a reply ends where its chat format or a document does, and it may call the
// calculator.
#pragma once

#include "engine/engine.h"
#include "tokenizer/tokenizer.h"

// Borrows both. If `tokenizer` is NULL, there are no such rules.
Engine *text_engine_new(const Model *model, const Tokenizer *tokenizer, EngineOptions options);
