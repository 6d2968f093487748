// Makes the records of graded replies, and picks some of them to show.
#include "eval/replies.h"

#include "data/tasks.h"
#include "data/tasks_grading.h"
#include "eval/excerpt.h"
#include "os/progress.h"

enum { KEPT_WRONG = 10, KEPT_RIGHT = 3, NOTED_WRONG = 3 };

const char *const REPLY_COLUMNS[] = {"task", "problem", "sample", "prompt", "reply", "answer", "mark", "cut", NULL};

json_t *graded_reply_new(const json_t *problem, Slice reply, double mark, bool was_cut) {
    Slice question = problem_question(problem);
    Slice answer = problem_solution(problem);
    json_t *graded = json_pack("{s:s%}", "prompt", question.data, question.size);
    AUTO_JSON json_t *messages = messages_before_answer(problem);
    if (json_array_size(messages) > 1) json_object_set(graded, "messages", messages);
    json_object_set_new(graded, "reply", json_stringn(reply.data, reply.size));
    json_object_set_new(graded, "answer", answer.size ? json_stringn(answer.data, answer.size) : json_null());
    json_object_set_new(graded, "mark", json_real(mark));
    json_object_set_new(graded, "cut", json_boolean(was_cut));
    return graded;
}

static double mark_of(const json_t *graded) { return json_number_value(json_object_get(graded, "mark")); }

static bool is_right(const json_t *graded) { return mark_of(graded) >= 1; }

static json_t *shortened(const json_t *graded) {
    static const char *const TEXTS[] = {"prompt", "reply", "answer"};
    json_t *short_form = json_pack("{s:f}", "mark", mark_of(graded));
    for (int i = 0; i < COUNT_OF(TEXTS); i++) {
        const json_t *text = json_object_get(graded, TEXTS[i]);
        if (json_is_string(text))
            json_object_set_new(short_form, TEXTS[i], excerpt_of(json_slice(text), KEPT_CHARACTERS));
    }
    return short_form;
}

json_t *few_wrong_replies(const json_t *replies) {
    json_t *worst = json_array(); // in order of their marks
    for (size_t i = 0; i < json_array_size(replies); i++) {
        const json_t *graded = json_array_get(replies, i);
        size_t place = json_array_size(worst);
        while (place > 0 && mark_of(json_array_get(worst, place - 1)) > mark_of(graded)) place--;
        if (is_right(graded) || place == KEPT_WRONG) continue;
        json_array_insert_new(worst, place, shortened(graded));
        if (json_array_size(worst) > KEPT_WRONG) json_array_remove(worst, KEPT_WRONG);
    }
    return worst;
}

json_t *few_right_replies(const json_t *replies) {
    json_t *first = json_array();
    for (size_t i = 0; i < json_array_size(replies) && json_array_size(first) < KEPT_RIGHT; i++) {
        const json_t *graded = json_array_get(replies, i);
        if (is_right(graded)) json_array_append_new(first, shortened(graded));
    }
    return first;
}

void note_wrong_replies(const json_t *replies) {
    size_t wrong_count = 0;
    for (size_t i = 0; i < json_array_size(replies); i++)
        if (!is_right(json_array_get(replies, i))) wrong_count++;
    if (!wrong_count) return;
    note("%zu of %zu replies are wrong, such as:", wrong_count, json_array_size(replies));

    AUTO_JSON json_t *wrong = few_wrong_replies(replies);
    for (size_t i = 0; i < MIN(json_array_size(wrong), (size_t)NOTED_WRONG); i++) {
        const json_t *graded = json_array_get(wrong, i);
        const json_t *answer = json_object_get(graded, "answer");
        note_excerpt("\n  prompt: ", json_slice(json_object_get(graded, "prompt")));
        note_excerpt("   reply: ", json_slice(json_object_get(graded, "reply")));
        if (answer) note_excerpt("  answer: ", json_slice(answer));
        if (mark_of(graded) != 0) note("    mark: %g", mark_of(graded));
    }
    note("%s", "");
}
