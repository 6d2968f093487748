// What /metrics reports, in Prometheus's text format.
#pragma once

#include "base/text.h"
#include "engine/stats.h"

enum { STATUS_LIMIT = 600, LATENCY_BUCKETS = 9 };

// Start from {0}.
typedef struct {
    int64_t responses[STATUS_LIMIT]; // by HTTP status
    int64_t hangups;                 // requests whose client left before the end
    // A histogram of the time to first token. Its last count is for the times past every bucket.
    int64_t first_token_counts[LATENCY_BUCKETS + 1];
    double first_token_seconds; // the sum of those times
    EngineStats engine;
} ServerMetrics;

void count_first_token(ServerMetrics *metrics, double seconds);
void print_server_metrics(const ServerMetrics *metrics, Text *out);
