// Says whether a form has any value that nests no deeper than some limit.
#include "schema/shape.h"

static bool array_fits(const Form *array, int32_t item_room) {
    if (array->has_unique_items && array->others->form_count < (size_t)array->min_size) return false;
    for (int32_t i = 0; i < MIN(array->min_size, array->member_count + 1); i++)
        if (!shape_fits(item_shape(array, i), item_room)) return false;
    return true;
}

static bool object_fits(const Form *object, int32_t value_room) {
    int32_t required = 0, possible = 0;
    for (int32_t i = 0; i < object->member_count; i++) {
        bool fits = shape_fits(object->members[i].value, value_room);
        if (object->members[i].is_required && !fits) return false;
        required += object->members[i].is_required;
        possible += fits;
    }
    return required <= object->max_size && (possible >= object->min_size || takes_other_keys(object, value_room));
}

bool form_fits(const Form *form, int32_t room) {
    if (form->kind != FORM_ARRAY && form->kind != FORM_OBJECT) return true;
    if (room == 0 || form->min_size > form->max_size) return false;
    return form->kind == FORM_ARRAY ? array_fits(form, room - 1) : object_fits(form, room - 1);
}
