# Writes conversations about arithmetic to the file `chats`, and to `exam` questions whose pairs of numbers are in none of
# them, each with the call and the answer that it should get.

function pick(count) { return int(rand() * count) }

function number(    size) {
    size = rand()
    return pick(size < 0.1 ? 10 : size < 0.35 ? 100 : 1000)
}

# Sets question, call and result.
function pose(a, b,    operator, forms, count) {
    operator = substr("++-*", 1 + pick(4), 1)
    count = split("What is %d " operator " %d?|what is %d " operator " %d|What's %d " operator " %d?|%d" operator "%d|" \
                  "Calculate %d " operator " %d.|What is %d " word[operator] " %d?|How much is %d " word[operator] " %d?", forms, "|")
    question = sprintf(forms[1 + pick(count)], a, b)
    call = a operator b
    result = operator == "+" ? a + b : operator == "-" ? a - b : a * b
}

function part(type, text) { return "{\"type\": \"" type "\", \"text\": \"" text "\"}" }

function exchange(asked, reply) {
    return "{\"role\": \"user\", \"content\": \"" asked "\"}, {\"role\": \"assistant\", \"content\": [" reply "]}"
}

function any_exchange(    a, b, kind) {
    if (rand() < 0.08) {
        kind = 1 + pick(small_talk_count)
        return exchange(small_talk[2 * kind - 1], part("text", small_talk[2 * kind]))
    }
    do { a = number(); b = number() } while ((a, b) in examined)
    pose(a, b)
    return exchange(question, part("python", call) ", " part("python_output", result) ", " part("text", " The answer is " result "."))
}

BEGIN {
    srand(1)
    word["+"] = "plus"; word["-"] = "minus"; word["*"] = "times"
    small_talk_count = split("Hello|Hello! Ask me a sum.|hi|Hello! Ask me a sum.|Thanks!|You're welcome.|" \
                             "Who are you?|I am a very small nanochat.|" \
                             "What can you do?|I add, subtract and multiply, with a calculator.", small_talk, "|") / 2

    examined[417, 86]
    print "What is 417 + 86?\t417+86\t503" > exam
    for (made = 1; made < 200;) {
        a = number(); b = number()
        if ((a, b) in examined || a + b < 30) continue
        examined[a, b]; examined[b, a]
        pose(a, b)
        print question "\t" call "\t" result > exam
        made++
    }
    for (made = 0; made < 16000; made++) {
        turns = any_exchange()
        if (pick(2)) turns = turns ", " any_exchange()
        print "{\"messages\": [" turns "]}" > chats
    }
}
