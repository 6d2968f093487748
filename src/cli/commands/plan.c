// `nanochat plan`: compiles a training run or a server for TPUs or GPUs that are not here, and reports whether it would
// fit and how fast it might go. The work is in measure/planning.c, and the output in plan_report.c.
#include "checkpoint/checkpoint.h"
#include "cli/commands.h"
#include "cli/commands/plan_report.h"
#include "cli/engine_flags.h"
#include "cli/output.h"
#include "cli/training.h"
#include "model/lora.h"
#include "os/progress.h"

enum { TUNING_BATCH = 8, TUNING_STEPS = 100 }; // unless flags say otherwise

typedef struct {
    PlanRequest request;
    PretrainOptions pretraining; // gives the model's sizes, for serving too
    int64_t vocab_size;          // 0 if not given
    double price;
    int64_t max_ops;

    // Only for fine-tuning.
    const char *tuning; // "sft" or "dpo"; NULL if not given
    const char *optimizer;
    int64_t lora_rank, example_tokens;

    // Only for serving, though fine-tuning takes its --batch-size.
    EngineFlags engine;
    StorageFlags storage;
} PlanFlags;

static void free_flags(PlanFlags *given) { free_pretraining_flags(&given->pretraining); }

static void declare_flags(Flags *flags, PlanFlags *given) {
    DeviceOptions *device = &given->pretraining.train.device;
    flag_text(flags, "topology", &given->request.topology, "a TPU slice as Google sells it, or GPUs, such as h100-8");
    flag_hints(flags, "v5e-1|v5e-8|v6e-1|v6e-8|h100-1|h100-8|a100-8|l4-1|t4-1");
    flag_switch(flags, "serving", &given->request.serves, "plan prefill and decoding, not training");
    flag_real(flags, "price", &given->price, 0, 1e6, "of one chip for an hour");
    flag_integer(flags, "ops", &given->max_ops, 0, 1 << 20, "how many of the costliest ops to list");
    flag_text(flags, "dump", &device->dump_folder, "first write each program's StableHLO to this folder");
    flag_integer(flags, "vocab-size", &given->vocab_size, 1, MAX_VOCAB_SIZE,
                 "tokens in the vocabulary (default 32768)");
    flag_choice(flags, "tuning", &given->tuning, "sft|dpo",
                "plan chat-sft or chat-dpo, on --batch-size examples a step (default 8), not base-train");
    flag_integer(flags, "example-tokens", &given->example_tokens, 4, 1 << 17,
                 "for --tuning, in a conversation, of which half are the reply");
    flag_integer(flags, "lora-rank", &given->lora_rank, 0, MAX_LORA_RANK, "for --tuning, of an adapter; 0 for none");
    flag_choice(flags, "optimizer", &given->optimizer, "adamw|muon", "for --tuning");
    declare_engine(flags, &given->engine);
    declare_storage(flags, &given->storage);
    declare_pretraining(flags, &given->pretraining);
}

// With --init-from, the model is that checkpoint's, of whatever architecture.
static bool decide_recipe(const PlanFlags *given, Recipe *recipe) {
    const PretrainOptions *options = &given->pretraining;
    if (!options->train.start.path) {
        int64_t vocab_size = given->vocab_size ? given->vocab_size : DEFAULT_VOCAB_SIZE;
        return recipe_decide(recipe, options, vocab_size, NULL);
    }
    AUTO(checkpoint_close) Checkpoint start = {0};
    if (!checkpoint_open(&start, options->train.start)) return false;
    if (given->vocab_size && given->vocab_size != start.config.vocab_size)
        return fail_usage("--vocab-size does not match the model of --init-from: leave it out");
    return recipe_decide(recipe, options, start.config.vocab_size, &start.config);
}

// Completes the request with the method and the examples.
static bool prepare_tuning(PlanFlags *given, Recipe *recipe) {
    TrainOptions *train = &given->pretraining.train;
    train->step_tokens = 0;
    if (train->steps <= 0) train->steps = TUNING_STEPS;
    if (!decide_recipe(given, recipe)) return false;
    if (given->example_tokens > recipe->config.context)
        return fail_usage("--example-tokens is %lld, and the model's context only %lld: pass --max-seq-len too",
                          (long long)given->example_tokens, (long long)recipe->config.context);

    TrainMethod method = {.lora = {.rank = given->lora_rank, .alpha = 2 * (double)given->lora_rank}};
    if (!strcmp(given->optimizer, "adamw")) method.adamw = PLAIN_ADAMW;
    given->request.model = method_model_options(method);
    given->request.adamw = method.adamw;
    given->request.examples = (PlannedExamples){
        .per_step = given->engine.options.rows ? given->engine.options.rows : TUNING_BATCH,
        .length = given->example_tokens,
        .has_pairs = !strcmp(given->tuning, "dpo"),
    };
    return true;
}

static bool prepare_training(PlanFlags *given, Recipe *recipe) {
    if (given->storage.quant) return fail_usage("--quant needs --serving");
    if (given->tuning) return prepare_tuning(given, recipe);
    return decide_recipe(given, recipe);
}

// Also completes the request, with the options of the model and of the engine.
static bool prepare_serving(PlanFlags *given, Recipe *recipe) {
    given->pretraining.train.steps = 1; // nothing is trained, but a recipe needs a length
    if (!decide_recipe(given, recipe)) return false;
    given->request.model = inference_options(given->storage, &given->pretraining.train.device);
    return decide_engine(given->engine, &recipe->config, &given->request.engine);
}

// This needs no plugin, so the programs are written even if the compiler is missing or then fails.
static bool dump_programs(const Recipe *recipe, PlanRequest request, const char *folder) {
    if (!make_writable_folder(folder)) return false;
    request.compiles = false;
    AUTO(run_plan_free) RunPlan plan = {0};
    if (!run_plan_make(recipe, request, &plan)) return false;
    if (plan.fits || request.serves)
        note("Wrote the programs to %s", folder);
    else
        note("Wrote nothing to %s, as there is no memory for this run", folder);
    return true;
}

static bool run(Flags *flags) {
    AUTO(free_flags)
    PlanFlags given = {
        .request = {.topology = "v6e-8", .compiles = true},
        .pretraining = pretrain_defaults(),
        .max_ops = 10,
        .optimizer = "adamw",
        .example_tokens = 256,
    };
    declare_flags(flags, &given);
    if (!flags_parse(flags)) return false;
    if (given.tuning && given.request.serves) return fail_usage("pass either --tuning or --serving");
    if (given.lora_rank && !given.tuning) return fail_usage("--lora-rank needs --tuning sft or --tuning dpo");

    Recipe recipe;
    bool is_serving = given.request.serves;
    bool prepared = is_serving ? prepare_serving(&given, &recipe) : prepare_training(&given, &recipe);
    if (!prepared) return false;

    const char *dump_folder = given.pretraining.train.device.dump_folder;
    if (dump_folder && !dump_programs(&recipe, given.request, dump_folder)) return false;
    AUTO(run_plan_free) RunPlan plan = {0};
    if (!run_plan_make(&recipe, given.request, &plan)) return false;
    estimate_sort(&plan.estimate);

    PlanReport report = {
        .recipe = &recipe, .plan = &plan, .is_serving = is_serving, .price = given.price, .max_ops = given.max_ops};
    if (flags->json)
        print_json(plan_report_to_json(&report));
    else
        print_plan_report(&report);
    return true;
}

const Command plan_command = {
    .name = "plan",
    .summary = "compile for a TPU or GPU without one: does it fit, and how long might it take?",
    .example = "nanochat plan --topology v6e-8 --depth 24 --price 1.35",
    .run = run,
};
