// The argument parser, in the manner of Python's argparse. `--a=b` means `--a b`, and `_` in a name means `-`.
//
// A command declares each flag with a pointer to a variable that holds its default, and then calls flags_parse, which
// overwrites the variables of the flags that were given.
//
// The help, the man page and the completions come from those same declarations. To get them, the command is run with
// `describe` set. flags_parse then calls that function and returns false, so the command stops before doing any work.
#pragma once

#include "os/file.h"

// Numbers are parsed as doubles, so that 1e9 is a whole number. Above this, a double skips some integers.
#define MAX_EXACT_INTEGER 0x1p53

typedef struct Flags Flags;

typedef struct {
    const char *name;
    const char *summary;
    const char *example;
    bool (*run)(Flags *flags); // declares its flags, parses them, and does the work
} Command;

// Each comment gives the type of the flag's target.
typedef enum {
    FLAG_SWITCH,  // bool; it takes no value
    FLAG_INTEGER, // int64_t
    FLAG_REAL,    // double
    FLAG_TEXT,    // const char *
    FLAG_LIST,    // Strings; each use of the flag adds one
} FlagKind;

typedef struct {
    const char *names; // such as "top-k|k"; a single letter is a short flag
    FlagKind kind;
    void *target;        // the variable that gets the value
    double min, max;     // for a number
    const char *choices; // the only values allowed, such as "f32|bf16"; NULL for any
    const char *hints;   // the values that a shell should offer, written likewise; may be NULL
    const char *help;
    bool was_given; // on the command line
    bool was_noted; // as having no effect
} Flag;

// A rule by which flags_parse notes flags that have no effect. Each list is written "a|b". A number given as -1 asks
// for nothing, so it gets no note, and counts as left out in `with` and `without`.
typedef struct {
    const char *commands;
    const char *names;
    const char *reason; // follows "--name has no effect"

    // It applies if all of these hold. One that is NULL always does.
    const char *with;    // one of these flags is given
    const char *without; // none of these is
    const char *off;     // this number is given as 0 or less
} IgnoredFlags;

struct Flags {
    const Command *command;
    char **arguments; // those not yet read, ending in NULL
    ARRAY(Flag) declared;
    const IgnoredFlags *ignored;          // ends with an empty rule; may be NULL
    bool json;                            // every command takes --json
    void (*describe)(const Flags *flags); // if set, flags_parse calls it in place of parsing

    // Set if the command has subjects and the arguments name none, so that `describe` can list them.
    const Command *subjects;
    int subject_count;
};

// ---- Declaring ----

// The help shows a number's default only if it is above 0 and at least `min`. Any other stands for "not given".
void flag_switch(Flags *flags, const char *names, bool *target, const char *help);
void flag_integer(Flags *flags, const char *names, int64_t *target, double min, double max, const char *help);
void flag_real(Flags *flags, const char *names, double *target, double min, double max, const char *help);
void flag_text(Flags *flags, const char *names, const char **target, const char *help);
void flag_choice(Flags *flags, const char *names, const char **target, const char *choices, const char *help);
void flag_list(Flags *flags, const char *names, Strings *target, const char *help);
// Gives the flag that was declared last some values for a shell to offer. Unlike choices, they are not enforced.
void flag_hints(Flags *flags, const char *hints);

// ---- Parsing ----

// False after a usage error, and also after calling `describe`.
bool flags_parse(Flags *flags);
bool flag_was_given(const Flags *flags, const char *name);
// If any of `names`, such as "a|b", was given, prints "--a has no effect <reason>" on standard error, once for a flag.
void flags_note_ignored(const Flags *flags, const char *names, const char *reason);

// A subject is a subcommand: a Command whose name has two words, such as "bench train". This runs the one that the next
// argument names.
bool flags_run_subject(Flags *flags, const Command *subjects, int count);
static inline const char *subject_word(const Command *subject) { return strchr(subject->name, ' ') + 1; }

// ---- Names ----

const Flag *flag_named(const Flags *flags, Slice name); // NULL if there is none
// Steps through the words of a list such as "a|b|c". Start with `word` = {.data = list}. False after the last word.
bool next_word(Slice *word);
void underscores_to_dashes(char *name);
