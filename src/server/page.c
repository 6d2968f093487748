// Serves the chat page from the files that the program carries, and parses Markdown for it.
#include "server/page.h"

#include "base/embed.h"
#include "server/markdown.h"

EMBED(page_index, "src/server/page/index.html");
EMBED(page_style, "src/server/page/style.css");
EMBED(page_api, "src/server/page/api.js");
EMBED(page_app, "src/server/page/app.js");
EMBED(page_attachments, "src/server/page/attachments.js");
EMBED(page_conversation, "src/server/page/conversation.js");
EMBED(page_dom, "src/server/page/dom.js");
EMBED(page_markdown, "src/server/page/markdown.js");
EMBED(page_reply, "src/server/page/reply.js");
EMBED(page_settings, "src/server/page/settings.js");
EMBED(page_sidebar, "src/server/page/sidebar.js");
EMBED(page_storage, "src/server/page/storage.js");

// The page may run its own scripts and call this server. It may load nothing else, may not turn a string into markup
// (that is what trusted types forbid), and no other page may frame it.
#define PAGE_POLICY                                                                                                    \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; base-uri 'none'; "    \
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
#define SCRIPT_TYPE "text/javascript; charset=utf-8"

typedef struct {
    const char *path;
    const char *type;
    Slice bytes;
} PageFile;

static bool send_file(HttpCall *call, const PageFile *file) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer(file->bytes.size, (void *)file->bytes.data, MHD_RESPMEM_PERSISTENT);
    if (response) MHD_add_response_header(response, "Content-Security-Policy", PAGE_POLICY);
    return http_send(call, MHD_HTTP_OK, file->type, response);
}

bool page_send_file(HttpCall *call) {
    const PageFile files[] = {
        {"/", "text/html; charset=utf-8", EMBEDDED(page_index)},
        {PAGE_FILES_PATH "style.css", "text/css; charset=utf-8", EMBEDDED(page_style)},
        {PAGE_FILES_PATH "api.js", SCRIPT_TYPE, EMBEDDED(page_api)},
        {PAGE_FILES_PATH "app.js", SCRIPT_TYPE, EMBEDDED(page_app)},
        {PAGE_FILES_PATH "attachments.js", SCRIPT_TYPE, EMBEDDED(page_attachments)},
        {PAGE_FILES_PATH "conversation.js", SCRIPT_TYPE, EMBEDDED(page_conversation)},
        {PAGE_FILES_PATH "dom.js", SCRIPT_TYPE, EMBEDDED(page_dom)},
        {PAGE_FILES_PATH "markdown.js", SCRIPT_TYPE, EMBEDDED(page_markdown)},
        {PAGE_FILES_PATH "reply.js", SCRIPT_TYPE, EMBEDDED(page_reply)},
        {PAGE_FILES_PATH "settings.js", SCRIPT_TYPE, EMBEDDED(page_settings)},
        {PAGE_FILES_PATH "sidebar.js", SCRIPT_TYPE, EMBEDDED(page_sidebar)},
        {PAGE_FILES_PATH "storage.js", SCRIPT_TYPE, EMBEDDED(page_storage)},
    };
    for (int i = 0; i < COUNT_OF(files); i++)
        if (strcmp(call->path, files[i].path) == 0) return send_file(call, &files[i]);
    return http_refuse(call, MHD_HTTP_NOT_FOUND, "there is no such path", "not_found");
}

bool page_send_markdown(HttpCall *call) {
    json_t *tree = markdown_tree(text_slice(&call->body), call->server->options->served.tokenizer);
    if (!tree) return http_refuse(call, MHD_HTTP_BAD_REQUEST, error_message(), NULL);
    return http_send_json(call, MHD_HTTP_OK, tree);
}
