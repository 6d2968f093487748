// Records a trace of what the chips do, for XProf, XLA's profile viewer. These are members of Backend (graph/device.h).
#pragma once

#include "graph/device.h"

bool xla_start_profile(Device *device);
bool xla_finish_profile(Device *device, const char *folder); // writes the trace there
