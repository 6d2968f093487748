// Parses a command's flags, and prints its help. `--a=b` is `--a b`, and `_` in a name is `-`.
#pragma once

#include "base/file.h"

typedef struct Flags Flags;

typedef struct {
    const char *name, *summary, *example;
    bool (*run)(Flags *flags); // declares its flags, parses them, and does the work
} Command;

typedef struct {
    const char *names; // separated by |; a single letter is a short flag
    enum { FLAG_SWITCH, FLAG_INTEGER, FLAG_REAL, FLAG_TEXT, FLAG_LIST } kind;
    void *target;
    double least, most;
    const char *choices; // separated by |, or NULL
    const char *help;
} Flag;

struct Flags {
    const Command *command;
    char **arguments; // those not yet read, then NULL
    ARRAY(Flag) declared;
    bool json;   // every command takes --json
    bool helped; // --help was asked for, and printed
};

// A target's value at parsing time is its default. Help shows it if it lies within the range.
void flag_switch(Flags *flags, const char *names, bool *target, const char *help);
void flag_integer(Flags *flags, const char *names, int64_t *target, double least, double most, const char *help);
void flag_real(Flags *flags, const char *names, double *target, double least, double most, const char *help);
void flag_text(Flags *flags, const char *names, const char **target, const char *help);
void flag_choice(Flags *flags, const char *names, const char **target, const char *choices, const char *help);
void flag_list(Flags *flags, const char *names, Strings *target, const char *help); // may be repeated

// Takes the word that follows the command's name, if it is not a flag.
const char *flags_subject(Flags *flags);
// False for a usage error, and also after --help.
bool flags_parse(Flags *flags);

// Tracks the nearest of several candidates to a mistyped word. Start from {word}.
typedef struct {
    Slice word, nearest;
    size_t distance;
} Suggestion;
void suggest(Suggestion *suggestion, Slice candidate);
