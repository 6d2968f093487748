// loop.index, loop.last and the rest.
#include "jinja/loop.h"

struct Loop {
    Iterator *source;
    int64_t index; // of the current item, from 0
    Object previous, current;
    List ahead;  // items that were read early
    size_t used; // how many of those the loop has since reached
};

Object loop_object(Interpreter *vm, Iterator *items) {
    Loop *loop = VM_NEW(vm, Loop, 1);
    *loop = (Loop){.source = items, .index = -1};
    return (Object){.kind = OBJECT_LOOP, .loop = loop};
}

static bool read_ahead(Interpreter *vm, Loop *loop) {
    Object item;
    if (!iterator_next(vm, loop->source, &item)) return false;
    VM_PUSH(vm, &loop->ahead, item);
    return true;
}

static bool has_next(Interpreter *vm, Loop *loop) {
    if (loop->used < loop->ahead.count) return true;
    loop->ahead.count = 0;
    loop->used = 0;
    return read_ahead(vm, loop);
}

static int64_t count_remaining(Interpreter *vm, Loop *loop) {
    while (read_ahead(vm, loop)) continue;
    return (int64_t)(loop->ahead.count - loop->used);
}

bool loop_advance(Interpreter *vm, Loop *loop, Object *item) {
    if (!has_next(vm, loop)) return false;
    loop->previous = loop->current;
    loop->current = loop->ahead.items[loop->used];
    loop->used++;
    loop->index++;
    *item = loop->current;
    return true;
}

Object loop_attribute(Interpreter *vm, Loop *loop, Str name) {
    if (str_is(name, "index0")) return int_object(loop->index);
    if (str_is(name, "index")) return int_object(loop->index + 1);
    if (str_is(name, "first")) return bool_object(loop->index == 0);
    if (str_is(name, "last")) return bool_object(!has_next(vm, loop));
    if (str_is(name, "length")) return int_object(loop->index + 1 + count_remaining(vm, loop));
    if (str_is(name, "revindex0")) return int_object(count_remaining(vm, loop));
    if (str_is(name, "revindex")) return int_object(count_remaining(vm, loop) + 1);
    if (str_is(name, "previtem")) return loop->index > 0 ? loop->previous : undefined_object(name);
    if (str_is(name, "nextitem")) return has_next(vm, loop) ? loop->ahead.items[loop->used] : undefined_object(name);
    if (str_is_one_of(name, "cycle changed depth depth0"))
        vm_fail_unsupported(vm, "loop.%s", vm_excerpt(vm, str_slice(name)));
    return undefined_object(name);
}
