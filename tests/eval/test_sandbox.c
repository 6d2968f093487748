// What a model's program may and may not do.
#include "support/support.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "eval/sandbox.h"

static SandboxLimits time_limits(int processor_seconds, double seconds) {
    return (SandboxLimits){
        .processor_seconds = processor_seconds, .seconds = seconds, .bytes = HUMAN_EVAL_LIMITS.bytes};
}

static bool completes_within(const char *program, SandboxLimits limits) {
    bool completed;
    OK(sandbox_run(slice_of(program), limits, &completed));
    return completed;
}

static bool completes(const char *program) { return completes_within(program, time_limits(60, 600)); }

// Where the kernel allows no namespaces, a program must be refused instead.
static void need_sandbox(void) {
    bool completed;
    if (sandbox_check()) return;
    print_message("%s\n", error_message());
    REFUSED(sandbox_run(slice_of("pass"), HUMAN_EVAL_LIMITS, &completed), "bwrap");
    skip();
}

// The statement must raise that exception, so that a mistake in it cannot pass for a refusal.
static void assert_raises(const char *exception, const char *statement) {
    AUTO_FREE char *program =
        format_string("import os, socket\ntry: %s\nexcept %s: pass\nelse: assert False", statement, exception);
    CHECK(completes(program), "%s did not raise %s", statement, exception);
}

TEST(only_a_program_that_reaches_its_end_passes) {
    need_sandbox();
    assert_true(completes("import hashlib, sys, threading\nprint('é' * 99999); print(1, file=sys.stderr)\n"
                          "thread = threading.Thread(); thread.start(); thread.join()"));
    assert_false(completes("assert 1 == 2"));
    assert_false(completes("import sys\nsys.exit(0)\nassert False"));
}

TEST(time_and_memory_are_limited) {
    need_sandbox();
    assert_false(completes_within("while True: pass", time_limits(1, 600)));
    assert_false(completes_within("import time\ntime.sleep(300)", time_limits(60, 0.3)));
    assert_raises("MemoryError", "bytearray(300 << 20)");
    assert_raises("PermissionError", "os.fork()");
}

TEST(it_has_none_of_our_files_or_variables) {
    need_sandbox();
    AUTO_FREE char *path = temporary_file("private", slice_of("x"));
    AUTO_FREE char *reading = format_string("open('%s')", path);
    assert_raises("FileNotFoundError", reading);
    assert_raises("OSError", "open('/new', 'w')");
    assert_raises("KeyError", "os.environ['NANOCHAT_BASE_DIR']");
}

TEST(it_cannot_reach_a_listener_of_ours) {
    need_sandbox();
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    OK(listener >= 0 && !bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, 1) &&
       !getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    AUTO_FREE char *connecting = format_string("socket.socket().connect(('127.0.0.1', %d))", ntohs(address.sin_port));
    assert_raises("OSError", connecting);
    assert_true(accept(listener, NULL, NULL) < 0);
    close(listener);
}

RUN_TESTS(ONCE(only_a_program_that_reaches_its_end_passes), ONCE(time_and_memory_are_limited),
          ONCE(it_has_none_of_our_files_or_variables), ONCE(it_cannot_reach_a_listener_of_ours))
