// How a model's parameters are kept with --quant.
//
// The layers' matrices and the head are packed (graph/packed.h), the head in no fewer than 8 bits. A device with no
// kernel for that layout gets bf16 as it is, and 8-bit codes as a plain array with a scale for each row: XLA widens
// those inside the product, where with a scale for each group it would write the whole matrix out first. Tables that
// are looked up keep bf16. A matrix whose sizes don't divide stays as it is.
#pragma once

#include "model/model.h"
#include "os/pool.h"

#define PACKED_SUFFIX ".packed" // of a tensor's name in a quantized checkpoint

int quantized_bits(const char *name); // of bf16, int8 or int4; 0 for anything else
const char *quantized_name(int bits);

bool is_looked_up(const Model *model, const Parameter *parameter);
bool may_be_mapped(const Model *model, const Parameter *parameter);  // its variable, if the file allows
Type quantized_type(const Model *model, const Parameter *parameter); // of rank 0 if it is not packed
void quantized_declare(const Model *model, Parameter *parameter);    // gives it all its variables

// The tensor may lack the last rows of a table. Its pages are dropped behind us if it `is_mapped`.
void quantized_pack(const Model *model, const Parameter *parameter, const StoredTensor *tensor, bool is_mapped,
                    Pool *pool, uint32_t *words);
bool quantized_write(const Model *model, const Parameter *parameter, const uint32_t *words);

Value quantized_weight(const Model *model, const Parameter *parameter, Graph *graph); // for multiply()
