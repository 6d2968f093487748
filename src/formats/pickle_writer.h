// Writes pickles. Each call adds one opcode's worth to `out`.
#pragma once

#include "base/text.h"

void pickle_begin(Text *out, int protocol); // bytes need 3; torch.load wants 2
void pickle_end(Text *out);
void pickle_string(Text *out, const char *string);
void pickle_bytes(Text *out, Slice bytes);
void pickle_integer(Text *out, int64_t value);
void pickle_global(Text *out, const char *module, const char *name);
void pickle_integers(Text *out, const int64_t *values, int count); // as a tuple

typedef enum {
    PICKLE_OPEN = '(',      // a mark, for one of the next two to close
    PICKLE_AS_TUPLE = 't',  //
    PICKLE_INTO_DICT = 'u', // keys and values, into the dict below the mark
    PICKLE_NEW_DICT = '}',
    PICKLE_NO_ARGUMENTS = ')',
    PICKLE_APPLY = 'R',      // a global to a tuple
    PICKLE_CONSTRUCT = 0x81, // a class from a tuple
    PICKLE_SET_STATE = 'b',
    PICKLE_AS_PERSISTENT = 'Q',
    PICKLE_FALSE = 0x89,
} PickleOpcode;
void pickle_opcode(Text *out, PickleOpcode opcode);
