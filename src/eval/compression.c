#include "eval/compression.h"

#include "os/system.h"

static const char *const BUILT_IN[][2] = {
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

static void add_text(TextSample *sample, Slice text) {
    PUSH(&sample->documents, (Slice){arena_duplicate(&sample->arena, text.data, text.size), text.size});
    sample->bytes += (int64_t)text.size;
}

void add_built_in_samples(TextSamples *samples) {
    for (int i = 0; i < COUNT_OF(BUILT_IN); i++)
        add_text(add_sample(samples, BUILT_IN[i][0]), slice_of(BUILT_IN[i][1]));
}

static bool add_span(TextSample *sample, Span span, int64_t characters) {
    Documents *documents = documents_open(span, DOCUMENT_CAP);
    AUTO(document_batch_free) DocumentBatch batch = {0};
    bool ok = true;
    while (characters && (ok = documents_read(documents, &batch)) && batch.count) {
        for (size_t i = 0, taken; i < batch.count && characters; i++, characters -= (int64_t)taken)
            add_text(sample, (Slice){batch.documents[i].data, utf8_take(batch.documents[i], characters, &taken)});
    }
    documents_close(documents);
    return ok && (sample->bytes || fail("%s holds no text", span.files->items[span.begin.file]));
}

bool add_corpus_samples(TextSamples *samples, const Corpus *corpus, int64_t characters) {
    size_t divide = corpus->training_files, end = corpus->files.count;
    return add_span(add_sample(samples, "train"), span_of_files(&corpus->files, 0, divide), characters) &&
           (divide == end ||
            add_span(add_sample(samples, "val"), span_of_files(&corpus->files, divide, end), characters));
}

typedef struct {
    const Tokenizer *tokenizer;
    const Slice *documents;
    Ints *ids;     // for each document
    char **errors; // for each thread
} Encoding;

static void encode_document(void *context, int64_t index, int worker) {
    Encoding *encoding = context;
    Ints ids = {0}; // not in place, where threads would share cache lines
    if (!tokenizer_encode(encoding->tokenizer, encoding->documents[index], &ids) && !encoding->errors[worker])
        encoding->errors[worker] = format_string("%s", error_message());
    encoding->ids[index] = ids;
}

bool measure_compression(const Tokenizer *tokenizer, const TextSample *sample, Pool *pool, Compression *result) {
    size_t count = sample->documents.count;
    AUTO_FREE Ints *ids = NEW(Ints, count);
    AUTO(strings_free) Strings errors = {NEW(char *, pool_threads(pool)), pool_threads(pool), pool_threads(pool)};
    double started = seconds_now();
    pool_run(pool, (int64_t)count, encode_document, &(Encoding){tokenizer, sample->documents.items, ids, errors.items});
    *result = (Compression){.seconds = seconds_now() - started, .is_exact = true};
    AUTO(text_free) Text decoded = {0};
    for (size_t i = 0; i < count; i++) {
        decoded.count = 0;
        tokenizer_decode(tokenizer, ids[i].items, ids[i].count, &decoded);
        result->is_exact &= slice_equal(text_slice(&decoded), sample->documents.items[i]);
        result->tokens += (int64_t)ids[i].count;
        ints_free(&ids[i]);
    }
    for (size_t i = 0; i < errors.count; i++)
        if (errors.items[i]) return fail("%s", errors.items[i]);
    return true;
}
