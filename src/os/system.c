#include "os/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "os/control_groups.h"
#include "os/memory_info.h"

int system_cores(void) {
    cpu_set_t allowed;
    int64_t cores =
        sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
    int64_t quota = quota_in_cores("/");
    return (int)MAX(MIN(cores, quota), 1);
}

int64_t system_memory(void) { return memory_now().total; }

int64_t system_peak_memory(void) {
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) ? 0 : usage.ru_maxrss * 1024;
}

char *system_processor_features(void) {
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file) return NULL;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0 && strncmp(line, "flags", 5) != 0 && strncmp(line, "Features", 8) != 0)
        continue;
    fclose(file);
    return line;
}

int silence_standard_error(void) {
    int saved = dup(STDERR_FILENO), nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (saved >= 0 && nowhere >= 0) dup2(nowhere, STDERR_FILENO);
    if (nowhere >= 0) close(nowhere);
    return saved;
}

void restore_standard_error(int saved) {
    if (saved < 0) return;
    dup2(saved, STDERR_FILENO);
    close(saved);
}

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double seconds_now(void) { return read_clock(CLOCK_MONOTONIC); }

double calendar_seconds(void) { return read_clock(CLOCK_REALTIME); }

bool system_run(const char *const *arguments) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t child;
    int status, error = posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error) return fail("cannot run %s: %s", arguments[0], strerror(error));
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR) return fail_errno("waiting for %s", arguments[0]);
    return (WIFEXITED(status) && !WEXITSTATUS(status)) || fail("%s failed", arguments[0]);
}

static atomic_bool interrupt_flag;

static void on_interrupt(int number) {
    // A supervisor may send SIGTERM both to us and to our group, so only the keyboard's signal can insist.
    if (atomic_exchange(&interrupt_flag, true) && number == SIGINT) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

static void handle_interrupts(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    interrupt_flag = false;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    struct sigaction on_hangup;
    sigaction(SIGHUP, NULL, &on_hangup);
    bool is_under_nohup = on_hangup.sa_handler == SIG_IGN;
    if (!is_under_nohup) sigaction(SIGHUP, &action, NULL);
}

void interrupts_catch(void) { handle_interrupts(on_interrupt); }

void interrupts_release(void) { handle_interrupts(SIG_DFL); }

bool interrupted(void) { return interrupt_flag; }

static void do_nothing(int number) { (void)number; }

// Programs that we start would inherit SIG_IGN, but not a handler.
void survive_closed_pipes(bool survives) {
    struct sigaction action = {.sa_handler = survives ? do_nothing : SIG_DFL, .sa_flags = SA_RESTART};
    sigaction(SIGPIPE, &action, NULL);
}
