// The coarse ops. A back end either has a kernel for one or expands its definition (definitions.c).
#pragma once

#include "graph/graph.h"

// gain * x / sqrt(mean(x²) + epsilon), over the last axis.
Value op_rms_norm(Value x, NormOptions options);
Value op_rms_norm_gradient(Value x, Value dy, NormOptions options);

// With each head split in halves: (a, b) -> (a cos + b sin, b cos - a sin). x is [N, H, D]; cos and sin are f32 [N,
// D/2].
Value op_rope(Value x, Value cos, Value sin);

// Causal attention of q [B, T, H, D] on k and v [B, T, G, D], where G divides H.
// Returns [B, T, H, D]; the node's second result is each query's log-sum-exp, f32 [B, H, T].
Value op_attention(Value q, Value k, Value v, AttentionOptions options);

// Several sequences in a row, kept apart. A token is seen by the queries from its own index up to its `end`. That is
// the end of its sequence or, if the next sequences begin with the same tokens and so share them, of the last of those:
//
//     index       0    1    2    3    4    5
//     token       You  are  a    cat  my   dog      "You are a cat" and "You are my dog"
//     position    0    1    2    3    2    3
//     end         6    6    4    4    6    6
typedef struct {
    Value positions, ends; // i32 [B, T]; both NULL if each row is one sequence
} RowLayout;
Value op_attention_in_layout(Value q, Value k, Value v, RowLayout layout, AttentionOptions options);
RowLayout attention_layout(Value node); // of an attention node, or of its gradient's
void op_attention_gradient(Value attention_node, Value dy, Value dq_dk_dv[3]);

// Attention with the rotary and the norm of its queries and keys, which a device may do in one kernel.
typedef struct {
    Value q, k, v;    // [B, T, H, D], and twice [B, T, G, D]
    Value cos, sin;   // f32 [T, D/2], or with a layout [B, T, D/2]; NULL for no rotary
    NormOptions norm; // a gain of 0 for none
    AttentionOptions options;
    RowLayout layout;
} RotaryAttention;
Value op_rope_qk_norm(const RotaryAttention *attention, Value q_or_k);
Value op_rotary_attention(const RotaryAttention *attention); // from the ops above

// Causal attention of N queries from several sequences on keys and values that lie in a pool of blocks. It has no
// gradient. A block ref says that the first `size` slots of a block hold a sequence's positions from `first` on. Each
// sequence's refs are neighbours in the list, in order, and the pool's other slots may hold any finite numbers.
// If it `is_dense`, each tile is one sequence and has an equal part of the list, filled up with refs of size 0.
typedef struct {
    int32_t block, sequence, first, size;
} BlockRef;
enum { BLOCK_REF_WORDS = sizeof(BlockRef) / sizeof(int32_t) };
enum { LARGEST_SAFE_SCORE = 40 }; // its exp, or that of its negative, is far inside f32's range
#define NO_SCORE (-1e30F)         // where a running softmax starts: -inf would give NaN if a query saw nothing

typedef struct {
    Value q;    // [N, H, D]
    Value pool; // [2 * blocks, block size, G * D]: each block's keys, then its values. Floats, or byte_rows.h's i32
    Value sequences; // i32 [N], each below N. With several tiles, query i is of sequence i / (N / tiles); with one, of
                     // any
    Value positions; // i32 [N]. A query that sees no key, as at -1, gives zeros
    Value block_refs, block_ref_count; // i32 [max refs, BLOCK_REF_WORDS], and a scalar
    PagedOptions options;
} PagedAttention;
Value op_paged_attention(const PagedAttention *attention); // [N, H, D]

// The output head and its loss in one op, so that all the logits never exist at once.
// x is [N, C], head [V, C], targets i32 [N] and weights f32 [N]. A negative target is ignored, whatever its row holds.
typedef struct {
    Value total; // the scalar sum of weight * loss; gradients flow from here to x and head
    Value each;  // f32 [N]: -log p(target), or 0 where ignored
} Loss;
enum { LOSS_TOTAL, LOSS_EACH, LOSS_DX, LOSS_DHEAD, LOSS_RESULTS }; // the node's results
Loss op_linear_cross_entropy(Value x, Value head, Value targets, Value weights, LossOptions options);

// cap * tanh(logits / cap), or the logits themselves for a cap of 0.
Value op_soft_cap(Value logits, float cap);

// Over the columns of f32 [R, V]. The second gives f32 [R, 1] for R tokens, with 0 for a negative one.
Value op_log_softmax(Value logits);
Value op_logprobs(Value logits, Value tokens);
