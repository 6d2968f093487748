// The page that `nanochat report` writes: one HTML file about some runs, with no script and nothing to fetch.
#pragma once

#include "formats/json.h"

void report_as_html(const json_t *history, const char *title, Text *page); // `history` is from history_read
