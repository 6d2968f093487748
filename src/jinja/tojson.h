// The filter tojson, which under Transformers is Python's json.dumps. The punctuation that it adds is untrusted.
#pragma once

#include "jinja/call.h"

Object filter_tojson(Interpreter *vm, const Call *call);
