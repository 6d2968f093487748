// Runs the stages of compiling.
#include "schema/compile.h"

#include "schema/compile_containers.h"
#include "schema/conjunction.h"
#include "schema/keywords.h"
#include "schema/overlap.h"

enum { FORM_STEPS = 6, MEMBERS_PER_STEP = 8 };

void compiled_schema_free(CompiledSchema *compiled) { arena_free(&compiled->arena); }

// ---- Shapes ----

static void note_one_of(Compiler *compiler, const json_t *schema) {
    Place *place = compiler_place(compiler, schema);
    if (!json_object_get(schema, "oneOf") || place->is_among_one_ofs) return;
    place->is_among_one_ofs = true;
    PUSH(&compiler->one_ofs, schema);
}

static bool add_forms(Compiler *compiler, const Schemas *all, void *state) {
    Forms *forms = state;
    size_t count_before = forms->count;
    for (size_t i = 0; i < all->count; i++) note_one_of(compiler, all->items[i]);
    AUTO_JSON json_t *constants = case_constants(compiler, all);
    if (constants) {
        add_scalar_constants(compiler, all, constants, forms);
        add_container_constants(compiler, all, constants, forms);
    } else {
        add_scalar_forms(compiler, all, forms);
        if (case_types(all) & TYPE_ARRAY) add_array_form(compiler, all, forms);
        if (case_types(all) & TYPE_OBJECT) add_object_form(compiler, all, forms);
    }
    return compiler_spend(compiler, (all->count + forms->count - count_before) * FORM_STEPS);
}

// Building a shape may add others to the list. That ends, as the same schemas always give the same shape.
static bool build_shapes(Compiler *compiler) {
    const json_t *root = compiler->root;
    compiler_shape(compiler, &(Schemas){.items = &root, .count = 1});
    for (size_t i = 0; i < compiler->shapes.count && !compiler->has_failed; i++) {
        Schemas schemas = compiler_schemas_of(compiler, i);
        Forms forms = {0};
        for_each_case(compiler, &schemas, add_forms, &forms);
        Shape *shape = compiler->shapes.items[i];
        shape->forms = arena_duplicate(&compiler->arena, forms.items, forms.count * sizeof *forms.items);
        shape->form_count = forms.count;
        free(forms.items);
    }
    for (size_t i = 0; i < compiler->unique_items.count && !compiler->has_failed; i++)
        check_unique_items(compiler, compiler->unique_items.items[i]);
    for (size_t i = 0; i < compiler->one_ofs.count && !compiler->has_failed; i++)
        check_one_of(compiler, compiler->one_ofs.items[i]);
    return !compiler->has_failed;
}

// ---- Depths ----

static bool has_form_within(Compiler *compiler, const Shape *shape, int32_t room) {
    for (size_t i = 0; i < shape->form_count; i++) {
        compiler_spend(compiler, 1 + (size_t)shape->forms[i].member_count / MEMBERS_PER_STEP);
        if (form_fits(&shape->forms[i], room)) return true;
    }
    return false;
}

static bool find_depths(Compiler *compiler) {
    bool found_any = true;
    for (int32_t room = 0; room <= MAX_NESTING && found_any && !compiler->has_failed; room++) {
        found_any = room == 0; // an empty array needs no scalar
        for (size_t i = 0; i < compiler->shapes.count; i++) {
            Shape *shape = compiler->shapes.items[i];
            if (shape->depth != UNBOUNDED || !has_form_within(compiler, shape, room)) continue;
            shape->depth = room;
            found_any = true;
        }
    }
    return !compiler->has_failed;
}

// A part that the shape can't do without, and that has no value; or NULL.
static const Shape *impossible_part(const Shape *shape) {
    if (shape->form_count != 1) return NULL;
    const Form *form = &shape->forms[0];
    if (form->kind == FORM_ARRAY && form->min_size > 0 && item_shape(form, 0)->depth == UNBOUNDED)
        return item_shape(form, 0);
    for (int32_t i = 0; i < form->member_count; i++)
        if (form->members[i].is_required && form->members[i].value->depth == UNBOUNDED) return form->members[i].value;
    return NULL;
}

// The schema that a shape began from, if that has a place.
static const json_t *source_of(const Compiler *compiler, const Shape *shape) {
    size_t index = 0;
    while (compiler->shapes.items[index] != shape) index++;
    Schemas schemas = compiler_schemas_of(compiler, index);
    return schemas.count > 0 && compiler_place(compiler, schemas.items[0]) ? schemas.items[0] : NULL;
}

static bool explain_impossible(Compiler *compiler) {
    const Shape *shape = compiler->shapes.items[0];
    int depth = 0;
    for (; depth < MAX_NESTING; depth++) {
        const Shape *part = impossible_part(shape);
        if (!part || !source_of(compiler, part)) break;
        shape = part;
    }
    AUTO(text_free) Text place = {0};
    compiler_print_place(compiler, source_of(compiler, shape), &place);
    if (depth < MAX_NESTING) return fail("no value satisfies the JSON schema at %s", place.items);
    return fail("no value satisfies the JSON schema: its required parts nest without end, or deeper than %d levels",
                MAX_NESTING);
}

// ---- Compiling ----

// Close the compiler afterwards.
static bool run_stages(Compiler *compiler, const json_t *schema, CompileSettings *settings, CompiledSchema *compiled) {
    bool is_open = compiler_open(compiler, schema, settings->steps_left);
    compiler->keeps_to_listed_keys = settings->keeps_to_listed_keys;
    bool is_built = is_open && check_keywords(compiler) && build_shapes(compiler) && find_depths(compiler);
    settings->steps_left -= compiler->regexes.steps;
    if (!is_built) return false;
    const Shape *root = compiler->shapes.items[0];
    if (root->depth == UNBOUNDED) return explain_impossible(compiler);
    *compiled = (CompiledSchema){root, compiler->arena};
    compiler->arena = (Arena){0};
    return true;
}

bool schema_compile(const json_t *schema, CompileSettings *settings, CompiledSchema *compiled) {
    AUTO(compiler_close) Compiler compiler = {0};
    return run_stages(&compiler, schema, settings, compiled);
}

// Removes a keyword in a way that allows more values, never fewer. False if it isn't there.
static bool drop_keyword(json_t *schema, const char *keyword) {
    json_t *value = json_object_get(schema, keyword);
    if (!value) return false;
    AUTO_FREE char *name = format_string("%s", keyword); // the key may be the object's own copy
    if (!strcmp(name, "oneOf") && !json_object_get(schema, "anyOf")) json_object_set(schema, "anyOf", value);
    if (!strcmp(name, "patternProperties") || !strcmp(name, "properties"))
        json_object_del(schema, "additionalProperties");
    if (!strcmp(name, "prefixItems")) json_object_del(schema, "items");
    return json_object_del(schema, name) == 0;
}

bool schema_compile_leniently(const json_t *schema, CompileSettings *settings, CompiledSchema *compiled) {
    AUTO_JSON json_t *copy = json_deep_copy(schema);
    for (;;) { // until the steps run out, at the latest
        AUTO(compiler_close) Compiler compiler = {0};
        if (run_stages(&compiler, copy, settings, compiled)) return true;
        if (!compiler.blamed_schema || !drop_keyword((json_t *)compiler.blamed_schema, compiler.blamed_keyword))
            return false;
    }
}
