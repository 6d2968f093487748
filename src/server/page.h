// The routes of the chat page, whose own files are in server/page/.
#pragma once

#include "server/http.h"

#define PAGE_FILES_PATH "/page/" // and then a file's name

bool page_send_file(HttpCall *call);     // GET of "/", or of a file under PAGE_FILES_PATH
bool page_send_markdown(HttpCall *call); // POST of a reply's text, which is answered with its tree (markdown.h)
