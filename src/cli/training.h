// The flags and output that the training commands share.
#pragma once

#include "cli/common.h"

void declare_training(Flags *flags, TrainOptions *options);
void declare_pretraining(Flags *flags, PretrainOptions *options); // includes declare_training

// Takes a flag of upstream's that has no effect here, so that its run scripts work unchanged.
void declare_unused(Flags *flags, const char *names, const char *help);

bool check_tag(const char *tag);
void print_train_result(const Flags *flags, const TrainResult *result);
