// Speculative decoding with the early exit. verify.h gives the method. A launch has three phases:
//
//     draft   Guess the next tokens one by one with the early exit, for as long as it is confident.
//     verify  Run the later layers once, on all those positions together, and sample the whole model's token at each.
//     accept  Keep the whole model's tokens up to and including the first that differs from its draft.
//
// A draft and its verification sample with the same random key, so a good draft usually matches even at a temperature.
//
// Shapes: N sequences, up to S steps, width C, and V in the vocabulary.
#include "engine/programs/speculative.h"

#include "engine/programs/early_exit.h"
#include "engine/programs/step_loop.h"
#include "engine/programs/verify.h"
#include "model/head.h"

// What drafting records at each step, so that verifying need not run the early layers again.
typedef struct {
    Value inputs;      // i32 [S, N]
    Value positions;   // i32 [S, N]; NO_POSITION once the row has stopped
    Value tokens;      // i32 [S, N]: the drafts; NO_TOKEN where the exit was not confident
    Residual residual; // after the early layers; each part is [S, N, C]
} Drafts;

// For tokens and positions, where -1 stands for none.
static Value is_present(Value x) { return op_less_equal(op_scalar_like(x, 0), x); }

// ---- Draft ----

// The rows that are not confident get a token that means nothing.
static Value sample_drafts(const Decoding *decoding, const StepLoop *loop, ExitPrediction prediction) { // i32 [N]
    Value tokens = loop->tokens;
    Region *branch = if_begin(op_any(prediction.is_confident), &tokens, 1);
    tokens = decoding_sample_step(decoding, step_loop_adjust(loop, decoding, prediction.logits), loop->step);
    region_end(branch, &tokens);
    return tokens;
}

static Drafts draft(const Decoding *decoding) {
    Graph *graph = decoding_graph(decoding);
    int64_t S = decoding_steps(decoding), N = decoding_rows(decoding), C = decoding->model->config.width;
    enum { INPUT_TOKENS, POSITIONS, TOKENS, RESIDUAL_X, RESIDUAL_FIRST, RESIDUAL_MIDDLE, RECORDS };
    Value records[RECORDS];
    records[INPUT_TOKENS] = op_constant(graph, TYPE(I32, S, N), NO_TOKEN);
    records[POSITIONS] = op_constant(graph, TYPE(I32, S, N), NO_POSITION);
    records[TOKENS] = op_constant(graph, TYPE(I32, S, N), NO_TOKEN);
    for (int i = RESIDUAL_X; i <= RESIDUAL_MIDDLE; i++)
        records[i] = op_constant(graph, TYPE(decoding->model->dtype, S, N, C), 0);

    StepLoop loop;
    step_loop_begin(&loop, decoding, records, RECORDS);
    // A draft gains something only if the row has another step, to take it as the input.
    Value budgets = decoding_row_field(decoding, FIELD_BUDGETS);
    Value has_next_step = op_less(op_offset(loop.step, 1), budgets);
    ExitPrediction prediction = run_to_exit(decoding, &loop, op_and(loop.live, has_next_step));
    Value tokens = sample_drafts(decoding, &loop, prediction);
    Value this_step[RECORDS] = {
        [INPUT_TOKENS] = loop.tokens,
        [POSITIONS] = loop.pass.positions,
        [TOKENS] = op_keep(prediction.is_confident, tokens, NO_TOKEN),
        [RESIDUAL_X] = prediction.residual.x,
        [RESIDUAL_FIRST] = prediction.residual.first,
        [RESIDUAL_MIDDLE] = prediction.residual.middle,
    };
    for (int i = 0; i < RECORDS; i++) records[i] = with_step(records[i], loop.step, this_step[i]);
    step_loop_end(&loop, decoding, tokens, prediction.is_confident);

    return (Drafts){
        .inputs = records[INPUT_TOKENS],
        .positions = records[POSITIONS],
        .tokens = records[TOKENS],
        .residual = {.x = records[RESIDUAL_X], .first = records[RESIDUAL_FIRST], .middle = records[RESIDUAL_MIDDLE]},
    };
}

// ---- Verify ----

static Value whole_model_logits(const Decoding *decoding, const Drafts *drafts, int64_t steps) { // [N * steps, V]
    Value positions = by_sequence(drafts->positions, steps);
    CacheView cache = cache_view_by_sequence(decoding, positions);
    // Only the embedding reads the previous tokens, and drafting has already run that.
    Pass pass = pass_over_cache(decoding->model, by_sequence(drafts->inputs, steps), NULL, positions, &cache);
    Residual residual;
    residual.x = by_sequence(drafts->residual.x, steps);
    residual.first = by_sequence(drafts->residual.first, steps);
    residual.middle = by_sequence(drafts->residual.middle, steps);
    run_later_layers(&pass, &residual);
    return pass_logits(&pass, pass_finish(&pass, residual));
}

// If the condition holds, replaces the first `steps` of `result` with the whole model's tokens and logprobs.
static Decoded verify_if(Value condition, const Decoding *decoding, const Drafts *drafts, int64_t steps,
                         Decoded result) {
    enum { TOKENS, LOGPROBS };
    Value outputs[] = {[TOKENS] = result.tokens, [LOGPROBS] = result.logprobs};
    CacheBranch branch = later_layers_branch(&decoding->model->config, decoding->pools, outputs, COUNT_OF(outputs));

    cache_branch_begin(&branch, condition);
    Value logits = whole_model_logits(decoding, drafts, steps);
    Decoded verified = sample_each_position(decoding, logits, by_sequence(drafts->inputs, steps));
    Value first_step = op_scalar_like(outputs[TOKENS], 0);
    outputs[TOKENS] = op_update_slice(outputs[TOKENS], 0, first_step, verified.tokens);
    // Later steps have no logprobs. On a GPU an update would be an asynchronous copy, which no CUDA graph can hold.
    outputs[LOGPROBS] = op_pad(verified.logprobs, 0, 0, decoding_steps(decoding) - steps, 0);
    cache_branch_end(&branch);
    return (Decoded){outputs[TOKENS], outputs[LOGPROBS]};
}

// With no draft in any row there is only one position to finish, so that case has a cheaper branch of its own.
static Decoded verify(const Decoding *decoding, const Drafts *drafts) {
    Value has_drafts = op_any(is_present(drafts->tokens));
    Decoded result = decoding_empty_result(decoding);
    result = verify_if(op_not(has_drafts), decoding, drafts, 1, result);
    return verify_if(has_drafts, decoding, drafts, decoding_steps(decoding), result);
}

// ---- Accept ----

// A step's token is valid if the row reached that step and all its earlier drafts were right. [S, N] -> [S, N]
static Value accept_tokens(const Drafts *drafts, Value verified) {
    int64_t S = verified->type.dims[0], N = verified->type.dims[1];
    AUTO_FREE Value *accepted = NEW(Value, S);
    Value is_valid = op_constant(verified->graph, TYPE(BOOL, 1, N), true);
    for (int64_t step = 0; step < S; step++) {
        Value token = op_slice(verified, 0, step, 1); // [1, N]
        Value position = op_slice(drafts->positions, 0, step, 1);
        Value draft_was_right = op_equal(token, op_slice(drafts->tokens, 0, step, 1));
        Value outcome = op_keep(is_valid, mark_exited(draft_was_right, token), DISCARDED);
        accepted[step] = op_keep(is_present(position), outcome, NO_TOKEN);
        is_valid = op_and(is_valid, draft_was_right);
    }
    return op_concat(accepted, (int)S, 0);
}

Decoded decode_speculatively(const Decoding *decoding) {
    Drafts drafts = draft(decoding);
    Decoded verified = verify(decoding, &drafts);
    return (Decoded){.tokens = accept_tokens(&drafts, verified.tokens), .logprobs = verified.logprobs};
}
