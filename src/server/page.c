// Serves the chat page from the files that the program carries, and parses Markdown for it.
#include "server/page.h"

#include "base/embed.h"
#include "server/markdown.h"

EMBED(page_index, "src/server/page/index.html");

#define PAGE_POLICY                                                                                                    \
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; connect-src 'self'; "   \
    "frame-ancestors 'none'"

bool page_send_file(HttpCall *call) {
    if (strcmp(call->path, "/") != 0)
        return http_refuse(call, MHD_HTTP_NOT_FOUND, "there is no such path", "not_found");
    Slice bytes = EMBEDDED(page_index);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(bytes.size, (void *)bytes.data, MHD_RESPMEM_PERSISTENT);
    if (response) MHD_add_response_header(response, "Content-Security-Policy", PAGE_POLICY);
    return http_send(call, MHD_HTTP_OK, "text/html; charset=utf-8", response);
}

bool page_send_markdown(HttpCall *call) {
    json_t *tree = markdown_tree(text_slice(&call->body), call->server->options->served.tokenizer);
    if (!tree) return http_refuse(call, MHD_HTTP_BAD_REQUEST, error_message(), NULL);
    return http_send_json(call, MHD_HTTP_OK, tree);
}
