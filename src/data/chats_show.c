// Prints a tokenized conversation, so that a user can see the template, the columns and the loss mask at work.
#include "data/chats.h"
#include "formats/excerpt.h"
#include "os/progress.h"

// Of a long stretch only the two ends are shown, and of a long conversation only its first and last stretches.
enum { END_CHARACTERS = 240, END_STRETCHES = 4 };

// Tokens in a row that have the same loss mask.
typedef struct {
    size_t begin, end;
    bool is_trained;
} Stretch;

static void add_shortened(Text *out, Slice text) {
    size_t characters;
    utf8_take(text, SIZE_MAX, &characters);
    if (characters <= 3 * (size_t)END_CHARACTERS) {
        add_printable(out, text);
        return;
    }
    size_t tail = utf8_take(text, characters - END_CHARACTERS, NULL);
    add_printable(out, (Slice){text.data, utf8_take(text, END_CHARACTERS, NULL)});
    text_printf(out, " [... %zu characters ...] ", characters - 2 * (size_t)END_CHARACTERS);
    add_printable(out, (Slice){text.data + tail, text.size - tail});
}

static void add_stretch(Text *out, const Tokenizer *tokenizer, const Ints *ids, Stretch stretch) {
    AUTO(text_free) Text text = {0};
    tokenizer_decode(tokenizer, ids->items + stretch.begin, stretch.end - stretch.begin, &text);
    if (stretch.is_trained) text_add(out, "⟦");
    add_shortened(out, text_slice(&text));
    if (stretch.is_trained) text_add(out, "⟧");
}

static void print_indented(const char *text) {
    while (*text) {
        size_t size = strcspn(text, "\n");
        note("    %.*s", (int)size, text);
        text += text[size] ? size + 1 : size;
    }
}

void chats_show(const Chats *chats, size_t index, const Tokenizer *tokenizer, const char *title) {
    Chat chat = chats->chats.items[index];
    AUTO(ints_free) Ints ids = {0};
    ARRAY(Stretch) stretches = {0};
    int trained = 0;
    for (size_t i = 0; i < (size_t)chat.size; i++) {
        int32_t token = chats->tokens.items[chat.begin + i];
        bool is_trained = masked_token_loss_mask(token);
        PUSH(&ids, masked_token_id(token));
        trained += masked_token_loss_mask(token);
        if (!stretches.count || stretches.items[stretches.count - 1].is_trained != is_trained)
            PUSH(&stretches, (Stretch){.begin = i, .is_trained = is_trained});
        stretches.items[stretches.count - 1].end = i + 1;
    }

    AUTO(text_free) Text text = {0};
    for (size_t i = 0; i < stretches.count; i++) {
        bool is_near_an_end = i < END_STRETCHES || i + END_STRETCHES >= stretches.count;
        if (is_near_an_end)
            add_stretch(&text, tokenizer, &ids, stretches.items[i]);
        else if (i == END_STRETCHES)
            text_add(&text, "\n[... more turns ...]\n");
    }
    free(stretches.items);
    note("%s, as the model sees it. It is trained on the part in ⟦ ⟧, which is %d of %d tokens:", title, trained,
         (int)chat.size);
    print_indented(text_slice(&text).data);
}
