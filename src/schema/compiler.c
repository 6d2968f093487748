// Indexes a schema's document, so that an error can say where its keyword is.
#include "schema/compiler.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_DOCUMENT_DEPTH = 256, MAX_SHOWN_KEY = 64, MAX_REASON = 256 };
enum { PLACE_STEPS = 8, SHAPE_STEPS = 16 };

void json_list_free(JsonList *list) { free(list->items); }

// ---- Failing ----

bool compiler_give_up(Compiler *compiler, const char *format, ...) {
    if (compiler->has_failed) return false;
    compiler->has_failed = true;
    char message[MAX_REASON];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return fail("%s", message);
}

// As a JSON pointer in a URL has it, which also keeps control characters out of a terminal.
static void print_key(const char *key, Text *out) {
    size_t shown = utf8_take(slice_of(key), MAX_SHOWN_KEY, NULL);
    for (size_t i = 0; i < shown; i++) {
        unsigned char byte = (unsigned char)key[i];
        if (byte == '~' || byte == '/')
            text_add(out, byte == '~' ? "~0" : "~1");
        else if (byte < ' ' || byte == '\x7F')
            text_printf(out, "%%%02X", byte);
        else
            text_append(out, &byte, 1);
    }
    text_add(out, key[shown] ? "..." : "");
}

static void print_place(const Compiler *compiler, const Place *place, Text *out) {
    if (!place || place->parent < 0) {
        text_add(out, "#");
        return;
    }
    print_place(compiler, &compiler->places.items[place->parent], out);
    text_add(out, "/");
    if (place->key)
        print_key(place->key, out);
    else
        text_printf(out, "%zu", place->index);
}

void compiler_print_place(const Compiler *compiler, const json_t *json, Text *out) {
    print_place(compiler, compiler_place(compiler, json), out);
}

bool compiler_refuse(Compiler *compiler, const json_t *schema, const char *keyword, const char *format, ...) {
    if (compiler->has_failed) return false;
    compiler->has_failed = true;
    compiler->blamed_schema = schema;
    compiler->blamed_keyword = keyword;

    char reason[MAX_REASON];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    AUTO(text_free) Text subject = {0};
    print_key(keyword, &subject);
    text_add(&subject, "\" at ");
    compiler_print_place(compiler, schema, &subject);
    return fail("the JSON schema's \"%s %s", subject.items, reason);
}

bool compiler_spend(Compiler *compiler, size_t steps) {
    compiler->regexes.steps += (int64_t)steps;
    if (regexes_are_spent(&compiler->regexes))
        return compiler_give_up(compiler, "the JSON schema is too large, or combines too many alternatives");
    return !compiler->has_failed;
}

// ---- Places ----

static Slice address_of(const json_t *const *json) { return (Slice){(const char *)json, sizeof *json}; }

Place *compiler_place(const Compiler *compiler, const json_t *json) {
    int32_t index = string_table_find(&compiler->place_keys, address_of(&json));
    return index < 0 ? NULL : &compiler->places.items[index];
}

static bool add_places(Compiler *compiler, Place place, int depth) {
    json_t *json = (json_t *)place.json;
    if (!json_is_object(json) && !json_is_array(json)) return compiler_spend(compiler, 1);
    if (depth == MAX_DOCUMENT_DEPTH)
        return compiler_give_up(compiler, "the JSON schema nests deeper than %d levels", MAX_DOCUMENT_DEPTH);
    int32_t index = string_table_add(&compiler->place_keys, address_of(&place.json));
    if ((size_t)index < compiler->places.count) return true; // a document that was built in memory may share parts
    PUSH(&compiler->places, place);

    for (size_t i = 0; i < json_array_size(json); i++)
        if (!add_places(compiler, (Place){.json = json_array_get(json, i), .parent = index, .index = i}, depth + 1))
            return false;
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        Place member = {.json = json_object_iter_value(at), .parent = index, .key = json_object_iter_key(at)};
        if (!add_places(compiler, member, depth + 1)) return false;
    }
    return compiler_spend(compiler, PLACE_STEPS);
}

const json_t *compiler_adopt(Compiler *compiler, json_t *schema, const json_t *original) {
    json_array_append_new(compiler->made_up, schema);
    const Place *known = compiler_place(compiler, original);
    Place place = known ? *known : (Place){.parent = -1};
    place.json = schema;
    string_table_add(&compiler->place_keys, address_of(&place.json));
    PUSH(&compiler->places, place);
    return schema;
}

// ---- Shapes ----

Shape *compiler_shape(Compiler *compiler, const Schemas *schemas) {
    Slice key = {(const char *)schemas->items, schemas->count * sizeof *schemas->items};
    int32_t index = string_table_add(&compiler->conjunctions, key);
    compiler_spend(compiler, 1 + schemas->count);
    if ((size_t)index == compiler->shapes.count) {
        Shape *shape = ARENA_NEW(&compiler->arena, Shape, 1);
        shape->depth = UNBOUNDED;
        PUSH(&compiler->shapes, shape);
        compiler_spend(compiler, SHAPE_STEPS);
    }
    return compiler->shapes.items[index];
}

Schemas compiler_schemas_of(const Compiler *compiler, size_t shape_index) {
    Slice key = compiler->conjunctions.keys.items[shape_index];
    return (Schemas){.items = (const json_t **)key.data, .count = key.size / sizeof(json_t *)};
}

bool compiler_open(Compiler *compiler, const json_t *root, int64_t max_steps) {
    *compiler =
        (Compiler){.root = root, .made_up = json_array(), .regexes = {.pool = term_pool_new(), .max_steps = max_steps}};
    return add_places(compiler, (Place){.json = root, .parent = -1}, 0);
}

void compiler_close(Compiler *compiler) {
    string_table_free(&compiler->place_keys);
    free(compiler->places.items);
    json_decref(compiler->made_up);
    arena_free(&compiler->arena);
    string_table_free(&compiler->conjunctions);
    free(compiler->shapes.items);
    regexes_free(&compiler->regexes);
    string_table_free(&compiler->patterns);
    ints_free(&compiler->pattern_terms);
    string_table_free(&compiler->automaton_keys);
    free(compiler->automata.items);
    json_list_free(&compiler->one_ofs);
    free(compiler->unique_items.items);
}
