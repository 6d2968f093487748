// Builds the tree from md4c's callbacks.
//
// Markdown would take the stars of 2*3*4, or of two calculator calls, for emphasis and drop them. So md4c reads a copy
// of the text in which those are masked by letters, and the tree gets the original's bytes from the same offsets.
#include "server/markdown.h"

#include <ctype.h>
#include <md4c.h>

#include "chat/reply.h"

// A short text can ask for a large tree, by a table of many empty cells or by a long link that is used many times.
enum { MAX_DEPTH = 64, MAX_NODES = 1 << 16, MAX_LINK_BYTES = 1 << 20 };
enum { MAX_TEXT_BYTES = 128 << 10 }; // on some texts, md4c's time grows with the square of the size
enum { GO_ON, GIVE_UP = -1 };        // what a callback tells md4c
enum { MASK = 'x' };

typedef struct {
    size_t begin, end; // in the text, with the marks: <<1+2=3>>
    Slice expression, output;
} Call;

typedef struct {
    Slice text;
    Text masked;
    ARRAY(Call) calls;
    size_t next_call; // the first that does not end before the text read so far

    json_t *open[MAX_DEPTH]; // the list of blocks, and the nodes that lead from it to the current one
    int depth;
    int block_depth; // of the innermost block. The nodes after it are spans
    Text unwritten;  // text for the current node. md4c gives it in pieces
    size_t nodes, link_bytes;
} Tree;

static void tree_free(Tree *tree) {
    text_free(&tree->masked);
    free(tree->calls.items);
    json_decref(tree->open[0]);
    text_free(&tree->unwritten);
}

// ---- Masking ----

static void mask_calls(Tree *tree, const Tokenizer *tokenizer) {
    AUTO(conversation_free) Conversation conversation = {0};
    conversation_add_shown_reply(&conversation, tokenizer, tree->text);
    const Message *reply = &conversation.messages.items[0];
    size_t at = 0;
    for (size_t i = 0; i < reply->parts.count; i++) {
        const MessagePart *part = &reply->parts.items[i];
        if (part->kind == PART_TEXT) at += part->text.count;
        if (part->kind != PART_CALCULATOR_CALL) continue;
        Call call = {.begin = at};
        call.expression = (Slice){tree->text.data + at + strlen("<<"), part->text.count};
        call.output = (Slice){call.expression.data + call.expression.size + strlen("="), part[1].text.count};
        call.end = at + call.expression.size + call.output.size + strlen("<<=>>");
        memset(tree->masked.items + call.begin, MASK, call.end - call.begin);
        PUSH(&tree->calls, call);
        at = call.end;
    }
}

// Stars between two letters or digits, as in 2*3 and x**2.
static void mask_products(Tree *tree) {
    const unsigned char *text = (const unsigned char *)tree->text.data;
    for (size_t begin = 1; begin < tree->text.size; begin++) {
        if (text[begin] != '*' || !isalnum(text[begin - 1])) continue;
        size_t end = begin;
        while (end < tree->text.size && text[end] == '*') end++;
        if (end < tree->text.size && isalnum(text[end])) memset(tree->masked.items + begin, MASK, end - begin);
    }
}

// md4c also gives text of its own, such as line ends.
static bool find_offset(const Tree *tree, const char *piece, size_t *offset) {
    *offset = (uintptr_t)piece - (uintptr_t)tree->masked.items;
    return *offset < tree->masked.count;
}

static json_t *attribute_text(Tree *tree, const MD_ATTRIBUTE *attribute) {
    if (attribute->size == 0) return json_string("");
    tree->link_bytes += attribute->size;
    size_t offset;
    bool is_in_text = find_offset(tree, attribute->text, &offset);
    return json_stringn(is_in_text ? tree->text.data + offset : attribute->text, attribute->size);
}

// ---- Building ----

static void write_text(Tree *tree) {
    if (tree->unwritten.count == 0) return;
    json_array_append_new(tree->open[tree->depth], json_stringn(tree->unwritten.items, tree->unwritten.count));
    tree->unwritten.count = 0;
}

// Takes over `attributes`, which may be NULL.
static int open_node(Tree *tree, const char *kind, json_t *attributes) {
    write_text(tree);
    json_t *node = json_pack("[s, o]", kind, attributes ? attributes : json_object());
    json_array_append_new(tree->open[tree->depth], node);
    tree->nodes++;
    if (tree->depth + 1 == MAX_DEPTH || tree->nodes > MAX_NODES || tree->link_bytes > MAX_LINK_BYTES) return GIVE_UP;
    tree->depth++;
    tree->open[tree->depth] = node;
    return GO_ON;
}

static int close_node(Tree *tree) {
    write_text(tree);
    tree->depth--;
    return GO_ON;
}

// Where a bare link runs into emphasis, as in www.a.test*b*, md4c 0.4 ends spans that it never began, or the reverse.
static void close_spans(Tree *tree) {
    while (tree->depth > tree->block_depth) close_node(tree);
}

static json_t *cell_attributes(const MD_BLOCK_TD_DETAIL *cell) {
    if (cell->align == MD_ALIGN_DEFAULT || cell->align == MD_ALIGN_LEFT) return NULL;
    return json_pack("{s:s}", "align", cell->align == MD_ALIGN_CENTER ? "center" : "right");
}

static json_t *item_attributes(const MD_BLOCK_LI_DETAIL *item) {
    return item->is_task ? json_pack("{s:b}", "checked", item->task_mark != ' ') : NULL;
}

static int open_block(Tree *tree, MD_BLOCKTYPE type, const void *detail) {
    static const char *const HEADINGS[] = {"h1", "h2", "h3", "h4", "h5", "h6"};
    const MD_BLOCK_OL_DETAIL *list = detail;
    const MD_BLOCK_H_DETAIL *heading = detail;
    const MD_BLOCK_CODE_DETAIL *code = detail;
    switch (type) {
    case MD_BLOCK_DOC: return GO_ON;
    case MD_BLOCK_QUOTE: return open_node(tree, "blockquote", NULL);
    case MD_BLOCK_UL: return open_node(tree, "ul", NULL);
    case MD_BLOCK_OL: return open_node(tree, "ol", json_pack("{s:I}", "start", (json_int_t)list->start));
    case MD_BLOCK_LI: return open_node(tree, "li", item_attributes(detail));
    case MD_BLOCK_HR: return open_node(tree, "hr", NULL);
    case MD_BLOCK_H: return open_node(tree, HEADINGS[heading->level - 1], NULL);
    case MD_BLOCK_CODE:
        return open_node(tree, "pre", json_pack("{s:o*}", "language", attribute_text(tree, &code->lang)));
    case MD_BLOCK_TABLE: return open_node(tree, "table", NULL);
    case MD_BLOCK_THEAD: return open_node(tree, "thead", NULL);
    case MD_BLOCK_TBODY: return open_node(tree, "tbody", NULL);
    case MD_BLOCK_TR: return open_node(tree, "tr", NULL);
    case MD_BLOCK_TH: return open_node(tree, "th", cell_attributes(detail));
    case MD_BLOCK_TD: return open_node(tree, "td", cell_attributes(detail));
    default: return open_node(tree, "p", NULL);
    }
}

static int enter_block(MD_BLOCKTYPE type, void *detail, void *context) {
    Tree *tree = context;
    close_spans(tree);
    int result = open_block(tree, type, detail);
    tree->block_depth = tree->depth;
    return result;
}

static int leave_block(MD_BLOCKTYPE type, void *detail, void *context) {
    (void)detail;
    Tree *tree = context;
    close_spans(tree);
    if (type == MD_BLOCK_DOC) return GO_ON;
    if (tree->depth == 0) return GIVE_UP;
    tree->block_depth--;
    return close_node(tree);
}

static int enter_span(MD_SPANTYPE type, void *detail, void *context) {
    Tree *tree = context;
    const MD_SPAN_A_DETAIL *link = detail;
    const MD_SPAN_IMG_DETAIL *image = detail;
    switch (type) {
    case MD_SPAN_STRONG: return open_node(tree, "strong", NULL);
    case MD_SPAN_A: return open_node(tree, "a", json_pack("{s:o*}", "href", attribute_text(tree, &link->href)));
    case MD_SPAN_IMG: return open_node(tree, "a", json_pack("{s:o*}", "href", attribute_text(tree, &image->src)));
    case MD_SPAN_CODE: return open_node(tree, "code", NULL);
    case MD_SPAN_DEL: return open_node(tree, "del", NULL);
    default: return open_node(tree, "em", NULL);
    }
}

static int leave_span(MD_SPANTYPE type, void *detail, void *context) {
    (void)type;
    (void)detail;
    Tree *tree = context;
    return tree->depth > tree->block_depth ? close_node(tree) : GO_ON;
}

static int add_call(Tree *tree, const Call *call) {
    if (open_node(tree, "call", NULL) == GIVE_UP) return GIVE_UP;
    text_append(&tree->unwritten, call->expression.data, call->expression.size);
    text_add(&tree->unwritten, " = ");
    text_append(&tree->unwritten, call->output.data, call->output.size);
    return close_node(tree);
}

static int add_text(MD_TEXTTYPE type, const char *piece, MD_SIZE size, void *context) {
    Tree *tree = context;
    size_t at;
    if (!find_offset(tree, piece, &at)) {
        text_append(&tree->unwritten, piece, size);
        return GO_ON;
    }
    size_t end = at + size;
    for (; tree->next_call < tree->calls.count; tree->next_call++) {
        const Call *call = &tree->calls.items[tree->next_call];
        if (call->end > end) break;
        if (call->begin < at || type == MD_TEXT_CODE) continue; // code stays as it was written
        text_append(&tree->unwritten, tree->text.data + at, call->begin - at);
        if (add_call(tree, call) == GIVE_UP) return GIVE_UP;
        at = call->end;
    }
    text_append(&tree->unwritten, tree->text.data + at, end - at);
    return GO_ON;
}

json_t *markdown_tree(Slice text, const Tokenizer *tokenizer) {
    if (utf8_valid_prefix(text) != text.size) return fail_null("the text is not UTF-8");
    if (text.size > MAX_TEXT_BYTES) return fail_null("the text is too long to show as Markdown");
    AUTO(tree_free) Tree tree = {.text = text, .open = {json_array()}};
    text_append(&tree.masked, text.data, text.size);
    mask_calls(&tree, tokenizer);
    mask_products(&tree);

    const MD_PARSER parser = {
        .flags = MD_DIALECT_GITHUB | MD_FLAG_NOHTML,
        .enter_block = enter_block,
        .leave_block = leave_block,
        .enter_span = enter_span,
        .leave_span = leave_span,
        .text = add_text,
    };
    if (md_parse(tree.masked.items, (MD_SIZE)text.size, &parser, &tree) != 0)
        return fail_null("the text is too deeply nested, or has too many parts, to show as Markdown");
    return json_incref(tree.open[0]);
}
