// The template engine's entry points.
#include "jinja/jinja.h"

#include "jinja/context.h"
#include "jinja/execute.h"
#include "jinja/parse_statement.h"
#include "jinja/scopes.h"

struct JinjaTemplate {
    Arena arena; // holds the tree, and the source that it points into
    Syntax *root;
};

static _Thread_local JinjaFailure last_failure;

JinjaFailure jinja_failure(void) { return last_failure; }

typedef struct {
    Slice source;
    Syntax *root;
} ParseJob;

static void parse(Interpreter *vm, void *data) {
    ParseJob *job = data;
    job->root = parse_template(vm, lex_template(vm, job->source));
    resolve_variables(vm, job->root);
}

JinjaTemplate *jinja_parse(Slice source) {
    Interpreter vm = interpreter_new((JinjaLimits){0});
    ParseJob job = {.source = source};
    if (!interpreter_run(&vm, parse, &job)) {
        last_failure = vm.failure;
        arena_free(&vm.arena);
        return NULL;
    }
    JinjaTemplate *template = NEW(JinjaTemplate, 1);
    *template = (JinjaTemplate){vm.arena, job.root};
    return template;
}

void jinja_free(JinjaTemplate *template) {
    if (!template) return;
    arena_free(&template->arena);
    free(template);
}

typedef struct {
    const Syntax *root;
    const json_t *context;
    const char *const *trusted;
    JinjaOutput *output;
} RenderJob;

static void find_trusted_spans(Str text, JinjaSpans *spans) {
    for (size_t at = 0; at < text.size; at++) {
        if (str_origin(text, at) != ORIGIN_TRUSTED) continue;
        if (spans->count && spans->items[spans->count - 1].end == at)
            spans->items[spans->count - 1].end = at + 1;
        else
            PUSH(spans, (JinjaSpan){at, at + 1});
    }
}

static void render(Interpreter *vm, void *data) {
    RenderJob *job = data;
    Rendering rendering = execute_template(vm, job->root, context_from_json(vm, job->context, job->trusted));
    text_append(&job->output->text, rendering.text.data, rendering.text.size);
    find_trusted_spans(rendering.text, &job->output->trusted);
    for (const GenerationBlock *block = rendering.generation; block; block = block->next)
        PUSH(&job->output->generation, (JinjaSpan){block->start, block->end});
}

bool jinja_render(const JinjaTemplate *template, const json_t *context, const JinjaOptions *options,
                  JinjaOutput *output) {
    JinjaOptions settings = options ? *options : (JinjaOptions){0};
    Interpreter vm = interpreter_new(settings.limits);
    if (settings.now)
        vm.now = *settings.now;
    else
        localtime_r(&(time_t){time(NULL)}, &vm.now);
    RenderJob job = {.root = template->root, .context = context, .trusted = settings.trusted, .output = output};
    bool succeeded = interpreter_run(&vm, render, &job);
    if (!succeeded) last_failure = vm.failure;
    arena_free(&vm.arena);
    return succeeded;
}

void jinja_output_free(JinjaOutput *output) {
    text_free(&output->text);
    free(output->trusted.items);
    free(output->generation.items);
    *output = (JinjaOutput){0};
}
