// Writes TensorBoard's event files, so that `tensorboard --logdir` can show a run's metrics.
#pragma once

#include "formats/json.h"

// What a file begins with. It also tells a TensorBoard that is running to forget what earlier files said.
void events_begin(Text *file, double time);
// One event, with each member of `scalars` that is a number.
void events_add(Text *file, double time, int64_t step, const json_t *scalars);
