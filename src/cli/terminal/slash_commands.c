// A function for each command, and the table of them. What they say goes to standard error, apart from the replies.
#include "cli/terminal/slash_commands.h"

#include <ctype.h>
#include <strings.h>

#include "cli/common.h"
#include "cli/engine_flags.h"
#include "cli/suggest.h"
#include "cli/terminal/saved_chat.h"
#include "cli/terminal/typed_text.h"
#include "os/progress.h"

#define SPACES " \t\n"

// ---- The commands. Each gets what follows its name, which may be "" ----

static bool clear(Session *session, const char *argument) {
    (void)argument;
    session_clear(session);
    note("Starting afresh.");
    return true;
}

static bool set_system(Session *session, const char *argument) {
    if (strcmp(argument, "off") == 0)
        conversation_set_system(&session->conversation, (Slice){0});
    else if (*argument)
        conversation_set_system(&session->conversation, typed_message(slice_of(argument)));

    Slice system = session_system(session);
    if (!system.data) {
        note("There is no system message.");
        return true;
    }
    AUTO_JSON json_t *string = json_from_path(system.data); // as JSON, a loaded file's control characters are escaped
    AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    note("The system message is %s.", quoted);
    return true;
}

static void show_setting(const Flag *flag) {
    double value = flag->kind == FLAG_INTEGER ? (double)*(int64_t *)flag->target : *(double *)flag->target;
    note("  %-20.*s %.16g", (int)strcspn(flag->names, "|"), flag->names, value);
}

// `argument` is NAME VALUE or NAME=VALUE.
static bool parse_setting(Flags *flags, const char *argument) {
    argument += strspn(argument, "-");
    size_t name_size = strcspn(argument, SPACES "=");
    const char *value = argument + name_size + strspn(argument + name_size, SPACES "=");
    AUTO_FREE char *name = duplicate(argument, name_size);
    underscores_to_dashes(name);
    if (!flag_named(flags, slice_of(name))) return fail("there is no setting \"%s\": /set alone lists them", name);
    AUTO_FREE char *flag = format_string("--%s=%s", name, value);
    char *arguments[] = {flag, NULL};
    flags->arguments = arguments;
    bool ok = flags_parse(flags);
    flags->arguments = NULL;
    if (ok) show_setting(flag_named(flags, slice_of(name)));
    return ok;
}

// The settings are the command's own flags, so they have the same names and limits.
static bool set_sampling(Session *session, const char *argument) {
    Job *settings = &session->settings;
    Job before = *settings;
    Flags flags = {0};
    declare_sampling(&flags, &settings->sampling, &settings->max_tokens);
    *settings = before; // declaring set the defaults
    int64_t seed = -1;
    bool ok = true;
    if (*argument) {
        declare_seed(&flags, &seed);
        ok = parse_setting(&flags, argument);
    } else {
        for (size_t i = 0; i < flags.declared.count; i++) show_setting(&flags.declared.items[i]);
    }
    if (seed >= 0) settings->random = random_stream(seed, 0);
    free(flags.declared.items);
    return ok;
}

static bool set_json(Session *session, const char *argument) {
    if (strcmp(argument, "off") == 0) {
        session->json.is_on = false;
        note("Replies are free text.");
        return true;
    }
    if (!json_replies_turn_on(&session->json, *argument ? argument : NULL, session->format.tokenizer)) return false;
    note("Replies are %s, until /json off.", *argument ? "JSON that fits the schema" : "JSON objects");
    return true;
}

// As a shell would take it: without the quotes that dropping a file on a terminal adds, and with ~/ for the home.
static char *typed_path(const char *argument) {
    size_t size = strlen(argument);
    bool is_quoted = size > 2 && strchr("'\"", argument[0]) && argument[size - 1] == argument[0];
    if (is_quoted) return duplicate(argument + 1, size - 2);
    return starts_with(argument, "~/") ? path_join(home_folder(), argument + strlen("~/")) : duplicate(argument, size);
}

static bool attach(Session *session, const char *argument) {
    AUTO_FREE char *path = typed_path(argument);
    if (strcmp(path, "-") == 0) return fail("standard input is this terminal: paste the text instead");
    if (!session_attach(session, path)) return false;
    note("%s goes with your next message.", path);
    return true;
}

static bool save(Session *session, const char *argument) {
    AUTO_FREE char *path = typed_path(argument);
    if (!save_chat(session, path)) return false;
    note("Saved %zu messages in %s.", json_array_size(session->transcript), path);
    return true;
}

static bool load(Session *session, const char *argument) {
    AUTO_FREE char *path = typed_path(argument);
    if (!load_chat(session, path)) return false;
    note("Loaded %zu messages from %s.", json_array_size(session->transcript), path);
    return true;
}

static bool show_stats(Session *session, const char *argument) {
    (void)argument;
    const ReplyStats *last = &session->last_reply;
    if (last->prompt_tokens == 0) return fail("there is no reply yet");
    // The speed leaves out the first token, whose time is that of reading the prompt.
    double speed = last->reply_tokens > 1 ? (double)(last->reply_tokens - 1) / last->later_seconds : 0;
    note("  prompt   %lld tokens, %lld of them cached, read in %.2f s", (long long)last->prompt_tokens,
         (long long)last->cached_tokens, last->first_token_seconds);
    note("  reply    %lld tokens, %.1f a second", (long long)last->reply_tokens, speed);
    note("  context  %lld of %lld tokens", (long long)MIN(last->prompt_tokens + last->reply_tokens, session->context),
         (long long)session->context);
    return true;
}

static bool retry(Session *session, const char *argument) {
    (void)argument;
    return session_retry(session);
}

static bool show_help(Session *session, const char *argument);

// ---- The table ----

typedef struct {
    const char *names;    // such as "/bye|/exit"
    const char *argument; // for the help: "" for none, and in brackets if it may be left out
    const char *help;
    bool (*run)(Session *session, const char *argument); // NULL to leave
} SlashCommand;

static const SlashCommand COMMANDS[] = {
    {"/help|/?", "", "show this", show_help},
    {"/retry", "", "replace the last reply with another", retry},
    {"/clear", "", "start afresh, with the same system message", clear},
    {"/system", "[TEXT|off]", "show, set or remove the system message", set_system},
    {"/set", "[NAME VALUE]", "show or change the sampling: /set temperature 0.2", set_sampling},
    {"/json", "[SCHEMA|off]", "hold replies to JSON: any object, or a schema's file or text", set_json},
    {"/file", "PATH", "add a text file to the next message", attach},
    {"/save", "PATH", "write the chat as JSON", save},
    {"/load", "PATH", "go on with a saved chat, in place of this one", load},
    {"/stats", "", "show the last reply's size and speed", show_stats},
    {"/bye|/exit|/quit", "", "leave, as Ctrl-D does", NULL},
};

static Slice first_name(const SlashCommand *command) { return (Slice){command->names, strcspn(command->names, "|")}; }

static bool show_help(Session *session, const char *argument) {
    (void)session;
    (void)argument;
    for (int i = 0; i < COUNT_OF(COMMANDS); i++) {
        Slice name = first_name(&COMMANDS[i]);
        note("  %-7.*s %-12s %s", (int)name.size, name.data, COMMANDS[i].argument, COMMANDS[i].help);
    }
    note("A paste is one message, and so is whatever you type between " BLOCK_QUOTES " and " BLOCK_QUOTES
         ". Ctrl-C stops a reply.");
    return true;
}

static const SlashCommand *find_slash_command(Slice typed) {
    for (int i = 0; i < COUNT_OF(COMMANDS); i++) {
        Slice name = {.data = COMMANDS[i].names};
        while (next_word(&name))
            if (name.size == typed.size && strncasecmp(name.data, typed.data, name.size) == 0) return &COMMANDS[i];
    }
    return NULL;
}

bool is_known_command(Slice text) { return find_slash_command(text) != NULL; }

bool looks_like_command(Slice text) {
    size_t size = 1;
    if (text.size == 0 || text.data[0] != '/') return false;
    while (size < text.size && (isalnum((unsigned char)text.data[size]) || strchr("?_-", text.data[size]))) size++;
    bool is_whole_word = size == text.size || (size > 1 && isspace((unsigned char)text.data[size]));
    // Several lines are pasted text, unless they follow a command.
    bool is_pasted = memchr(text.data, '\n', text.size) && !is_known_command((Slice){text.data, size});
    return is_whole_word && !is_pasted;
}

static void note_unknown_command(Slice typed) {
    Suggestion suggestion = {.word = typed};
    for (int i = 0; i < COUNT_OF(COMMANDS); i++) suggest(&suggestion, first_name(&COMMANDS[i]));
    Slice nearest = suggestion.nearest.data ? suggestion.nearest : slice_of("/help");
    note("There is no command %.*s: try %.*s. To send that as a message, put " BLOCK_QUOTES " around it.",
         (int)typed.size, typed.data, (int)nearest.size, nearest.data);
}

CommandOutcome run_slash_command(Session *session, const char *text) {
    Slice typed = {text, strcspn(text, SPACES)};
    const char *argument = text + typed.size + strspn(text + typed.size, SPACES);
    const SlashCommand *command = find_slash_command(typed);
    if (!command) {
        note_unknown_command(typed);
        return COMMAND_DONE;
    }
    bool takes_argument = *command->argument;
    bool needs_argument = takes_argument && command->argument[0] != '[';
    if (*argument ? !takes_argument : needs_argument) {
        note("%.*s takes %s.", (int)typed.size, typed.data, takes_argument ? "a file's path" : "nothing after it");
        return COMMAND_DONE;
    }
    if (!command->run) return COMMAND_LEAVES;
    if (command->run(session, argument)) return COMMAND_DONE;
    if (command->run == retry) return COMMAND_FAILED; // it has told the person of all that a person can mend
    note("%.*s: %s", (int)typed.size, typed.data, error_message());
    return COMMAND_DONE;
}
