#include "chat/calculator.h"
#include "fuzz/fuzz.h"

bool fuzz_calculator(Slice input) {
    AUTO(text_free) Text result = {0};
    AUTO(text_free) Text again = {0};
    if (!calculate(input, &result)) {
        REQUIRE(!result.count);
        return false;
    }
    REQUIRE(result.count && strspn(result.items, "0123456789+-.einfa") == result.count);
    // A result in plain digits is an expression whose value is itself.
    if (!strpbrk(result.items, "en") && result.count <= 4096)
        REQUIRE(calculate(text_slice(&result), &again) && slice_equal(text_slice(&result), text_slice(&again)));
    return true;
}
