// The program's entry: finds the command that the first argument names, runs it, and turns its outcome into the exit
// status. That is 0 for success, 1 for a failure, and 2 for a wrong call.
#include <signal.h>

#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/help.h"
#include "cli/ignored_flags.h"
#include "cli/manual.h"
#include "os/progress.h"
#include "os/system.h"

enum { EXIT_USAGE = 2 };

// Both of these return the exit status. `command` is NULL if there is none.
static int report_error(const Command *command) {
    if (command)
        note("nanochat %s: %s", command->name, error_message());
    else
        note("nanochat: %s", error_message());
    return error_kind() == ERROR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}

static int finish_output(const Command *command) {
    if (fflush(stdout) == 0 && !ferror(stdout)) return EXIT_SUCCESS;
    fail_errno("cannot write the output");
    return report_error(command);
}

// These exist to print, so they may as well end when their reader does. The others have work to lose.
static bool only_prints(const Command *command) {
    return command == &chat_command || command == &generate_command || command == &tokenize_command ||
           command == &score_command;
}

// `words` are the command's name and then its arguments.
static int run_command(char **words, bool shows_help) {
    const Command *command = find_command(words[0]);
    if (!command) return report_error(NULL);
    Flags flags = {.command = command, .arguments = words + 1, .ignored = IGNORED_FLAGS};
    if (shows_help) flags.describe = print_help;
    if (!shows_help && !only_prints(command)) survive_closed_pipes(true);
    bool ok = command->run(&flags); // false after showing the help, too
    free(flags.declared.items);
    // flags.command is by now the subject, if the command has subjects.
    return ok || shows_help ? finish_output(flags.command) : report_error(flags.command);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_commands(stderr);
        return EXIT_USAGE;
    }
    signal(SIGXFSZ, SIG_IGN); // so that a limit on file size is an error like a full disk

    const char *first = argv[1];
    if (strcmp(first, "--complete") == 0) return print_completions(argv + 2) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (strcmp(first, "--version") == 0) {
        puts("nanochat " NANOCHAT_VERSION);
        return finish_output(NULL);
    }
    if (strcmp(first, "--man") == 0) {
        print_manual();
        return finish_output(NULL);
    }
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0) {
        bool names_command = argc > 2 && argv[2][0] != '-';
        if (names_command) return run_command(argv + 2, true);
        print_commands(stdout);
        return finish_output(NULL);
    }
    return run_command(argv + 1, asks_for_help(argv + 2));
}
