// How large a model is, and how much arithmetic training it takes.
#pragma once

#include "model/config.h"

typedef struct {
    int64_t parameters;
    int64_t scaling_parameters; // the layers' matrices and the head: what the training horizon is a multiple of
    double flops_per_token;     // forward and backward
} ModelStats;

ModelStats model_stats(const Config *config);
