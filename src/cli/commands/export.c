// `nanochat export`: writes a model for upstream, for Transformers, or quantized.
#include "checkpoint/export.h"
#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "cli/training.h"
#include "model/quantized.h"
#include "os/progress.h"

// --model names no stage. Our metadata has one in the name of the run's metrics, "<run>/<stage>-<tag>". Failing that,
// the checkpoint may lie in a stage's folder.
static Stage stage_of(const Loaded *loaded) {
    if (!loaded->choice.path) return loaded->choice.stage;
    const char *metrics = path_name(json_text(loaded->checkpoint.meta, "metrics"));
    for (Stage stage = STAGE_BASE; stage <= STAGE_RL; stage++)
        if (starts_with(metrics, stage_name(stage))) return stage;
    for (Stage stage = STAGE_SFT; stage <= STAGE_RL; stage++)
        if (strstr(loaded->checkpoint.path, stage_folder_name(stage))) return stage;
    return loaded->choice.stage;
}

static bool open_model(Loaded *loaded) {
    if (!loaded_open_checkpoint(loaded)) return false;
    if (!checkpoint_is_exact(&loaded->checkpoint, "export")) return false;
    if (!loaded_open_tokenizer(loaded, false)) return false;
    if (!loaded->tokenizer) note("The model has no tokenizer that we can read, so none is written");
    return true;
}

static const char *default_format(const Config *config, const char *quant) {
    if (quant) return "quantized";
    return config->architecture->is_upstreams ? "upstream" : "transformers";
}

static bool write_files(Export job, const char *format, const char *quant, const char *tag) {
    if (quant) return export_quantized(job, quantized_bits(quant));
    if (!strcmp(format, "transformers")) return export_for_transformers(job);
    AUTO_FREE char *default_tag = format_string("d%lld", (long long)job.checkpoint->config.layers);
    return export_for_upstream(job, tag ? tag : default_tag);
}

// What the folder is then given to.
static const char *reader_of(const char *format) {
    if (!strcmp(format, "quantized")) return "--model";
    return !strcmp(format, "upstream") ? "upstream's NANOCHAT_BASE_DIR" : "from_pretrained";
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "base"};
    Export job = {.checkpoint = &loaded.checkpoint};
    const char *format = NULL;
    const char *quant = NULL;
    flag_text(flags, "output|o", &job.folder, "the folder to write");
    flag_choice(flags, "format", &format, "upstream|transformers",
                "(default: upstream for nanochat, else transformers)");
    flag_choice(flags, "quant", &quant, "bf16|int8|int4", "write it quantized, for this program to start from at once");
    flag_switch(flags, "overwrite", &job.overwrite, "replace files that are there");
    declare_model(flags, &loaded);
    if (!flags_parse(flags) || !check_tag(loaded.choice.tag)) return false;
    if (!job.folder) return fail_usage("pass the folder to write with --output");
    if (quant && format) return fail_usage("a quantized model has a format of its own: pass --quant or --format");

    if (!open_model(&loaded)) return false;
    job.tokenizer = loaded.tokenizer;
    job.stage = stage_of(&loaded);
    if (!format) format = default_format(&loaded.checkpoint.config, quant);

    // No file gets its name until all are written, so that a full disk leaves an earlier export whole.
    AUTO(file_group_close) FileGroup files = {0};
    file_group_open(&files);
    if (!write_files(job, format, quant, loaded.choice.tag)) return false;
    if (!file_group_commit(&files)) return false;

    note("Wrote %s for %s", job.folder, reader_of(format));
    if (flags->json) print_json(json_pack("{s:o, s:s}", "folder", json_from_path(job.folder), "format", format));
    return true;
}

const Command export_command = {"export", "write a model for upstream, for Transformers, or quantized",
                                "nanochat export --source sft --output for-pytorch", run};
