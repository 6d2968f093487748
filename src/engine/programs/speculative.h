// Speculative decoding, with the model's own early exit as the draft model. It gives the same tokens as plain decoding.
#pragma once

#include "engine/programs/decoding.h"

// A sequence that is not padding gets at least one token, and one more for each draft that was right.
Decoded decode_speculatively(const Decoding *decoding);
