// Terms are the expressions of a grammar (rules.h) or of a regular expression (regex.h). A pool keeps one copy of each,
// so equal terms have equal ids, and a term's parts have lower ids than it has.
#pragma once

#include "base/hash.h"

typedef int32_t TermId;
enum {
    TERM_NOTHING, // matches no text. This and the next are both a kind and the id of that kind's only term
    TERM_EMPTY,   // matches the empty text
    FIRST_OWN_KIND,
};
enum { UNBOUNDED = INT32_MAX };

// Each kind says what it keeps in which member, and leaves the rest 0. It is hashed as bytes, so it has no padding.
typedef struct {
    int32_t kind;
    TermId first, rest;
    int32_t min, max;
    int32_t at, count, room;
    uint64_t bits;
    const void *data;
} Term;

typedef struct {
    StringTable table;
    Ints stack; // the members of sets that are being gathered
} TermPool;

TermPool term_pool_new(void);
void term_pool_free(TermPool *pool);
static inline size_t term_pool_size(const TermPool *pool) { return pool->table.keys.count; }

TermId term_intern(TermPool *pool, Term term);
// The pointer stays valid as the pool grows.
static inline const Term *term_at(const TermPool *pool, TermId id) {
    return (const Term *)pool->table.keys.items[id].data;
}

// A set, such as the options of a choice, is a list in order of id. Each link is a term of the set's kind, with a
// member as `first`, and the last `rest` is the last member. So equal sets are the same term.

// Takes the next member off the set. After the last one, the set is TERM_NOTHING.
static inline TermId term_take_member(const TermPool *pool, int32_t kind, TermId *set) {
    const Term *link = term_at(pool, *set);
    TermId member = link->kind == kind ? link->first : *set;
    *set = link->kind == kind ? link->rest : TERM_NOTHING;
    return member;
}
void term_push_members(TermPool *pool, int32_t kind, TermId set); // onto the stack
void term_sort_members(TermPool *pool, size_t start); // those on the stack from `start` on, dropping repeats

// What is left of a repeat's bound after one round.
static inline int32_t one_fewer(int32_t bound) { return bound == UNBOUNDED ? bound : MAX(bound - 1, 0); }
