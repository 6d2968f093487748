// The filters that work on one string or number.
#pragma once

#include "jinja/call.h"

const Builtin *scalar_filter_named(Str name); // NULL if there is none
