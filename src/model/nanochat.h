// The nanochat architecture, in every revision.
#pragma once

#include "model/pass.h"

void nanochat_declare(Model *model);
Value nanochat_forward(const Pass *pass);
