// `nanochat export`: writes a model for upstream, for Transformers, as GGUF, as a LoRA adapter, or quantized.
#include <ctype.h>

#include "checkpoint/export_gguf.h"
#include "cli/calibration_flags.h"
#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "cli/training.h"
#include "model/quantized.h"
#include "os/progress.h"

static const char DEFAULT_SOURCE[] = "base"; // its address tells it from a --source base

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

// Someone who has just fine-tuned is unlikely to want the default, which is the base model.
static void note_tuned_model(const Loaded *loaded) {
    if (loaded->source != DEFAULT_SOURCE || loaded->choice.path) return;
    for (Stage stage = STAGE_RL; stage > STAGE_BASE; stage--) {
        AUTO_FREE char *weights = find_weights((ModelChoice){.stage = stage, .tag = loaded->choice.tag, .step = -1});
        if (!weights) continue;
        note("This exports the base model. There is also a tuned one: pass --source %s for that", stage_name(stage));
        return;
    }
}

static bool open_model(Loaded *loaded, bool is_gguf) {
    if (!loaded_open_checkpoint(loaded)) return false;
    if (!checkpoint_is_exact(&loaded->checkpoint, "export")) return false;
    note_tuned_model(loaded);
    if (is_gguf) return gguf_can_hold(&loaded->checkpoint.config) && loaded_open_tokenizer(loaded, true);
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
    if (!strcmp(format, "adapter")) return export_adapter(job);
    if (!strcmp(format, "transformers")) return export_for_transformers(job);
    AUTO_FREE char *default_tag = format_string("d%lld", (long long)job.checkpoint->config.layers);
    return export_for_upstream(job, tag ? tag : default_tag);
}

// What the folder is then given to.
static const char *reader_of(const char *format) {
    if (!strcmp(format, "quantized")) return "--model";
    if (!strcmp(format, "adapter")) return "PEFT's from_pretrained";
    return !strcmp(format, "upstream") ? "upstream's NANOCHAT_BASE_DIR" : "from_pretrained";
}

// One word for a POSIX shell, whatever the text holds.
static void add_shell_word(Text *line, const char *text) {
    text_add(line, "'");
    for (const char *at = text; *at; at++) {
        if (*at == '\'')
            text_add(line, "'\\''");
        else
            text_append(line, at, 1);
    }
    text_add(line, "'");
}

// A Modelfile has no way to escape a quote or a line's end.
static bool fits_modelfile(const char *path) {
    for (const char *at = path; *at; at++)
        if (*at == '"' || iscntrl((unsigned char)*at)) return false;
    return utf8_valid_prefix(slice_of(path)) == strlen(path);
}

static void note_how_to_run(const char *path) {
    AUTO_FREE char *absolute = realpath(path, NULL);
    if (!absolute || !fits_modelfile(absolute)) {
        note("To run it in Ollama, move it to a plainer path, and name that after FROM in a Modelfile");
        return;
    }
    AUTO_FREE char *from = format_string("FROM \"%s\"", absolute);
    AUTO_FREE char *modelfile = format_string("%s.Modelfile", absolute);
    AUTO(text_free) Text line = {0};
    text_add(&line, "printf '%s\\n' ");
    add_shell_word(&line, from);
    text_add(&line, " > ");
    add_shell_word(&line, modelfile);
    text_add(&line, " && ollama create my-model -f ");
    add_shell_word(&line, modelfile);
    note("To run it in Ollama: %s && ollama run my-model", line.items);
}

static bool write_gguf(Export job, GgufOptions options, bool prints_json) {
    if (!export_gguf(job, options)) return false;
    note("Wrote %s for llama.cpp and Ollama", options.path);
    note_how_to_run(options.path);
    if (prints_json) print_json(json_pack("{s:o, s:s}", "file", json_from_path(options.path), "format", "gguf"));
    return true;
}

// Calibration takes minutes, which a refusal afterwards would waste.
static bool check_output_early(Export job, bool is_gguf) {
    AUTO_FREE char *folder = is_gguf ? path_folder(job.folder) : format_string("%s", job.folder);
    AUTO_FREE char *weights = is_gguf ? format_string("%s", job.folder) : path_join(folder, QUANTIZED_WEIGHTS_FILE);
    return export_may_write(job, weights) && make_writable_folder(folder);
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = DEFAULT_SOURCE};
    Export job = {.checkpoint = &loaded.checkpoint};
    const char *format = NULL;
    const char *quant = NULL;
    const char *pre_tokenizer = NULL;
    AUTO(calibration_flags_free) CalibrationFlags calibration = {0};
    flag_text(flags, "output|o", &job.folder, "the folder to write, or for gguf the file");
    flag_choice(flags, "format", &format, "upstream|transformers|gguf|adapter",
                "all but the last merge a LoRA run into its base (default: upstream for nanochat, else transformers)");
    flag_choice(flags, "quant", &quant, "bf16|int8|int4",
                "quantize it, for this program to start from at once, or as gguf (default there: bf16)");
    flag_choice(flags, "pre-tokenizer", &pre_tokenizer, GGUF_PRE_TOKENIZERS,
                "for gguf, how llama.cpp is to split text (default: as the tokenizer does)");
    flag_switch(flags, "overwrite", &job.overwrite, "replace files that are there");
    declare_calibration(flags, &calibration);
    declare_model(flags, &loaded);
    if (!flags_parse(flags) || !check_tag(loaded.choice.tag)) return false;
    bool is_gguf = format && !strcmp(format, "gguf");
    if (!job.folder) return fail_usage("pass the %s to write with --output", is_gguf ? "file" : "folder");
    if (pre_tokenizer && !is_gguf) return fail_usage("--pre-tokenizer is only for --format gguf");
    if (quant && format && !is_gguf)
        return fail_usage("a quantized model has a format of its own: pass --quant or --format");
    int bits = quantized_bits(quant);
    if (!check_calibration(&calibration, bits)) return false;

    if (!open_model(&loaded, is_gguf)) return false;
    if (!format) format = default_format(&loaded.checkpoint.config, quant);
    if (loaded.choice.path && strcmp(format, "upstream") != 0) // whose folders they name
        flags_note_ignored(flags, "source|model-tag", "with --model, which names the model itself");
    job.tokenizer = loaded.tokenizer;
    job.stage = stage_of(&loaded);
    if (calibration.text.paths.count && !check_output_early(job, is_gguf)) return false;
    if (!calibrate_if_asked(&calibration, bits, &loaded.checkpoint, loaded.tokenizer)) return false;
    if (is_gguf) {
        GgufOptions options = {.path = job.folder, .bits = bits ? bits : 16, .pre_tokenizer = pre_tokenizer};
        return write_gguf(job, options, flags->json);
    }

    // No file gets its name until all are written, so that a full disk leaves an earlier export whole.
    AUTO(file_group_close) FileGroup files = {0};
    file_group_open(&files);
    if (!write_files(job, format, quant, loaded.choice.tag)) return false;
    if (!file_group_commit(&files)) return false;

    note("Wrote %s for %s", job.folder, reader_of(format));
    if (flags->json) print_json(json_pack("{s:o, s:s}", "folder", json_from_path(job.folder), "format", format));
    return true;
}

const Command export_command = {"export", "write a model for upstream, for Transformers, as GGUF, or quantized",
                                "nanochat export --source sft --output for-pytorch", run};
