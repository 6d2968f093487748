// A small parser for HLO text. It only cuts lines into slices, and skips those that it doesn't understand. A dump is a
// mapped file with no NUL after it, so nothing here may read past a slice's end.
#include "xla/estimate/hlo_text.h"

#include <ctype.h>

static const char *end_of(Slice text) { return text.data + text.size; }

static Slice between(const char *begin, const char *end) { return (Slice){begin, (size_t)(end - begin)}; }

static Slice rest_from(const char *begin, Slice text) { return between(begin, end_of(text)); }

static const char *find(Slice text, const char *part) { return memmem(text.data, text.size, part, strlen(part)); }

static bool is_digit(char letter) { return isdigit((unsigned char)letter); }

// The first of the characters `stops` that is outside all brackets, or the end of the text.
static const char *find_outside_brackets(Slice text, const char *stops) {
    int depth = 0;
    for (const char *at = text.data; at < end_of(text); at++) {
        if (depth == 0 && strchr(stops, *at)) return at;
        if (*at == '(' || *at == '{' || *at == '[') depth++;
        if (*at == ')' || *at == '}' || *at == ']') depth--;
    }
    return end_of(text);
}

// ---- Lines.

bool hlo_next_line(Slice *text, Slice *line) {
    if (!text->size) return false;
    const char *newline = memchr(text->data, '\n', text->size);
    *line = newline ? between(text->data, newline) : *text;
    *text = rest_from(newline ? newline + 1 : end_of(*text), *text);
    return true;
}

bool hlo_next_name(Slice *list, Slice *name) {
    const char *percent = find(*list, "%");
    if (!percent) return false;
    const char *end = percent + 1;
    while (end < end_of(*list) && (isalnum((unsigned char)*end) || strchr("._-", *end))) end++;
    *name = between(percent + 1, end);
    *list = rest_from(end, *list);
    return true;
}

// Takes from the front of `text` the part before `stop`, and `stop` itself. False if it has no `stop`.
static bool take_until(Slice *text, const char *stop, Slice *part) {
    const char *found = find_outside_brackets(*text, stop);
    if (found == end_of(*text)) return false;
    *part = between(text->data, found);
    *text = rest_from(found + 1, *text);
    return true;
}

// "  [ROOT] %name = type opcode(operands), attributes"
static bool parse_instruction(Slice line, Instruction *instruction) {
    if (line.data[0] != ' ') return false;
    if (!hlo_next_name(&line, &instruction->name)) return false;
    size_t equals_size = strlen(" = ");
    if (line.size < equals_size) return false;
    line = rest_from(line.data + equals_size, line);
    if (!take_until(&line, " ", &instruction->type)) return false;
    if (!take_until(&line, "(", &instruction->opcode)) return false;
    if (!take_until(&line, ")", &instruction->operands)) return false;
    instruction->attributes = line;
    return true;
}

// "[ENTRY] %name (parameters) -> type {"
static bool parse_computation_header(Slice line, Slice *name) {
    if (line.data[0] == ' ' || line.data[line.size - 1] != '{') return false;
    return hlo_next_name(&line, name);
}

// False if there is one of that name already.
static bool add_computation(Hlo *hlo, Slice name) {
    if ((size_t)string_table_add(&hlo->computation_names, name) != hlo->computations.count) return false;
    PUSH(&hlo->computations, (Computation){.first = hlo->instructions.count, .end = hlo->instructions.count});
    return true;
}

// To the latest computation.
static bool add_instruction(Hlo *hlo, Instruction instruction) {
    if ((size_t)string_table_add(&hlo->instruction_names, instruction.name) != hlo->instructions.count)
        return fail("the compiler's dump has two ops named %.*s", (int)instruction.name.size, instruction.name.data);
    PUSH(&hlo->instructions, instruction);
    hlo->computations.items[hlo->computations.count - 1].end++;
    return true;
}

bool hlo_read(Hlo *hlo, Slice text) {
    hlo->entry = -1;
    Slice line;
    while (hlo_next_line(&text, &line)) {
        if (!line.size) continue;
        Slice name;
        Instruction instruction;
        if (parse_computation_header(line, &name)) {
            if (!add_computation(hlo, name)) break;
            bool is_entry = line.data[0] == 'E';
            if (is_entry) hlo->entry = (int32_t)hlo->computations.count - 1;
        } else if (hlo->computations.count && parse_instruction(line, &instruction)) {
            if (!add_instruction(hlo, instruction)) return false;
        }
    }
    if (hlo->entry < 0) return fail("the compiler's dump has no entry computation that we can read");
    return true;
}

void hlo_free(Hlo *hlo) {
    free(hlo->instructions.items);
    free(hlo->computations.items);
    string_table_free(&hlo->instruction_names);
    string_table_free(&hlo->computation_names);
}

// ---- The parts of an instruction.

bool hlo_next_operand(const Hlo *hlo, Slice *operands, Slice *type) {
    Slice name;
    if (!hlo_next_name(operands, &name)) return false;
    int32_t index = string_table_find(&hlo->instruction_names, name);
    *type = index < 0 ? slice_of("") : hlo->instructions.items[index].type;
    if (operands->size && *operands->data == '#') { // %name#1 is an element of a tuple
        double element = hlo_number(rest_from(operands->data + 1, *operands));
        if (element >= 0 && element < INT32_MAX) *type = hlo_element(*type, (long)element);
    }
    return true;
}

Slice hlo_attribute(const Instruction *instruction, const char *key) {
    const char *found = find(instruction->attributes, key);
    if (!found) return slice_of("");
    Slice rest = rest_from(found + strlen(key), instruction->attributes);
    return between(rest.data, find_outside_brackets(rest, ",\"}"));
}

double hlo_number(Slice text) {
    char terminated[32] = "";
    memcpy(terminated, text.data, MIN(text.size, sizeof terminated - 1));
    return strtod(terminated, NULL);
}

static double value_of_digits(Slice digits) {
    double value = 0;
    for (size_t i = 0; i < digits.size; i++) value = 10 * value + (digits.data[i] - '0');
    return value;
}

int hlo_numbers(Slice text, double *numbers, int max) {
    const char *at = text.data, *end = end_of(text);
    while (at < end && *at != '[' && *at != '{') at++;
    int count = 0;
    while (at < end && *at != ']' && *at != '}' && count < max) {
        if (!is_digit(*at)) {
            at++;
            continue;
        }
        const char *first_digit = at;
        while (at < end && is_digit(*at)) at++;
        numbers[count] = value_of_digits(between(first_digit, at));
        count++;
    }
    return count;
}

Slice hlo_element(Slice tuple, long index) {
    if (!tuple.size || *tuple.data != '(') return tuple;
    const char *begin = tuple.data + 1;
    for (long i = 0;; i++) {
        const char *end = find_outside_brackets(rest_from(begin, tuple), ",)");
        while (begin < end && *begin == ' ') begin++;
        bool is_last = end == end_of(tuple) || *end == ')';
        if (i == index || is_last) return between(begin, end);
        begin = end + 1;
    }
}

// The name of an element type ends in its bits, as in "bf16". That of a bool, "pred", doesn't, and it takes a byte.
static double element_bytes(Slice ending_in_name) {
    const char *first_digit = end_of(ending_in_name);
    while (first_digit > ending_in_name.data && is_digit(first_digit[-1])) first_digit--;
    double bits = value_of_digits(rest_from(first_digit, ending_in_name));
    return bits > 0 ? bits / 8 : 1;
}

// An array's type is such as bf16[8,256]{1,0:T(8,128)S(1)}, where S(n) puts it in a memory other than HBM.
double hlo_bytes(Slice type, MemoryFilter filter) {
    double total = 0;
    for (const char *bracket = find(type, "["); bracket; bracket = find(type, "[")) {
        Slice shape_and_layout = between(bracket, find_outside_brackets(rest_from(bracket, type), ",)"));
        double sizes[MAX_AXES];
        int rank = hlo_numbers(shape_and_layout, sizes, MAX_AXES);
        double bytes = element_bytes(between(type.data, bracket));
        for (int axis = 0; axis < rank; axis++) bytes *= sizes[axis];
        if (filter == IN_ANY_MEMORY || !find(shape_and_layout, "S(")) total += bytes;
        type = rest_from(end_of(shape_and_layout), type);
    }
    return total;
}
