// Moves a plan between the options and JSON, by a table of its settings, and finds the run that has one.
#include "train/stages/saved_plan.h"

#include "train/saved_run.h"
#include "train/stages/pretrain_data.h"
#include "train/stages/sizing.h"

// ---- The settings ----

typedef struct {
    const char *name; // its flag's
    int64_t *integer; // it has one of these two
    double *real;
} Setting;

enum { SETTING_COUNT = 14 };
typedef struct {
    Setting items[SETTING_COUNT];
} Settings;

static Settings settings_of(PretrainOptions *options) {
    TrainOptions *train = &options->train;
    return (Settings){{
        {"depth", .integer = &options->depth},
        {"aspect_ratio", .integer = &options->aspect_ratio},
        {"head_dim", .integer = &options->head_dim},
        {"max_seq_len", .integer = &train->length},
        {"total_batch_size", .integer = &train->step_tokens},
        {"num_iterations", .integer = &train->steps},
        {"warmup_steps", .integer = &options->warmup_steps},
        {"embedding_lr", .real = &train->rates.embedding},
        {"unembedding_lr", .real = &train->rates.unembedding},
        {"matrix_lr", .real = &train->rates.matrix},
        {"scalar_lr", .real = &train->rates.scalar},
        {"weight_decay", .real = &options->weight_decay},
        {"warmdown_ratio", .real = &train->warmdown_ratio},
        {"final_lr_frac", .real = &train->final_lr_fraction},
    }};
}

static bool is_open(Setting setting) {
    return (setting.integer && *setting.integer < 0) || (setting.real && *setting.real < 0);
}

void open_options(PretrainOptions *options) {
    Settings settings = settings_of(options);
    for (int i = 0; i < SETTING_COUNT; i++) {
        int64_t *size = settings.items[i].integer;
        if (size && *size == 0 && size != &options->warmup_steps) *size = -1; // 0 is no size, but it is a warm-up
    }
    if (!options->given.warmup_steps) options->warmup_steps = -1;
    if (!options->given.weight_decay) options->weight_decay = -1;
    if (!options->given.warmdown_ratio) options->train.warmdown_ratio = -1;
    if (!options->given.final_lr_fraction) options->train.final_lr_fraction = -1;
}

// An object of those that are not open.
static json_t *closed_settings(PretrainOptions options) {
    Settings settings = settings_of(&options);
    json_t *closed = json_object();
    for (int i = 0; i < SETTING_COUNT; i++) {
        Setting setting = settings.items[i];
        if (is_open(setting)) continue;
        if (setting.integer) json_object_set_new(closed, setting.name, json_integer(*setting.integer));
        if (setting.real) json_object_set_new(closed, setting.name, json_real(*setting.real));
    }
    return closed;
}

static json_t *given_flags(const PretrainOptions *open) {
    json_t *given = closed_settings(*open);
    if (open->minutes > 0) json_object_set_new(given, "minutes", json_real(open->minutes));
    if (open->target_flops > 0) json_object_set_new(given, "target_flops", json_real(open->target_flops));
    if (open->given.data_ratio) json_object_set_new(given, "target_param_data_ratio", json_real(open->data_ratio));
    return given;
}

json_t *plan_to_json(const PretrainOptions *open, const PretrainOptions *fitted) {
    json_t *given = given_flags(open);
    json_t *chosen = closed_settings(*fitted);
    for (void *flag = json_object_iter(given); flag; flag = json_object_iter_next(given, flag))
        json_object_del(chosen, json_object_iter_key(flag));
    // The recipe has the steps, which change as a run keeps its pace.
    json_object_del(chosen, "num_iterations");
    return json_pack("{s:o, s:o}", "given", given, "chosen", chosen);
}

static const json_t *part_of_plan(const json_t *recipe, const char *part) {
    return json_object_get(json_object_get(recipe, "plan"), part);
}

bool plan_has_same_flags(const json_t *saved_recipe, const PretrainOptions *open) {
    AUTO_JSON json_t *given = given_flags(open);
    return json_equal(given, part_of_plan(saved_recipe, "given"));
}

// A recipe comes from a file, so its numbers are held to a range in which no size overflows. The model checks the rest.
enum { MAX_SIZE = 1 << 16, MAX_TOKENS = 1 << 28 };

void plan_apply(const json_t *saved_recipe, bool with_steps, PretrainOptions *open) {
    Settings settings = settings_of(open);
    for (int i = 0; i < SETTING_COUNT; i++) {
        Setting setting = settings.items[i];
        bool is_steps = setting.integer == &open->train.steps;
        if (!is_open(setting) || (is_steps && !with_steps)) continue;
        const json_t *saved =
            json_object_get(is_steps ? saved_recipe : part_of_plan(saved_recipe, "chosen"), setting.name);
        int64_t most = is_steps ? INT32_MAX : setting.integer == &open->train.step_tokens ? MAX_TOKENS : MAX_SIZE;
        if (setting.real && json_is_number(saved)) *setting.real = json_number_value(saved);
        if (setting.integer && json_integer_value(saved) > 0) *setting.integer = MIN(json_integer_value(saved), most);
    }
}

// ---- Finding the run ----

// How well a run fits the command; 0 if it is no match. With --resume-from-step, the files and the flags may differ.
static int closeness(const json_t *recipe, const PretrainOptions *open, const json_t *identity) {
    if (!json_object_get(part_of_plan(recipe, "chosen"), "depth")) return 0;
    bool same_files = has_same_files(recipe, identity);
    bool same_flags = plan_has_same_flags(recipe, open);
    if (same_files && same_flags) return 3;
    if (open->train.resume_step < 0) return 0;
    return same_files ? 2 : 1;
}

json_t *find_planned_run(const PretrainOptions *open, const Architecture *architecture, const json_t *identity) {
    json_t *found = NULL;
    int best = 0;
    for (int64_t depth = 1; depth <= MAX_CHOSEN_DEPTH; depth++) {
        Config config = {.architecture = architecture, .layers = depth};
        AUTO_JSON json_t *recipe = saved_recipe(STAGE_BASE, &open->train, &config);
        int score = closeness(recipe, open, identity);
        if (score <= best) continue;
        json_decref(found);
        found = json_incref(recipe);
        best = score;
    }
    return found;
}
