// The back end that compiles graphs with XLA and runs them through a PJRT plugin.
#pragma once

#include "graph/device.h"

Device *xla_open(const char *name, const char *plugin_path);
