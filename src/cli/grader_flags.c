// Declares and checks --grader, --grader-command and --grader-timeout.
#include "cli/grader_flags.h"

void declare_grader(Flags *flags, Grader *grader) {
    grader->max_seconds = GRADER_SECONDS;
    flag_choice(flags, "grader", &grader->rule, GRADER_RULES, "when a reply to --data is right (default: auto)");
    flag_text(flags, "grader-command", &grader->command,
              "or a shell command that reads a JSON line (messages, reply, answer) and prints a number");
    flag_real(flags, "grader-timeout", &grader->max_seconds, 0.001, 1e6, "seconds that it may take for a reply");
}

bool check_grader(const Flags *flags, Grader grader, const Strings *data) {
    if (grader.rule && grader.command) return fail_usage("pass --grader or --grader-command, not both");
    if ((grader.rule || grader.command) && !data->count)
        return fail_usage("--grader%s is for your own problems, so it needs --data", grader.rule ? "" : "-command");
    if (!grader.command) flags_note_ignored(flags, "grader-timeout", "without --grader-command");
    return true;
}
