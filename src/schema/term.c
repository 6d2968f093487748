// The pool of terms.
#include "schema/term.h"

_Static_assert(sizeof(Term) == 8 * sizeof(int32_t) + sizeof(uint64_t) + sizeof(void *), "a term has no padding");

TermPool term_pool_new(void) {
    TermPool pool = {0};
    term_intern(&pool, (Term){.kind = TERM_NOTHING});
    term_intern(&pool, (Term){.kind = TERM_EMPTY});
    return pool;
}

void term_pool_free(TermPool *pool) {
    string_table_free(&pool->table);
    ints_free(&pool->stack);
}

TermId term_intern(TermPool *pool, Term term) {
    return string_table_add(&pool->table, (Slice){(const char *)&term, sizeof term});
}

void term_push_members(TermPool *pool, int32_t kind, TermId set) {
    while (set != TERM_NOTHING) {
        TermId member = term_take_member(pool, kind, &set);
        PUSH(&pool->stack, member);
    }
}

static int compare_ids(const void *a, const void *b) { return *(const TermId *)a - *(const TermId *)b; }

void term_sort_members(TermPool *pool, size_t start) {
    Ints *stack = &pool->stack;
    if (stack->count - start < 2) return;
    qsort(stack->items + start, stack->count - start, sizeof(TermId), compare_ids);
    size_t kept = start + 1;
    for (size_t i = start + 1; i < stack->count; i++)
        if (stack->items[i] != stack->items[kept - 1]) stack->items[kept++] = stack->items[i];
    stack->count = kept;
}
