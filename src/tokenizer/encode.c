// Text to ids: runs the stages of encoding in order.
#include "os/memory_info.h"
#include "tokenizer/bpe.h"
#include "tokenizer/tokenizer.h"

enum { MEMORY_PER_TEXT_BYTE = 8 }; // for a few copies of the ids

typedef struct {
    Bpe bpe;
    Ints *ids;
} Encoder;

static bool encode_piece(void *context, Slice piece) {
    Encoder *encoder = context;
    return bpe_encode(&encoder->bpe, piece, encoder->ids);
}

bool tokenizer_encode(const Tokenizer *tokenizer, Slice text, Ints *ids) {
    Encoder encoder = {.bpe = {.tokenizer = tokenizer}, .ids = ids};
    bool ok = pre_tokenizer_run(&tokenizer->pre_tokenizer, text, encode_piece, &encoder);
    bpe_free(&encoder.bpe);
    return ok;
}

bool tokenizer_check_memory(double text_bytes) {
    if (text_bytes <= MAX_PIECE_BYTES) return true;
    return memory_check(memory_now(), MEMORY_PER_TEXT_BYTE * text_bytes, "encoding so long a text");
}
