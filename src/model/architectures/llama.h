// Llama's parts, which the families that vary it are built from. llama.c defines each.
#pragma once

#include "model/attention.h"
#include "model/declare.h"
#include "model/gguf_format.h"
#include "model/layers.h"
#include "model/transformers_config.h"

// Parameters have Transformers' names. %d is the layer.
#define EMBEDDING "model.embed_tokens.weight"
#define LAYER "model.layers.%d."

// These serve as members of an Architecture.
void llama_declare(Model *model);
Value llama_embed(const Pass *pass);
void llama_layer(const Pass *pass, int layer, Residual *residual);
Value llama_finish(const Pass *pass, Residual residual);
bool llama_fresh_config(const Architecture *architecture, ModelSizes sizes, Config *config);

// For a family's own list of parameters.
void llama_declare_with_norms(Model *model, Init norm_weight); // llama_declare, with norms that do not start at 1
void llama_declare_head_norms(Model *model, Init weight);      // every layer's q_norm and k_norm

// For a family's own layer. Attention and the MLP take an x that is already normed, and give [N, C].
typedef Value (*NormFunction)(const Pass *pass, Value x, Value weight); // over the last axis
Value llama_norm(const Pass *pass, Value x, Value weight);
// `head_norm`, unless NULL, goes over each head of the queries and keys, with the weights q_norm and k_norm.
Value llama_attention(const Pass *pass, int layer, Value x, NormFunction head_norm);
Value llama_mlp(const Pass *pass, int layer, Value x, Value (*activation)(Value));
