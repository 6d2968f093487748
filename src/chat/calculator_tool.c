// Finds a calculator call at the end of a reply's tokens, and answers it.
#include "chat/calculator_tool.h"

#include "chat/calculator.h"

static int32_t id_of(const Tokenizer *tokenizer, SpecialToken special) {
    return tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[special]);
}

bool has_calculator_tokens(const Tokenizer *tokenizer) {
    return id_of(tokenizer, TOKEN_PYTHON_START) >= 0 && id_of(tokenizer, TOKEN_PYTHON_END) >= 0 &&
           id_of(tokenizer, TOKEN_OUTPUT_START) >= 0 && id_of(tokenizer, TOKEN_OUTPUT_END) >= 0;
}

bool is_special_token(const Tokenizer *tokenizer, int32_t id, SpecialToken special) {
    return id == id_of(tokenizer, special);
}

// If `tokens` ends with a whole call that has no other special token inside, gives the text of its expression.
static bool find_closed_call(const Tokenizer *tokenizer, const Ints *tokens, Text *expression) {
    size_t end = tokens->count - 1;
    if (!is_special_token(tokenizer, tokens->items[end], TOKEN_PYTHON_END)) return false;
    size_t begin = end;
    while (begin > 0 && !tokenizer_token(tokenizer, tokens->items[begin - 1]).is_special) begin--;
    if (begin == 0 || !is_special_token(tokenizer, tokens->items[begin - 1], TOKEN_PYTHON_START)) return false;
    tokenizer_decode(tokenizer, tokens->items + begin, end - begin, expression);
    return true;
}

bool calculator_accept(const void *state, const Ints *tokens, Ints *forced) {
    const Tokenizer *tokenizer = state;
    AUTO(text_free) Text expression = {0};
    AUTO(text_free) Text result = {0};
    if (!find_closed_call(tokenizer, tokens, &expression) || !has_calculator_tokens(tokenizer)) return true;
    if (!calculate(text_slice(&expression), &result)) return true; // the model goes on with no output, as upstream's
    PUSH(forced, id_of(tokenizer, TOKEN_OUTPUT_START));
    if (!tokenizer_encode(tokenizer, text_slice(&result), forced)) return false;
    PUSH(forced, id_of(tokenizer, TOKEN_OUTPUT_END));
    return true;
}
