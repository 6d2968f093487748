// Decoding with the early exit, behind real branches. A row's tokens never depend on what the other rows do.
#pragma once

#include "engine/programs/decoding.h"

// One step's logits, f32 [N, V]. `exited` gets the rows, bool [N], that took them from the exit.
Value logits_with_exit(const Decoding *decoding, const StepLoop *loop, Value *exited);

// Drafts tokens from the exit for as long as it is confident, and then runs the later layers on all of them at once.
// Both sample with the same random keys, so the tokens that stand are those that the whole model would have drawn.
Decoded draft_and_verify(const Decoding *decoding);
