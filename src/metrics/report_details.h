// The part of the report that has, for each run, its settings, its latest samples, and replies from its latest
// chat-eval.
#pragma once

#include "formats/json.h"

extern const char DETAILS_STYLE[];
void add_run_details(Text *page, const json_t *history); // `history` is from history_read
