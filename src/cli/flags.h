// Declares and parses a command's flags. `--a=b` is `--a b`, and `_` in a name is `-`.
#pragma once

#include "os/file.h"

typedef struct Flags Flags;

typedef struct {
    const char *name, *summary, *example;
    bool (*run)(Flags *flags); // declares its flags, parses them, and does the work
} Command;

typedef struct {
    const char *names; // separated by |; a single letter is a short flag
    enum { FLAG_SWITCH, FLAG_INTEGER, FLAG_REAL, FLAG_TEXT, FLAG_LIST } kind;
    void *target;
    double min, max;
    const char *choices; // separated by |, or NULL
    const char *help;
    const char *hints; // values for the shell to offer, as `choices`
} Flag;

struct Flags {
    const Command *command;
    char **arguments; // those not yet read, then NULL
    ARRAY(Flag) declared;
    const Command *subjects; // of a command that was given none of them
    int subject_count;
    bool json;                            // every command takes --json
    void (*describe)(const Flags *flags); // if set, flags_parse calls this in place of parsing; --help sets it
};

// A target's value at parsing time is its default. Help shows it if it lies within the range.
void flag_switch(Flags *flags, const char *names, bool *target, const char *help);
void flag_integer(Flags *flags, const char *names, int64_t *target, double min, double max, const char *help);
void flag_real(Flags *flags, const char *names, double *target, double min, double max, const char *help);
void flag_text(Flags *flags, const char *names, const char **target, const char *help);
void flag_choice(Flags *flags, const char *names, const char **target, const char *choices, const char *help);
void flag_list(Flags *flags, const char *names, Strings *target, const char *help); // may be repeated
void flag_hints(Flags *flags, const char *hints); // for the last flag, whose value the command checks by itself

// False for a usage error, and also after `describe`.
bool flags_parse(Flags *flags);
// Runs the subject that the next word names. Each has a name of two words, as in "bench train".
bool flags_run_subject(Flags *flags, const Command *subjects, int count);
static inline const char *subject_word(const Command *subject) { return strchr(subject->name, ' ') + 1; }

const Flag *flag_named(const Flags *flags, Slice name); // or NULL
// Steps through "a|b|c". Start with word = {list, 0}.
bool next_word(Slice *word);
