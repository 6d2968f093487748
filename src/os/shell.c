// The command's input and output are temporary files. With pipes, one that doesn't read its input, or that leaves a
// process behind, could block us.
#include "os/shell.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/scratch.h"
#include "os/system.h"

enum { MAX_OUTPUT_BYTES = 1 << 20, POLL_MICROSECONDS = 1000 };

static bool start(const char *command, FILE *input, FILE *output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);

    // In a process group of its own, it can be killed with its children. A shell expects SIGPIPE to work.
    sigset_t restored;
    sigemptyset(&restored);
    sigaddset(&restored, SIGPIPE);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &restored);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);

    const char *const arguments[] = {"sh", "-c", command, NULL};
    int error = posix_spawn(child, "/bin/sh", &actions, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error) return fail("cannot run /bin/sh: %s", strerror(error));
    return true;
}

static bool check_output_size(FILE *output) {
    struct stat status;
    if (fstat(fileno(output), &status) == 0 && status.st_size > MAX_OUTPUT_BYTES)
        return fail("it printed more than the limit of %d bytes", MAX_OUTPUT_BYTES);
    return true;
}

static bool may_go_on(FILE *output, double started, double max_seconds) {
    if (interrupted()) return fail_interrupted();
    if (seconds_now() - started > max_seconds) return fail("it did not end within %g seconds", max_seconds);
    return check_output_size(output);
}

static bool wait_for(pid_t child, FILE *output, double max_seconds) {
    double started = seconds_now();
    int status = 0;
    for (;;) {
        pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended == child) break;
        if (ended < 0 && errno != EINTR) return fail_errno("cannot wait for it");
        if (!may_go_on(output, started, max_seconds)) {
            kill(-child, SIGKILL);
            waitpid(child, NULL, 0);
            return false;
        }
        usleep(POLL_MICROSECONDS);
    }
    if (WIFSIGNALED(status) && interrupted()) return fail_interrupted(); // a supervisor may signal every process
    if (WIFSIGNALED(status)) return fail("it was ended by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status)) return fail("it exited with status %d", WEXITSTATUS(status));
    return check_output_size(output);
}

static bool run(const char *command, FILE *input, FILE *printed, double max_seconds, Text *output) {
    pid_t child;
    if (!start(command, input, printed, &child)) return false;
    if (!wait_for(child, printed, max_seconds)) return false;
    rewind(printed);
    return read_stream(printed, "its output", output);
}

bool shell_filter(const char *command, Slice input, double max_seconds, Text *output) {
    FILE *given = scratch_file_open();
    FILE *printed = given ? scratch_file_open() : NULL;
    bool ok = printed;
    if (ok && (fwrite(input.data, 1, input.size, given) != input.size || fseek(given, 0, SEEK_SET) != 0))
        ok = cannot("write a temporary file in", scratch_folder());
    if (ok) ok = run(command, given, printed, max_seconds, output);
    if (given) fclose(given);
    if (printed) fclose(printed);
    return ok;
}
