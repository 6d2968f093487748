// For a set whose dot product of bytes takes a packed matrix's codes as they lie. See packed_body.h.
#pragma once

#include "cpu/kernels/vector.h"

enum { EIGHT_BITS_ARE_SIGNED = 0 };

typedef Words Codes;
INLINE Codes prepare_codes(Words codes, int bits) {
    (void)bits;
    return codes;
}
