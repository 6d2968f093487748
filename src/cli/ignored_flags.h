// Which flags have no effect in which calls. Such a call still runs, with a note for each flag.
#pragma once

#include "cli/flags.h"

extern const IgnoredFlags IGNORED_FLAGS[]; // ends with an empty rule
