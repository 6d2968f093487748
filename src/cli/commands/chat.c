// `nanochat chat`: a conversation in the terminal. This file reads the messages, and cli/terminal/session.h answers.
//
// A person at a terminal also has commands, and messages of several lines. From a pipe every line is a message,
// whatever it begins with, so that a file's text cannot act as a command.
#include <strings.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/engine_flags.h"
#include "cli/output.h"
#include "cli/prompt.h"
#include "cli/terminal/line_editor.h"
#include "cli/terminal/slash_commands.h"
#include "cli/terminal/typed_text.h"
#include "engine/text_engine.h"
#include "os/progress.h"

typedef struct {
    bool is_typed;      // by a person
    LineEditor *editor; // if that person also sees the output; otherwise NULL
} Input;

static void input_close(Input *input) { line_editor_close(input->editor); }

// Appends a line with its end, or nothing at the end of the input. A line from a pipe may hold NULs.
static bool read_line(const Input *input, const char *prompt, Text *text) {
    AUTO(text_free) Text line = {0};
    if (input->editor)
        line_editor_read(input->editor, prompt, &line);
    else if (!read_stream_line(stdin, "standard input", &line))
        return false;
    text_append(text, line.items, line.count);
    return true;
}

// A block begins a message, or follows /system.
static bool is_in_block(const Text *entry) {
    const char *text = text_slice(entry).data;
    return opens_block(starts_with(text, "/system ") ? text + strlen("/system ") : text);
}

// One line, or all the lines of a block. It is empty at the end of the input.
static bool read_entry(const Input *input, Text *entry) {
    if (!read_line(input, "You: ", entry)) return false;
    while (input->is_typed && is_in_block(entry)) {
        size_t size_before = entry->count;
        if (!read_line(input, "...  ", entry)) return false;
        if (entry->count == size_before) text_add(entry, BLOCK_QUOTES); // Ctrl-D closes it too
    }
    return true;
}

static bool is_word(Slice text, const char *word) {
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

static CommandOutcome take_entry(Session *session, const Input *input, Slice entry) {
    Slice text = without_outer_space(entry);
    if (is_word(text, "quit") || is_word(text, "exit")) return COMMAND_LEAVES;
    if (is_word(text, "clear")) {
        session_clear(session);
        return COMMAND_DONE;
    }
    if (input->is_typed && looks_like_command(text)) {
        AUTO_FREE char *command = duplicate(text.data, text.size);
        return run_slash_command(session, command);
    }
    if (is_known_command(text))
        note("(From a pipe, %.*s is a message. Commands need a terminal.)", (int)text.size, text.data);
    if (input->is_typed) text = typed_message(entry);
    return text.size == 0 || session_say(session, text) ? COMMAND_DONE : COMMAND_FAILED;
}

static bool converse(Session *session) {
    AUTO(input_close) Input input = {.is_typed = isatty(STDIN_FILENO)};
    if (session->is_interactive) {
        input.editor = line_editor_open();
        note("Type a message, or /help. Ctrl-C stops a reply, and Ctrl-D leaves.\n");
    }
    for (;;) {
        AUTO(text_free) Text entry = {0};
        if (!read_entry(&input, &entry)) return false;
        CommandOutcome outcome = entry.count > 0 ? take_entry(session, &input, text_slice(&entry)) : COMMAND_LEAVES;
        if (outcome == COMMAND_FAILED) return false;
        if (outcome == COMMAND_LEAVES) break;
    }
    // If a script gave no message for its files to go with, they are the message.
    bool has_unsent_files = !input.is_typed && session->attached.count > 0;
    return !has_unsent_files || session_say(session, slice_of(""));
}

static bool names_standard_input(const Strings *paths) {
    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(paths->items[i], "-") == 0 || strcmp(paths->items[i], "/dev/stdin") == 0) return true;
    return false;
}

static bool run(Flags *flags) {
    AUTO(loaded_close) Loaded loaded = {.source = "sft", .chips = CHIPS_ONE};
    AUTO(session_close) Session session = {.transcript = json_array()};
    AUTO(strings_free) Strings files = {0};
    EngineFlags engine_flags = {.options = {.rows = 1, .is_brief = true}};
    const char *prompt = NULL;
    const char *system = NULL;
    int64_t seed = DEFAULT_SEED;
    flag_text(flags, "prompt|p", &prompt, "answer this one message, and leave");
    flag_list(flags, "file", &files, "add this file's text to the first message; - is standard input");
    flag_text(flags, "system", &system, "a system message");
    declare_json_replies(flags, &session.json);
    declare_sampling(flags, &session.settings.sampling, &session.settings.max_tokens);
    declare_seed(flags, &seed);
    declare_exit(flags, &engine_flags);
    declare_inference(flags, &loaded);
    if (!flags_parse(flags)) return false;
    bool reads_input_as_file = names_standard_input(&files);
    bool has_prompt = prompt && *prompt; // an empty one is upstream's way to ask for a conversation
    bool has_one_message = has_prompt || reads_input_as_file;

    if (!loaded_open(&loaded, true)) return false;
    if (!decide_json_replies(&session.json, loaded.tokenizer)) return false;
    if (!decide_sampling(flags, loaded.generation_config, &session.settings.sampling)) return false;
    EngineOptions engine_options;
    if (!decide_engine(engine_flags, &loaded.model->config, &engine_options)) return false;
    session.engine = text_engine_new(loaded.model, loaded.tokenizer, engine_options);
    session.format = chat_format_of(loaded.tokenizer);
    session.context = loaded.model->config.context;
    session.settings.random = random_stream(seed, 0);
    session.gathered = flags->json ? json_array() : NULL;
    session.is_interactive = !has_one_message && !flags->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    if (system) conversation_set_system(&session.conversation, slice_of(system));
    for (size_t i = 0; i < files.count; i++)
        if (!session_attach(&session, files.items[i])) return false;

    bool ok = has_one_message ? session_say(&session, slice_of(has_prompt ? prompt : "")) : converse(&session);
    if (!ok) return false;
    if (flags->json) print_json(json_pack("{s:O}", "replies", session.gathered));
    if (has_one_message && !reads_input_as_file && has_unread_input())
        note("Standard input was not read. To add it to the message, pass --file -");
    return true;
}

const Command chat_command = {
    .name = "chat",
    .summary = "talk to a model; from a pipe, each line is a message",
    .example = "nanochat chat --prompt 'What is 417 + 86?'",
    .run = run,
};
