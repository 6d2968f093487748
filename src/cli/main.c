#include <signal.h>

#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/help.h"
#include "cli/manual.h"
#include "os/progress.h"

enum { EXIT_USAGE = 2 };

static int finish(const Command *command, bool ok) {
    if (ok && (fflush(stdout) || ferror(stdout))) ok = fail_errno("cannot write the output");
    if (ok) return EXIT_SUCCESS;
    note("nanochat%s%s: %s", command ? " " : "", command ? command->name : "", error_message());
    return error_kind() == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}

static bool is(const char *word, const char *wanted) { return !strcmp(word, wanted); }

int main(int argc, char **argv) {
    if (argc < 2) {
        print_commands(stderr);
        return EXIT_USAGE;
    }
    signal(SIGXFSZ, SIG_IGN); // so that a limit on file size is an error like a full disk
    if (is(argv[1], "--complete")) return print_completions(argv + 2) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (is(argv[1], "--version")) {
        puts("nanochat " NANOCHAT_VERSION);
        return finish(NULL, true);
    }
    if (is(argv[1], "--man")) {
        print_manual();
        return finish(NULL, true);
    }
    bool helps = is(argv[1], "--help") || is(argv[1], "-h") || is(argv[1], "help");
    if (helps && (argc == 2 || *argv[2] == '-')) {
        print_commands(stdout);
        return finish(NULL, true);
    }
    char **words = argv + 1 + helps;
    Flags flags = {.command = find_command(*words), .arguments = words + 1};
    if (helps || asks_for_help(flags.arguments)) flags.describe = print_help;
    bool ok = flags.command && (flags.command->run(&flags) || flags.describe);
    free(flags.declared.items);
    return finish(flags.command, ok);
}
