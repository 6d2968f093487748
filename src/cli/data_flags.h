// The flags that name the columns of --data.
#pragma once

#include "cli/flags.h"
#include "data/reading.h"

// --text-column for DATA_TEXT, and --prompt-column and --reply-column for DATA_EXAMPLES.
void declare_columns(Flags *flags, DataReading *reading, DataKind kind);
