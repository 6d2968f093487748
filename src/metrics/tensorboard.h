// Writes TensorBoard's event files, so that `tensorboard --logdir` can show a run's metrics.
#pragma once

#include "formats/json.h"

// What a file begins with. It also tells TensorBoard to forget what earlier files said from `first_step` on.
void events_begin(Text *file, double time, int64_t first_step);
// One event, with each member of `scalars` that is a number.
void events_add(Text *file, double time, int64_t step, const json_t *scalars);
