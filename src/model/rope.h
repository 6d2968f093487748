// The angles of the rotary position embedding (RoPE), as tables that the host fills in and a pass looks up.
#pragma once

#include "model/model.h"

void rope_declare_tables(Model *model); // those that some layer uses
bool rope_write_tables(const Model *model);

// The angle by which one position turns the channels `pair` and pair + D/2, in radians.
float rope_frequency(const Config *config, RopeTable table, int64_t pair);

// Each position's cosines and then its sines, f32 [T, D]. `positions` is i32 [T], and `count_from_zero` says that they
// are 0, 1, 2...
Value rope_angles(const Model *model, RopeTable table, Value positions, bool count_from_zero);
