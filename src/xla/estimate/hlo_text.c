#include "xla/estimate/hlo_text.h"

#include <ctype.h>

static const char *end_of(Slice text) { return text.data + text.size; }

static Slice between(const char *begin, const char *end) { return (Slice){begin, (size_t)(end - begin)}; }

static const char *find(Slice text, const char *part) { return memmem(text.data, text.size, part, strlen(part)); }

// The first of `stops` that is outside all brackets, or the end.
static const char *find_outside(Slice text, const char *stops) {
    int depth = 0;
    for (const char *at = text.data; at < end_of(text); at++) {
        if (!depth && strchr(stops, *at)) return at;
        depth += (*at == '(' || *at == '{' || *at == '[') - (*at == ')' || *at == '}' || *at == ']');
    }
    return end_of(text);
}

bool hlo_next_name(Slice *list, Slice *name) {
    const char *begin = find(*list, "%");
    if (!begin) return false;
    const char *end = ++begin;
    while (end < end_of(*list) && (isalnum((unsigned char)*end) || strchr("._-", *end))) end++;
    *name = between(begin, end);
    *list = between(end, end_of(*list));
    return true;
}

// "  [ROOT] %name = type opcode(operands), attributes"
static bool read_instruction(Slice line, Instruction *instruction) {
    if (!hlo_next_name(&line, &instruction->name) || line.size < 3) return false;
    Slice *parts[] = {&instruction->type, &instruction->opcode, &instruction->operands};
    const char *const stops[] = {" ", "(", ")"}, *at = line.data + 3;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        const char *stop = find_outside(between(at, end_of(line)), stops[i]);
        if (stop == end_of(line)) return false;
        *parts[i] = between(at, stop);
        at = stop + 1;
    }
    instruction->attributes = between(at, end_of(line));
    return true;
}

bool hlo_read(Hlo *hlo, Slice text) {
    hlo->entry = -1;
    for (const char *at = text.data, *end; at < end_of(text); at = end + 1) {
        end = memchr(at, '\n', end_of(text) - at);
        if (!end) end = end_of(text);
        Slice line = between(at, end), name;
        Instruction instruction;
        if (line.size && end[-1] == '{' && *at != ' ' && hlo_next_name(&line, &name)) {
            if (*at == 'E') hlo->entry = (int32_t)hlo->computations.count;
            if ((size_t)string_table_add(&hlo->computation_names, name) != hlo->computations.count) break;
            PUSH(&hlo->computations, (Computation){hlo->instructions.count, hlo->instructions.count});
        } else if (line.size && *at == ' ' && hlo->computations.count && read_instruction(line, &instruction)) {
            if ((size_t)string_table_add(&hlo->instruction_names, instruction.name) != hlo->instructions.count)
                return fail("the compiler's dump has two ops named %.*s", (int)instruction.name.size,
                            instruction.name.data);
            PUSH(&hlo->instructions, instruction);
            hlo->computations.items[hlo->computations.count - 1].end++;
        }
    }
    return hlo->entry >= 0 || fail("the compiler's dump has no entry computation that we can read");
}

void hlo_free(Hlo *hlo) {
    free(hlo->instructions.items);
    free(hlo->computations.items);
    string_table_free(&hlo->instruction_names);
    string_table_free(&hlo->computation_names);
}

Slice hlo_element(Slice tuple, long index) {
    if (!tuple.size || *tuple.data != '(') return tuple;
    for (const char *at = tuple.data + 1;; index--) {
        const char *stop = find_outside(between(at, end_of(tuple)), ",)");
        while (at < stop && *at == ' ') at++;
        if (!index || stop == end_of(tuple) || *stop == ')') return between(at, stop);
        at = stop + 1;
    }
}

bool hlo_next_operand(const Hlo *hlo, Slice *operands, Slice *type) {
    Slice name;
    if (!hlo_next_name(operands, &name)) return false;
    int32_t index = string_table_find(&hlo->instruction_names, name);
    *type = index < 0 ? slice_of("") : hlo->instructions.items[index].type;
    if (operands->size && *operands->data == '#') {
        double element = hlo_number(between(operands->data + 1, end_of(*operands)));
        if (element >= 0 && element < INT32_MAX) *type = hlo_element(*type, (long)element);
    }
    return true;
}

Slice hlo_attribute(const Instruction *instruction, const char *key) {
    const char *found = find(instruction->attributes, key);
    if (!found) return slice_of("");
    found += strlen(key);
    return between(found, find_outside(between(found, end_of(instruction->attributes)), ",\"}"));
}

// A dump is mapped, so no NUL follows it.
double hlo_number(Slice text) {
    char digits[32] = "";
    memcpy(digits, text.data, MIN(text.size, sizeof digits - 1));
    return strtod(digits, NULL);
}

int hlo_numbers(Slice text, double *numbers, int max) {
    const char *at = text.data;
    while (at < end_of(text) && *at != '[' && *at != '{') at++;
    int count = 0;
    while (at < end_of(text) && *at != ']' && *at != '}' && count < max) {
        if (!isdigit((unsigned char)*at)) {
            at++;
            continue;
        }
        for (numbers[count] = 0; at < end_of(text) && isdigit((unsigned char)*at); at++)
            numbers[count] = 10 * numbers[count] + (*at - '0');
        count++;
    }
    return count;
}

// An array is such as bf16[8,256]{1,0:T(8,128)S(1)}, where S(n) puts it in a memory other than HBM.
double hlo_bytes(Slice type, bool only_in_hbm) {
    double total = 0;
    for (const char *open; (open = find(type, "["));) {
        const char *digits = open, *end = find_outside(between(open, end_of(type)), ",)");
        while (digits > type.data && isdigit((unsigned char)digits[-1])) digits--;
        double bits = 0, sizes[MAX_AXES];
        for (; digits < open; digits++) bits = 10 * bits + (*digits - '0');
        double bytes = bits > 0 ? bits / 8 : 1;
        for (int axis = hlo_numbers(between(open, end), sizes, MAX_AXES); axis--;) bytes *= sizes[axis];
        if (!only_in_hbm || !find(between(open, end), "S(")) total += bytes;
        type = between(end, end_of(type));
    }
    return total;
}
