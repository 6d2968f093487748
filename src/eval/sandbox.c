#include "eval/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/system.h"

const SandboxLimits HUMAN_EVAL_LIMITS = {5, 15, 256 << 20};

enum { COMPLETED = 42 }; // an exit status that a program which quits before its tests does not give

// Standard error carries only what went wrong in starting, or else this word.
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

#if defined(__x86_64__)
#define THIS_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define THIS_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define THIS_ARCHITECTURE 0 // the filter then refuses every call, and so the sandbox never starts
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define REFUSE(number) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (number))
#define REFUSE_CALL(call, number) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), REFUSE(number)

// Limits hold for one process, so there must be no second one, nor memory that lies outside it. Threads are allowed.
static const struct sock_filter FILTER[] = {
    LOAD(arch),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, THIS_ARCHITECTURE, 1, 0),
    REFUSE(EPERM),
    LOAD(nr),
    BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 1 << 30, 0, 1), // x32's calls
    REFUSE(EPERM),
#ifdef SYS_fork
    REFUSE_CALL(SYS_fork, EPERM),
    REFUSE_CALL(SYS_vfork, EPERM),
#endif
    REFUSE_CALL(SYS_clone3, ENOSYS), // its flags can't be seen from here; the C library falls back on clone
    REFUSE_CALL(SYS_unshare, EPERM),
    REFUSE_CALL(SYS_shmget, EPERM),
    REFUSE_CALL(SYS_msgget, EPERM),
    REFUSE_CALL(SYS_semget, EPERM),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
    LOAD(args),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0),
    REFUSE(EPERM),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

static void close_descriptor(const int *descriptor) {
    if (*descriptor >= 0) close(*descriptor);
}

// Its number lies above those that the child's are moved to.
static int file_in_memory(const void *data, size_t size) {
    AUTO(close_descriptor) int file = memfd_create("sandbox", MFD_CLOEXEC);
    return file >= 0 && pwrite(file, data, size, 0) == (ssize_t)size ? fcntl(file, F_DUPFD_CLOEXEC, 4) : -1;
}

static bool start(Slice program, SandboxLimits limits, int complaints, pid_t *child) {
    AUTO(close_descriptor) int source = file_in_memory(program.data, program.size);
    AUTO(close_descriptor) int filter = file_in_memory(FILTER, sizeof FILTER);
    if (source < 0 || filter < 0 || complaints < 0) return fail_errno("cannot make a file in memory");
    AUTO_FREE char *starter = format_string(STARTER, limits.processor_seconds, (long long)limits.bytes, COMPLETED);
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
    posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, filter, 3);
    int error = posix_spawnp(child, arguments[0], &actions, NULL, (char *const *)arguments, (char *const *)variables);
    posix_spawn_file_actions_destroy(&actions);
    return !error || fail("cannot run bwrap, from the package bubblewrap: %s", strerror(error));
}

// Everything inside ends with bubblewrap.
static int wait_or_kill(pid_t child, double seconds) {
    int status = 0;
    for (double deadline = seconds_now() + seconds; !waitpid(child, &status, WNOHANG); usleep(2000))
        if (seconds_now() > deadline || interrupted()) kill(child, SIGKILL);
    return status;
}

bool sandbox_run(Slice program, SandboxLimits limits, bool *completed) {
    AUTO(close_descriptor) int complaints = file_in_memory("", 0);
    pid_t child;
    *completed = false;
    if (!start(program, limits, complaints, &child)) return false;
    int status = wait_or_kill(child, limits.seconds);
    char said[512] = "";
    if (pread(complaints, said, sizeof said - 1, 0) < 0) return fail_errno("cannot read what bwrap said");
    *completed = WIFEXITED(status) && WEXITSTATUS(status) == COMPLETED;
    if (strstr(said, READY) || WIFSIGNALED(status)) return true;
    return fail("bwrap could not start python3: %.*s", (int)strcspn(said, "\n"), said);
}

bool sandbox_check(void) {
    bool completed;
    return (sandbox_run(slice_of("pass"), HUMAN_EVAL_LIMITS, &completed) &&
            (completed || fail("an empty program failed"))) ||
           fail_in("a model's code runs only in a sandbox, and there is none here");
}
