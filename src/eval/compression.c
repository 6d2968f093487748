// Gathers samples of text, encodes them on several threads, and checks that decoding gives them back.
#include "eval/compression.h"

#include "os/system.h"

static const struct {
    const char *name;
    const char *text;
} BUILT_IN[] = {
    {"prose", "The ferry that links the two islands stopped running on Tuesday, after inspectors found cracks in its "
              "loading ramp. Repairs are expected to take 18 days and to cost about $240,000. Until then, the harbor "
              "office said, a smaller boat will make four crossings a day, for foot passengers only. \"We know it's a "
              "nuisance,\" the notice reads, \"and we'll refund every ticket that can't be used.\""},
    {"korean", "오늘 아침에는 비가 많이 와서 버스가 평소보다 늦게 도착했습니다. 도서관에 들러 책 두 권을 빌리고, "
               "점심에는 친구와 함께 학교 앞 식당에서 김치찌개를 먹었습니다. 내일은 날씨가 맑을 것이라고 합니다."},
    {"code", "def merge_sorted(left: list[int], right: list[int]) -> list[int]:\n"
             "    \"\"\"Merges two sorted lists in linear time.\"\"\"\n"
             "    merged, i, j = [], 0, 0\n"
             "    while i < len(left) and j < len(right):\n"
             "        if left[i] <= right[j]:\n"
             "            merged.append(left[i])\n"
             "            i += 1\n"
             "        else:\n"
             "            merged.append(right[j])\n"
             "            j += 1\n"
             "    return merged + left[i:] + right[j:]\n"},
    {"math",
     "\\begin{theorem}\nFor $|r| < 1$, \\[ \\sum_{k=0}^{\\infty} r^{k} = \\frac{1}{1 - r}. \\]\n\\end{theorem}\n"
     "\\begin{proof}\nLet $S_n = \\sum_{k=0}^{n} r^{k}$. Then $(1 - r) S_n = 1 - r^{n+1}$, and $r^{n+1} \\to 0$ "
     "as $n \\to \\infty$.\n\\end{proof}\n"},
    {"science", "In oxidative phosphorylation, electrons from NADH pass along the respiratory complexes of the inner "
                "mitochondrial membrane, which pump protons into the intermembrane space. ATP synthase couples their "
                "return down the electrochemical gradient to the phosphorylation of adenosine diphosphate."},
};

void text_samples_free(TextSamples *samples) {
    for (size_t i = 0; i < samples->count; i++) {
        free(samples->items[i].documents.items);
        arena_free(&samples->items[i].arena);
    }
    free(samples->items);
}

static TextSample *add_sample(TextSamples *samples, const char *name) {
    PUSH(samples, (TextSample){.name = name});
    return &samples->items[samples->count - 1];
}

static void add_document(TextSample *sample, Slice text) {
    const char *copy = arena_duplicate(&sample->arena, text.data, text.size);
    PUSH(&sample->documents, (Slice){copy, text.size});
    sample->bytes += (int64_t)text.size;
}

void add_built_in_samples(TextSamples *samples) {
    for (int i = 0; i < COUNT_OF(BUILT_IN); i++) {
        TextSample *sample = add_sample(samples, BUILT_IN[i].name);
        add_document(sample, slice_of(BUILT_IN[i].text));
    }
}

static bool read_characters(Documents *documents, int64_t characters, TextSample *sample) {
    AUTO(document_batch_free) DocumentBatch batch = {0};
    int64_t characters_left = characters;
    while (characters_left) {
        if (!documents_read(documents, &batch)) return false;
        if (!batch.count) break;
        for (size_t i = 0; i < batch.count && characters_left; i++) {
            size_t characters_taken;
            size_t size = utf8_take(batch.documents[i], characters_left, &characters_taken);
            add_document(sample, (Slice){batch.documents[i].data, size});
            characters_left -= (int64_t)characters_taken;
        }
    }
    return true;
}

static bool add_span_sample(TextSamples *samples, const char *name, Span span, int64_t characters) {
    TextSample *sample = add_sample(samples, name);
    Documents *documents = documents_open(span, DOCUMENT_CAP);
    bool ok = read_characters(documents, characters, sample);
    documents_close(documents);
    if (!ok) return false;
    if (!sample->bytes) return fail("%s holds no text", span.files->items[span.begin.file]);
    return true;
}

bool add_corpus_samples(TextSamples *samples, const Corpus *corpus, int64_t characters) {
    Span training = corpus_training_text(corpus);
    if (corpus->training_files && !add_span_sample(samples, "train", training, characters)) return false;
    if (corpus->training_files == corpus->files.count) return true;
    Span validation = corpus_validation_text(corpus);
    return add_span_sample(samples, "val", validation, characters);
}

typedef struct {
    const Tokenizer *tokenizer;
    const Slice *documents;
    Ints *ids;     // for each document
    char **errors; // for each thread: its first error, or NULL
} Encoding;

// A task for the thread pool.
static void encode_document(void *context, int64_t index, int worker) {
    Encoding *encoding = context;
    Ints ids = {0}; // not built in place, where threads would write to the same cache lines
    bool ok = tokenizer_encode(encoding->tokenizer, encoding->documents[index], &ids);
    if (!ok && !encoding->errors[worker]) encoding->errors[worker] = format_string("%s", error_message());
    encoding->ids[index] = ids;
}

bool measure_compression(const Tokenizer *tokenizer, const TextSample *sample, Pool *pool, Compression *result) {
    size_t count = sample->documents.count;
    size_t threads = (size_t)pool_threads(pool);
    AUTO_FREE Ints *ids = NEW(Ints, count);
    AUTO(strings_free) Strings errors = {.items = NEW(char *, threads), .count = threads, .capacity = threads};
    Encoding encoding = {
        .tokenizer = tokenizer,
        .documents = sample->documents.items,
        .ids = ids,
        .errors = errors.items,
    };
    double started = seconds_now();
    pool_run(pool, (int64_t)count, encode_document, &encoding);
    *result = (Compression){.seconds = seconds_now() - started, .is_exact = true};

    AUTO(text_free) Text decoded = {0};
    for (size_t i = 0; i < count; i++) {
        decoded.count = 0;
        tokenizer_decode(tokenizer, ids[i].items, ids[i].count, &decoded);
        if (!slice_equal(text_slice(&decoded), sample->documents.items[i])) result->is_exact = false;
        result->tokens += (int64_t)ids[i].count;
        ints_free(&ids[i]);
    }
    for (size_t i = 0; i < errors.count; i++)
        if (errors.items[i]) return fail("%s", errors.items[i]);
    return true;
}
