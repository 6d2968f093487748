// The sandbox has three layers. Bubblewrap hides the machine, resource limits bound time and memory, and a seccomp
// filter refuses the system calls that would get round those limits.
#include "eval/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/system.h"

const SandboxLimits HUMAN_EVAL_LIMITS = {.processor_seconds = 5, .seconds = 15, .bytes = 256 << 20};

// The exit status after the program's last line. It is not 0, or calling exit() before the tests would pass them.
enum { COMPLETED_STATUS = 42 };

enum { FILTER_DESCRIPTOR = 3 }; // where bwrap reads the seccomp filter, as its --seccomp argument says
enum { POLL_MICROSECONDS = 2000 };

static const char APPARMOR_HINT[] =
    ". On Ubuntu 24.04, AppArmor lets bwrap make namespaces only under the profile bwrap-userns-restrict: install the "
    "package apparmor-profiles, copy that file from /usr/share/apparmor/extra-profiles to /etc/apparmor.d, and run "
    "`sudo systemctl reload apparmor`";

// The starter is the Python that runs first. It reads the program from standard input, writes READY, sets the limits,
// and runs the program, whose output is discarded. So standard error holds READY, or else why the sandbox did not
// start.
#define READY "<sandbox is ready>"
static const char STARTER[] = "import os, resource, sys\n"
                              "source = sys.stdin.buffer.read()\n"
                              "os.closerange(3, 65536)\n"
                              "os.write(2, b'" READY "')\n"
                              "os.dup2(1, 2)\n"
                              "for kind, most in dict(CPU=%d, AS=%lld, FSIZE=0, CORE=0, NOFILE=64).items():\n"
                              "    resource.setrlimit(getattr(resource, 'RLIMIT_' + kind), (most, most))\n"
                              "leave = os._exit\n"
                              "exec(compile(source, '<reply>', 'exec'), {'__name__': '__main__'})\n"
                              "leave(%d)\n";

// The limits hold for one process, so there must be no second process, nor memory that lies outside the first.
static const int REFUSED_CALLS[] = {SCMP_SYS(fork),   SCMP_SYS(vfork),  SCMP_SYS(unshare),
                                    SCMP_SYS(shmget), SCMP_SYS(msgget), SCMP_SYS(semget)};

// Returns 0 or a negative errno. The filter kills a program that uses another ABI, whose calls have other numbers.
static int add_rules(scmp_filter_ctx filter) {
    for (int i = 0; i < COUNT_OF(REFUSED_CALLS); i++) {
        int error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), REFUSED_CALLS[i], 0);
        if (error) return error;
    }
    // A filter can't see clone3's flags. The C library falls back on clone, which may start a thread but no process.
    int error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    if (error) return error;
    struct scmp_arg_cmp is_no_thread = {.arg = 0, .op = SCMP_CMP_MASKED_EQ, .datum_a = CLONE_THREAD, .datum_b = 0};
    return seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1, &is_no_thread);
}

static bool write_filter(int file) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // libseccomp keeps what it learns of the kernel unguarded
    pthread_mutex_lock(&lock);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int error = filter ? add_rules(filter) : -ENOMEM;
    if (!error) error = seccomp_export_bpf(filter, file);
    seccomp_release(filter);
    pthread_mutex_unlock(&lock);
    if (error) return fail("cannot make the seccomp filter: %s", strerror(-error));
    lseek(file, 0, SEEK_SET);
    return true;
}

static void close_descriptor(const int *descriptor) {
    if (*descriptor >= 0) close(*descriptor);
}

// Returns a descriptor, or -1. It lies above FILTER_DESCRIPTOR, so that setting up the child's descriptors cannot
// overwrite it.
static int file_in_memory(const void *data, size_t size) {
    AUTO(close_descriptor) int file = memfd_create("sandbox", MFD_CLOEXEC);
    if (file < 0) return -1;
    if (pwrite(file, data, size, 0) != (ssize_t)size) return -1;
    return fcntl(file, F_DUPFD_CLOEXEC, FILTER_DESCRIPTOR + 1);
}

static bool start_sandbox(Slice program, SandboxLimits limits, int error_file, pid_t *child) {
    AUTO(close_descriptor) int source = file_in_memory(program.data, program.size);
    AUTO(close_descriptor) int filter = file_in_memory("", 0);
    if (source < 0 || filter < 0 || error_file < 0) return fail_errno("cannot make a file in memory");
    if (!write_filter(filter)) return false;
    AUTO_FREE char *starter =
        format_string(STARTER, limits.processor_seconds, (long long)limits.bytes, COMPLETED_STATUS);
    // clang-format off
    const char *const arguments[] = {
        "bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--seccomp", "3",
        "--ro-bind", "/usr", "/usr", "--ro-bind-try", "/bin", "/bin",
        "--ro-bind-try", "/lib", "/lib", "--ro-bind-try", "/lib64", "/lib64",
        "--ro-bind-try", "/etc/ld.so.cache", "/etc/ld.so.cache",
        "--ro-bind-try", "/etc/alternatives", "/etc/alternatives",
        "--dev-bind", "/dev/null", "/dev/null", "--dev-bind", "/dev/urandom", "/dev/urandom",
        "--remount-ro", "/", "--chdir", "/", "python3", "-s", "-B", "-c", starter, NULL};
    // clang-format on
    const char *const variables[] = {"PATH=/usr/bin:/usr/local/bin:/bin", "PYTHONHASHSEED=0", "PYTHONUTF8=1",
                                     "OMP_NUM_THREADS=1", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, source, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, error_file, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, filter, FILTER_DESCRIPTOR);
    int error = posix_spawnp(child, arguments[0], &actions, NULL, (char *const *)arguments, (char *const *)variables);
    posix_spawn_file_actions_destroy(&actions);
    if (error) return fail("cannot run bwrap, from the package bubblewrap: %s", strerror(error));
    return true;
}

// Returns the wait status. Killing bubblewrap also kills everything inside it.
static int wait_or_kill(pid_t child, double seconds) {
    double deadline = seconds_now() + seconds;
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (seconds_now() > deadline || interrupted()) kill(child, SIGKILL);
        usleep(POLL_MICROSECONDS);
    }
    return status;
}

bool sandbox_run(Slice program, SandboxLimits limits, bool *completed) {
    *completed = false;
    AUTO(close_descriptor) int error_file = file_in_memory("", 0);
    pid_t child;
    if (!start_sandbox(program, limits, error_file, &child)) return false;
    int status = wait_or_kill(child, limits.seconds);

    char errors[512] = "";
    if (pread(error_file, errors, sizeof errors - 1, 0) < 0) return fail_errno("cannot read what bwrap said");
    *completed = WIFEXITED(status) && WEXITSTATUS(status) == COMPLETED_STATUS;
    // A sandbox that was killed before it was ready ran out of time, and is not broken.
    if (strstr(errors, READY) || WIFSIGNALED(status)) return true;
    int first_line_size = (int)strcspn(errors, "\n");
    bool is_forbidden = strstr(errors, "Permission denied") || strstr(errors, "not permitted");
    return fail("bwrap could not start python3: %.*s%s", first_line_size, errors, is_forbidden ? APPARMOR_HINT : "");
}

static bool run_empty_program(void) {
    bool completed;
    if (!sandbox_run(slice_of("pass"), HUMAN_EVAL_LIMITS, &completed)) return false;
    if (!completed) return fail("an empty program failed");
    return true;
}

bool sandbox_check(void) {
    if (!run_empty_program()) return fail_in("a model's code runs only in a sandbox, and there is none here");
    return true;
}
