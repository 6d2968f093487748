// Adds bracketed paste to libedit. When it is asked to, a terminal sends ESC [200~ before pasted text and ESC [201~
// after it. The first is bound like a key, to a function that takes in everything up to the second.
#include "cli/terminal/line_editor.h"

#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>
#include <wchar.h>

#include "os/file.h"

#define BRACKETS_ON "\033[?2004h"
#define BRACKETS_OFF "\033[?2004l"
#define PASTE_START "\033[200~"
#define PASTE_END L"\033[201~"
enum { HISTORY_LINES = 1000 };

static const int ENDING_SIGNALS[] = {SIGINT, SIGTERM, SIGQUIT};

struct LineEditor {
    EditLine *edit_line;
    History *history;
    const char *prompt;
    bool has_brackets;
};

static const char *current_prompt(EditLine *edit_line) {
    LineEditor *editor;
    el_get(edit_line, EL_CLIENTDATA, &editor);
    return editor->prompt;
}

static bool is_line_end(wchar_t character) { return character == L'\r' || character == L'\n'; }

static unsigned char insert_paste(EditLine *edit_line, wint_t key) {
    (void)key;
    ARRAY(wchar_t) pasted = {0};
    size_t end_size = wcslen(PASTE_END);
    wchar_t character;
    wchar_t open_line_end = 0; // the first half of what may be CR LF. The terminal's driver swaps the two
    while (el_wgetc(edit_line, &character) == 1) {
        bool is_second_half = open_line_end && is_line_end(character) && character != open_line_end;
        open_line_end = is_line_end(character) && !is_second_half ? character : 0;
        if (is_second_half || character == 0) continue;
        PUSH(&pasted, is_line_end(character) ? L'\n' : character);
        if (pasted.count >= end_size && wmemcmp(pasted.items + pasted.count - end_size, PASTE_END, end_size) == 0) {
            pasted.count -= end_size;
            break;
        }
    }
    PUSH(&pasted, 0);
    el_winsertstr(edit_line, pasted.items);
    free(pasted.items);
    return CC_REFRESH;
}

// Ctrl-C. It ends the program only on an empty line, so that taking back a paste does not cost the whole chat.
static unsigned char discard_line(EditLine *edit_line, wint_t key) {
    (void)key;
    const LineInfoW *line = el_wline(edit_line);
    int size = (int)(line->lastchar - line->buffer);
    if (size == 0) raise(SIGINT);
    el_cursor(edit_line, size);
    el_deletestr(edit_line, size);
    return CC_REFRESH;
}

// Or the next program to read the terminal would get the brackets.
static void end_without_brackets(int number) {
    ssize_t written = write(STDOUT_FILENO, BRACKETS_OFF, sizeof BRACKETS_OFF - 1);
    (void)written;
    signal(number, SIG_DFL);
    raise(number);
}

LineEditor *line_editor_open(void) {
    setlocale(LC_CTYPE, "C.UTF-8"); // a model's text is UTF-8, and in another locale libedit would drop characters
    LineEditor *editor = NEW(LineEditor, 1);
    const char *terminal = environment("TERM");
    editor->has_brackets = !terminal || strcmp(terminal, "dumb") != 0;
    HistEvent event;
    editor->history = history_init();
    history(editor->history, &event, H_SETSIZE, HISTORY_LINES);

    EditLine *edit_line = el_init("nanochat", stdin, stdout, stderr);
    editor->edit_line = edit_line;
    el_set(edit_line, EL_CLIENTDATA, editor);
    el_set(edit_line, EL_PROMPT, current_prompt);
    el_set(edit_line, EL_EDITOR, "emacs");
    el_set(edit_line, EL_SIGNAL, 1);
    el_set(edit_line, EL_SAFEREAD, 1); // so that resizing the window does not end the line
    el_set(edit_line, EL_HIST, history, editor->history);
    el_set(edit_line, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_set(edit_line, EL_BIND, "\\e[3~", "ed-delete-next-char", NULL);
    el_set(edit_line, EL_BIND, "\\e[1~", "ed-move-to-beg", NULL);
    el_set(edit_line, EL_BIND, "\\e[4~", "ed-move-to-end", NULL);
    el_set(edit_line, EL_BIND, "\\e[1;5C", "em-next-word", NULL);
    el_set(edit_line, EL_BIND, "\\e[1;5D", "ed-prev-word", NULL);
    el_source(edit_line, NULL); // ~/.editrc
    el_wset(edit_line, EL_ADDFN, L"insert-paste", L"Insert pasted text", insert_paste);
    el_set(edit_line, EL_BIND, PASTE_START, "insert-paste", NULL);
    el_wset(edit_line, EL_ADDFN, L"discard-line", L"Empty the line", discard_line);
    el_set(edit_line, EL_SETTY, "-d", "-intr", NULL); // while a line is edited, Ctrl-C is a key and no signal
    el_set(edit_line, EL_BIND, "^C", "discard-line", NULL);
    return editor;
}

void line_editor_close(LineEditor *editor) {
    if (!editor) return;
    if (editor->has_brackets) fputs(BRACKETS_OFF, stdout);
    el_end(editor->edit_line);
    history_end(editor->history);
    free(editor);
}

void line_editor_read(LineEditor *editor, const char *prompt, Text *line) {
    // The brackets stay on between lines, so that what is pasted during a reply is one message too.
    if (editor->has_brackets) {
        fputs(BRACKETS_ON, stdout);
        for (int i = 0; i < COUNT_OF(ENDING_SIGNALS); i++) signal(ENDING_SIGNALS[i], end_without_brackets);
    }
    editor->prompt = prompt;
    int size;
    const char *entered = el_gets(editor->edit_line, &size);
    if (!entered) {
        putchar('\n');
        return;
    }
    text_add(line, entered);
    AUTO_FREE char *recalled = duplicate(entered, strlen(entered) - ends_with(entered, "\n"));
    HistEvent event;
    if (*recalled) history(editor->history, &event, H_ENTER, recalled);
}
