#include "cli/calibration_flags.h"

#include "cli/common.h"
#include "cli/data_flags.h"
#include "os/progress.h"

enum { DEFAULT_TOKENS = 1 << 14, MIN_TOKENS = 16, MAX_TOKENS = 1 << 22 };

void declare_calibration(Flags *flags, CalibrationFlags *given) {
    flag_list(flags, "calibrate", &given->text.paths,
              "for int4: text or conversations like those that the model will see, to round it well; may be repeated");
    flag_integer(flags, "calibrate-tokens", &given->text.max_tokens, MIN_TOKENS, MAX_TOKENS,
                 "how much of that to use (default 16384)");
    declare_columns(flags, &given->text.reading, DATA_TEXT);
    declare_columns(flags, &given->text.reading, DATA_EXAMPLES);
    declare_threads(flags, &given->threads);
}

bool check_calibration(const CalibrationFlags *given, int bits) {
    Columns columns = given->text.reading.columns;
    bool names_examples = columns.prompt || columns.reply;
    if (!given->text.paths.count) {
        if (given->text.max_tokens || given->threads || columns.text || names_examples)
            return fail_usage("--calibrate-tokens, --threads and the columns' flags are only for --calibrate");
        return true;
    }
    if (bits != 4) return fail_usage("--calibrate is only for --quant int4: the others lose next to nothing");
    if (columns.text && names_examples) return fail_usage("pass --text-column or the other columns' flags, not both");
    return true;
}

void calibration_flags_free(CalibrationFlags *given) { strings_free(&given->text.paths); }

bool calibrate_if_asked(const CalibrationFlags *given, int bits, Checkpoint *checkpoint, const Tokenizer *tokenizer) {
    CalibrationText text = given->text;
    if (!text.paths.count) {
        if (bits == 4)
            note("Plain rounding to 4 bits raises a small model's loss by 5%% or more. With --calibrate and some text "
                 "like your own, it loses about a third as much");
        return true;
    }
    if (!tokenizer) return fail("--calibrate needs the model's tokenizer: pass --tokenizer");
    if (!text.max_tokens) text.max_tokens = DEFAULT_TOKENS;
    CalibrationRows rows = {0};
    bool ok = sample_calibration_rows(&text, tokenizer, checkpoint->config.context, &rows);
    if (ok) ok = calibrate(checkpoint, &rows, (int)given->threads);
    ints_free(&rows.tokens);
    return ok;
}
