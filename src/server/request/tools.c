// Decides which of a request's tools the model is shown, and which it may call.
//
// A model whose template has no place for tools was never taught when to call one. Clients such as Open WebUI offer
// pages of them with every message, which would only derail it. So it sees tools only when it must call one.
#include <stdatomic.h>

#include "os/progress.h"
#include "server/request/members.h"
#include "server/request/parts.h"

enum { MAX_CALLABLE_TOOLS = 512, MAX_NAME_BYTES = 256 };

void tool_use_free(ToolUse *use) {
    json_decref(use->shown);
    json_decref(use->callable);
}

static const json_t *name_of(const json_t *tool) { return json_object_get(function_of(tool), "name"); }

static bool check_tool(const json_t *tool) {
    const json_t *type = json_member(tool, "type");
    if (type && !json_is_text(type, "function"))
        return fail("its type is \"%.40s\", and only \"function\" is supported", json_text(tool, "type"));
    Slice name = json_slice(name_of(tool));
    if (!name.size || name.size > MAX_NAME_BYTES || strcspn(name.data, "\"\\\n") != name.size)
        return fail("it needs a name of up to %d bytes, on one line and with no quotes", MAX_NAME_BYTES);
    return true;
}

static bool add_named_tool(const json_t *tools, const json_t *wanted, json_t *chosen) {
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        if (json_equal(name_of(tool), name_of(wanted))) return json_array_append(chosen, tool) == 0;
    }
    return fail("tool_choice names \"%.80s\", which is not in tools", json_text(function_of(wanted), "name"));
}

// {"type": "allowed_tools", "allowed_tools": {"mode": "auto" or "required", "tools": [...]}}, or all that in one
// object.
static bool read_allowed_tools(const json_t *choice, const json_t *tools, ToolUse *use) {
    const json_t *inner = json_object_get(choice, "allowed_tools");
    if (inner) choice = inner;
    const json_t *mode = json_member(choice, "mode");
    use->must_call = json_is_text(mode, "required");
    if (mode && !use->must_call && !json_is_text(mode, "auto"))
        return fail("the mode of tool_choice must be \"auto\" or \"required\"");
    const json_t *allowed = json_object_get(choice, "tools");
    if (!json_is_array(allowed) || json_array_size(allowed) > MAX_CALLABLE_TOOLS)
        return fail("tool_choice needs a list of at most %d allowed tools", MAX_CALLABLE_TOOLS);
    for (size_t i = 0; i < json_array_size(allowed); i++)
        if (!add_named_tool(tools, json_array_get(allowed, i), use->callable)) return false;
    return true;
}

static bool read_choice(const json_t *choice, json_t *tools, ToolUse *use) {
    use->callable = json_array();
    if (json_is_text(choice, "none")) return true;
    use->must_call = json_is_text(choice, "required") || json_is_text(choice, "any");
    if (!choice || json_is_text(choice, "auto") || use->must_call) {
        json_array_extend(use->callable, tools);
        return true;
    }
    if (json_is_text(json_object_get(choice, "type"), "allowed_tools")) return read_allowed_tools(choice, tools, use);
    if (!json_is_string(name_of(choice)))
        return fail("tool_choice must be \"none\", \"auto\", \"required\" or an object that names a function");
    use->must_call = true;
    use->allows_several = false; // as in OpenAI's API
    return add_named_tool(tools, choice, use->callable);
}

static void note_tools_left_out(void) {
    static atomic_bool has_noted;
    if (atomic_exchange(&has_noted, true)) return;
    note("The model's chat format has no place for tools, so it calls one only if tool_choice requires that");
}

bool request_read_tools(Request *request, ToolUse *use) {
    json_t *tools = request_member(request, "tools");
    if (tools && !json_is_array(tools)) return fail("tools must be a list");
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (!check_tool(json_array_get(tools, i))) return fail_in("tools[%zu]", i);

    use->allows_several = true;
    if (!request_bool(request, "parallel_tool_calls", &use->allows_several)) return false;
    if (!read_choice(request_member(request, "tool_choice"), tools, use)) return false;
    size_t callable_count = json_array_size(use->callable);
    if (use->must_call && !callable_count) return fail("tool_choice requires a call, but there are no tools");

    bool knows_tools = request->served->tool_syntax.tools_variable != NULL;
    if (!callable_count || !(knows_tools || use->must_call)) {
        if (callable_count) note_tools_left_out();
        use->forbids_calls = knows_tools && json_array_size(tools) > 0;
        json_decref(use->callable);
        use->callable = NULL;
        return true;
    }
    request->wrong_member = "tools";
    if (callable_count > MAX_CALLABLE_TOOLS) return fail("there may be at most %d tools", MAX_CALLABLE_TOOLS);
    // Showing them all keeps the prompt's start the same from turn to turn, and so in the cache.
    use->shown = json_incref(knows_tools ? tools : use->callable);
    return true;
}
