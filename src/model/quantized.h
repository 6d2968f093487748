// How a model's parameters are stored with --quant.
//
// The layers' matrices and the head are packed as graph/packed.h describes, the head in no fewer than 8 bits. Tables
// that are looked up are kept in bf16. A matrix whose sizes don't divide into packed tiles stays as it is.
//
// XLA has no kernel for the packed layout. There bf16 is a plain array, and so are 8-bit codes, with one scale for each
// row. XLA widens those inside the product, where with a scale for each group it would first write out the whole
// matrix.
#pragma once

#include "model/model.h"
#include "os/pool.h"

#define PACKED_SUFFIX ".packed" // of a tensor's name in a quantized checkpoint

int quantized_bits(const char *name); // of bf16, int8 or int4; 0 for anything else, or NULL
const char *quantized_name(int bits);

bool is_looked_up(const Model *model, const Parameter *parameter); // by token id: an embedding, or a head tied to one
// Its unpacked variable may be read straight from a mapped file, if that holds it in a usable form.
bool may_be_mapped(const Model *model, const Parameter *parameter);

Type quantized_type(const Model *model, const Parameter *parameter); // of its packed form; of rank 0 if it has none
void quantized_declare(const Model *model, Parameter *parameter);    // gives it all its variables

// Rounds and packs a tensor into `words`, of the quantized_type. The tensor may lack a table's rows of padding. If it
// `is_mapped`, its pages are given back as they are read, so that the whole model is never in memory twice.
void quantized_pack(const Model *model, const Parameter *parameter, const StoredTensor *tensor, bool is_mapped,
                    Pool *pool, uint32_t *words);
bool quantized_write(const Model *model, const Parameter *parameter, const uint32_t *words); // to the device
bool quantized_write_rough(const Parameter *parameter); // a head's rough copy, from its packed form

Value quantized_weight(const Model *model, const Parameter *parameter, Graph *graph); // for matmul_by_weight
