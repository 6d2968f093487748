// Decides which rows take the early exit, and runs the later layers only as far as the rows need them.
#include "engine/programs/early_exit.h"

#include "model/exit.h"
#include "model/head.h"

// The head costs as much as several layers, so the exit's cheap gate first says whether it is worth running. The gate
// estimates the probability that the exit gives to the right token, which on average is the sum of the squared
// probabilities. If some token's probability is above the threshold, that sum is above the threshold's square. A model
// that was trained with no exit has no gate, and always runs the head.
static Value may_be_confident(const Pass *pass, Value hidden, Value threshold) { // bool [N], or a scalar
    Value estimate;
    if (pass->model->config.has_exit)
        estimate = RESHAPE(exit_gate(pass, hidden), pass->length);
    else
        estimate = op_scalar_like(threshold, 1);
    return op_less(op_mul(threshold, threshold), estimate);
}

// The highest probability is 1 / sum(exp(logits - max)), so it is above the threshold if that sum times the threshold
// is below 1.
static Value top_probability_exceeds(Value logits, Value threshold) {        // [N, V] -> bool [N]
    Value sum = op_sum(op_exp(op_sub(logits, op_reduce_max(logits, 1))), 1); // [N, 1]
    Value product = op_mul(RESHAPE(sum, logits->type.dims[0]), threshold);
    return op_less(product, op_scalar_like(threshold, 1));
}

ExitPrediction run_to_exit(const Decoding *decoding, const StepLoop *loop, Value eligible) {
    const Pass *pass = &loop->pass;
    const Config *config = &pass->model->config;
    Residual residual = pass_embed(pass);
    pass_layers(pass, 0, exit_layers(config), &residual);
    Value hidden = exit_hidden(pass, residual); // [N, C]
    Value threshold = feed_field(decoding->feed, FIELD_CONFIDENCE, SCALAR(F32));
    Value candidates = op_and(eligible, may_be_confident(pass, hidden, threshold)); // [N]

    enum { LOGITS, IS_CONFIDENT };
    Value no_logits = op_constant(pass->graph, TYPE(F32, pass->length, config->vocab_size), 0);
    Value results[] = {[LOGITS] = no_logits, [IS_CONFIDENT] = candidates};
    Region *branch = if_begin(op_any(candidates), results, COUNT_OF(results));
    results[LOGITS] = pass_logits(pass, hidden);
    Value adjusted = step_loop_adjust(loop, decoding, results[LOGITS]);
    results[IS_CONFIDENT] = op_and(candidates, top_probability_exceeds(adjusted, threshold));
    region_end(branch, results);
    return (ExitPrediction){.residual = residual, .is_confident = results[IS_CONFIDENT], .logits = results[LOGITS]};
}

void run_later_layers(const Pass *pass, Residual *residual) {
    const Config *config = &pass->model->config;
    pass_layers(pass, exit_layers(config), (int)config->layers, residual);
}

CacheBranch later_layers_branch(const Config *config, Value *pools, Value *outputs, int output_count) {
    int first = exit_layers(config);
    return (CacheBranch){
        .pools = pools + first,
        .pool_count = (int)config->layers - first,
        .outputs = outputs,
        .output_count = output_count,
    };
}

// For when every row exits. Later tokens will attend to these in all layers, so the skipped layers must still give the
// cache their keys and values. They compute nothing else.
static void fill_later_caches_if(Value condition, Pass pass, Residual at_exit) {
    pass.skips = true;
    CacheBranch branch = later_layers_branch(&pass.model->config, pass.cache->pools, NULL, 0);
    cache_branch_begin(&branch, condition);
    run_later_layers(&pass, &at_exit);
    cache_branch_end(&branch);
}

// For when some row needs the whole model. Returns the exit's logits if the condition is false.
static Value finish_model_if(Value condition, const Pass *pass, ExitPrediction prediction) {
    Value logits = prediction.logits;
    CacheBranch branch = later_layers_branch(&pass->model->config, pass->cache->pools, &logits, 1);
    cache_branch_begin(&branch, condition);
    run_later_layers(pass, &prediction.residual);
    logits = pass_logits(pass, pass_finish(pass, prediction.residual));
    cache_branch_end(&branch);
    return logits;
}

Value early_exit_logits(const Decoding *decoding, const StepLoop *loop, Value *exited) {
    ExitPrediction prediction = run_to_exit(decoding, loop, loop->live);
    *exited = prediction.is_confident;
    Value needs_whole_model = op_any(op_and(loop->live, op_not(prediction.is_confident)));

    // If the later layers do run, they add nothing to the confident rows. Those rows then get the same logits as in a
    // batch where all rows exit. A batch of one row is never mixed.
    Pass masked = loop->pass;
    if (masked.length > 1) masked.skipping = RESHAPE(prediction.is_confident, masked.length, 1);

    fill_later_caches_if(op_not(needs_whole_model), loop->pass, prediction.residual);
    return finish_model_if(needs_whole_model, &masked, prediction);
}
