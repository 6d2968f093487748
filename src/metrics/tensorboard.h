// TensorBoard's event files: protocol buffers in checksummed records.
#pragma once

#include "formats/json.h"

// What a file begins with. It also tells a TensorBoard that is running to forget what earlier files said.
void events_begin(Text *file, double time);
void events_add(Text *file, double time, int64_t step, const json_t *scalars); // those members that are numbers
