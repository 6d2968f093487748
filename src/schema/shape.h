// A compiled schema. A shape is a set of JSON values, as a list of forms that they may take. References, allOf and
// anyOf are gone: a shape points straight at the shapes inside it, in circles if the schema is recursive.
#pragma once

#include "schema/automaton.h"
#include "schema/number_range.h"

// Arrays and objects in a reply nest at most this deep, which any client's parser takes.
enum { MAX_NESTING = 100 };
enum { MAX_UNIQUE_OPTIONS = 64 }; // an array keeps a bit for each constant that it has used

typedef struct Shape Shape;

// A declared property of an object, or one of an array's prefixItems.
typedef struct {
    Slice key; // as a reply has it, with its quotes and colon
    const Shape *value;
    bool is_required;
} Member;

typedef enum { FORM_CONSTANT, FORM_STRING, FORM_NUMBER, FORM_ARRAY, FORM_OBJECT } FormKind;

typedef struct {
    FormKind kind;
    Slice constant; // its JSON text
    const Automaton *string;
    const NumberRange *number;

    // For arrays and objects.
    const Member *members;
    int32_t member_count;
    const Shape *others;         // the items, or the values of undeclared keys, that may follow those
    const Automaton *other_keys; // those keys. NULL if there may be none
    int32_t min_size, max_size;
    bool has_unique_items; // then `others` has only constants, and there are no members
} Form;

struct Shape {
    Form *forms;
    size_t form_count;
    int32_t depth; // how deep its shallowest value nests; UNBOUNDED if it has no value
};

// `room` is how many levels of arrays and objects a value may have.
static inline bool shape_fits(const Shape *shape, int32_t room) { return shape->depth <= room; }
bool form_fits(const Form *form, int32_t room);

// For an object whose values have that much room.
static inline bool takes_other_keys(const Form *object, int32_t room) {
    return object->other_keys && shape_fits(object->others, room);
}
static inline const Shape *item_shape(const Form *array, int32_t index) {
    return index < array->member_count ? array->members[index].value : array->others;
}
