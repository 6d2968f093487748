// nanochat.c as a library: load a model, tokenize, generate and score.
//
// A function that fails returns NULL, false or -1, and nanochat_error() then says why. One thread at a time may use a
// model. Zero is the default for every member of an options struct but `size`, which lets later releases add members.
#ifndef NANOCHAT_H
#define NANOCHAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

const char *nanochat_version(void);
const char *nanochat_error(void); // of this thread's last failure

typedef struct Nanochat Nanochat;

typedef struct {
    size_t size;       // sizeof(NanochatOptions)
    const char *model; // a checkpoint's file or folder, or owner/name on Hugging Face; NULL for the last of chat-sft
    const char *tokenizer; // a file or folder, if the model brings none
    const char *device;    // auto, cpu, xla-cpu, cuda or tpu
    int64_t threads;       // 0 for one per core
    int64_t batch_size;    // replies computed at once; 0 for 1
    double early_exit;     // the probability above which a token skips the later layers; 0 for never
    int64_t weight_bits;   // 16, 8 or 4 to quantize the weights; 0 not to
} NanochatOptions;

Nanochat *nanochat_open(const NanochatOptions *options);
void nanochat_close(Nanochat *model);            // after its replies are freed
int64_t nanochat_context(const Nanochat *model); // in tokens

// The functions that fill one of these start it afresh. Pass it to nanochat_tokens_free.
typedef struct {
    int32_t *ids;
    size_t count;
} NanochatTokens;
void nanochat_tokens_free(NanochatTokens *tokens);

// With `begins`, the start token goes in front, as a text to continue or score needs. Text never gives special tokens.
bool nanochat_tokenize(const Nanochat *model, const char *text, bool begins, NanochatTokens *tokens);
// The prompt that asks for the next reply. `turns` alternate between user and assistant, and begin and end with the
// user. `system` may be NULL.
bool nanochat_chat_prompt(const Nanochat *model, const char *system, const char *const *turns, size_t count,
                          NanochatTokens *prompt);

// Fills logprobs[tokens.count - 1] with the log-probability of each token after the first.
bool nanochat_score(Nanochat *model, NanochatTokens tokens, float *logprobs);

typedef struct {
    int32_t token;
    float bias; // added to the token's logit; from -100 to 100
} NanochatBias;

typedef struct {
    size_t size;        // sizeof(NanochatSampling)
    double temperature; // 0 always takes the likeliest token
    int64_t top_k;      // 0 for all
    double top_p;       // 0 for all
    uint64_t seed;
    int64_t max_tokens; // 0 for as many as the context holds

    double min_p;              // drops the tokens that are less likely than this share of the likeliest
    double repetition_penalty; // as in Transformers; 0 or 1 for none
    double frequency_penalty;  // these two as in OpenAI's API, from -2 to 2
    double presence_penalty;
    const NanochatBias *biases;
    size_t bias_count;
    // The text of a JSON schema, or NULL. A reply that ends with NANOCHAT_STOPPED is then a document that fits it, and
    // nothing else. For any JSON object, pass "{\"type\": \"object\"}".
    const char *json_schema;
} NanochatSampling;

// Replies that are under way together are computed together, whichever of them is being read. What a prompt shares with
// an earlier prompt and its reply is not computed again. The arguments need not outlive the call.
typedef struct NanochatReply NanochatReply;
NanochatReply *nanochat_generate(Nanochat *model, NanochatTokens prompt, const NanochatSampling *sampling);
// Waits for more of the reply. Returns 1 and whole UTF-8 characters, valid until the next call; or 0 at the end.
int nanochat_read(NanochatReply *reply, const char **text);
NanochatTokens nanochat_reply_tokens(const NanochatReply *reply); // those read so far; borrowed until any reply is read
void nanochat_reply_free(NanochatReply *reply);                   // which stops it, if it has not ended

typedef enum {
    NANOCHAT_UNFINISHED, // nanochat_read has not yet returned 0
    NANOCHAT_STOPPED,    // the model ended it
    NANOCHAT_CUT_SHORT,  // by max_tokens, or by the end of the context
} NanochatEnding;
NanochatEnding nanochat_reply_ending(const NanochatReply *reply);

#ifdef __cplusplus
}
#endif
#endif
