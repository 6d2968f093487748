// The tokenizer of a model that is pretrained from random weights on the user's own text.
#pragma once

#include "train/stages/pretrain_data.h"

// It is the first of these that there is: --tokenizer; the base directory's; the one in `resumed_folder`, which may be
// NULL; and a new one, learned from the corpus and saved in the base directory. `flops` is as in sizing.h's Budget.
Tokenizer *find_or_learn_tokenizer(PretrainData *data, const TrainOptions *options, const char *resumed_folder,
                                   double flops, bool is_first_host);
