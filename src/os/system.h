// What this machine offers, and other programs on it. The calls that only Linux has are here.
#pragma once

#include <stdbool.h>
#include <stdint.h>

int system_cores(void);      // that this process may use, within its container's quota
int64_t system_memory(void); // in bytes, within its container's limit
int64_t system_peak_memory(void);
char *system_processor_features(void); // as the kernel lists them; the caller frees it
double seconds_now(void);              // from a clock that never steps
double calendar_seconds(void);         // since 1970

// Runs a program found on PATH, with its standard output sent to standard error, and waits for it to succeed.
bool system_run(const char *const *arguments);

// For libraries that chatter. The second takes what the first returned.
int silence_standard_error(void);
void restore_standard_error(int saved);

// From now on SIGINT, SIGTERM and, except under nohup, SIGHUP only raise a flag. A second Ctrl-C, while the flag is up,
// ends the process.
void interrupts_catch(void);
void interrupts_release(void);
bool interrupted(void);

// Whether a write to a pipe that nobody reads merely fails. Otherwise it ends the process, as `... | head` expects.
void survive_closed_pipes(bool survives);
