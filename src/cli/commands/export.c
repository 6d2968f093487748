#include "checkpoint/export.h"
#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "cli/training.h"
#include "model/quantized.h"
#include "os/progress.h"

static bool write_for_upstream(Export job, const Loaded *loaded) {
    AUTO_FREE char *default_tag = format_string("d%lld", (long long)loaded->checkpoint.config.layers);
    Stage stage = strstr(loaded->checkpoint.path, stage_folder_name(STAGE_SFT)) ? STAGE_SFT : loaded->choice.stage;
    return export_for_upstream(job, stage, loaded->choice.tag ? loaded->choice.tag : default_tag);
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "base"};
    Export job = {.checkpoint = &loaded.checkpoint};
    const char *format = NULL, *quant = NULL;
    flag_text(flags, "output|o", &job.folder, "the folder to write");
    flag_choice(flags, "format", &format, "upstream|transformers",
                "(default: upstream for nanochat, else transformers)");
    flag_choice(flags, "quant", &quant, "bf16|int8|int4", "write it quantized, for this program to start from at once");
    flag_switch(flags, "overwrite", &job.overwrite, "replace files that are there");
    declare_model(flags, &loaded);
    if (!flags_parse(flags) || !check_tag(loaded.choice.tag)) return false;
    if (!job.folder) return fail_usage("pass the folder to write with --output");
    if (quant && format) return fail_usage("a quantized model has a format of its own: pass --quant or --format");
    if (!loaded_open_checkpoint(&loaded) || !checkpoint_is_exact(&loaded.checkpoint, "export") ||
        !loaded_open_tokenizer(&loaded, false))
        return false;
    if (!loaded.tokenizer) note("The model has no tokenizer that we can read, so none is written");
    AUTO(file_group_close) FileGroup files = {0}; // so that a full disk leaves an earlier export whole
    file_group_open(&files);
    job.tokenizer = loaded.tokenizer;

    if (!format)
        format = quant                                                 ? "quantized"
                 : loaded.checkpoint.config.architecture->is_upstreams ? "upstream"
                                                                       : "transformers";
    bool is_upstream = !strcmp(format, "upstream");
    if (!(quant         ? export_quantized(job, quantized_bits(quant))
          : is_upstream ? write_for_upstream(job, &loaded)
                        : export_for_transformers(job)))
        return false;
    if (!file_group_commit(&files)) return false;
    note("Wrote %s for %s", job.folder,
         quant         ? "--model"
         : is_upstream ? "upstream's NANOCHAT_BASE_DIR"
                       : "from_pretrained");
    if (flags->json) print_json(json_pack("{s:o, s:s}", "folder", json_from_path(job.folder), "format", format));
    return true;
}

const Command export_command = {"export", "write a model for upstream, for Transformers, or quantized",
                                "nanochat export --source sft --output for-pytorch", run};
