// Asks the server for a reply, and fills it in as it streams. A chat's messages take turns, the user's first:
//
//     { role: "user", content, files }
//     { role: "assistant", content, reasoning, ending, tokens, tokensPerSecond, forgotten }
//
// `ending` is "stop" for a whole reply, "length" at a limit, "cut" if it was stopped or failed, or "edited".
// `forgotten` counts the chat's oldest turns that the model did not see, for want of context.
import { streamCompletion } from "./api.js";
import { contentWithFiles } from "./attachments.js";
import { sampling, systemMessage } from "./settings.js";

const MESSAGES_PER_TURN = 2;

export function newReply(earlierMessages) {
  const forgotten = earlierMessages.findLast((message) => message.role === "assistant")?.forgotten ?? 0;
  return { role: "assistant", content: "", reasoning: "", ending: "cut", tokens: 0, forgotten };
}

export const isEmpty = (reply) => !reply.content && !reply.reasoning;

// In OpenAI's form, which is also what `chat-sft --data` and the terminal's /load read.
export function plainMessages(system, messages) {
  const turns = messages.map((message) => ({ role: message.role, content: contentWithFiles(message) }));
  return system ? [{ role: "system", content: system }, ...turns] : turns;
}

// A last message of the assistant's is one that the server continues.
function requestFor(chat) {
  const reply = chat.messages.at(-1);
  const messages = plainMessages(chat.system, chat.messages.slice(MESSAGES_PER_TURN * reply.forgotten));
  if (!reply.content) messages.pop();
  return { messages, truncation: "auto", ...sampling() };
}

// Streams into the chat's last message. If that has text, it is continued.
export async function streamReply(chat, signal, onChange) {
  const reply = chat.messages.at(-1);
  if (!reply.content) Object.assign(reply, { reasoning: "", tokens: 0 });
  const before = { ...reply };
  let firstTextAt, lastTextAt;
  chat.system = systemMessage();
  reply.ending = "cut";
  for await (const event of streamCompletion(requestFor(chat), signal)) {
    const { delta = {}, finish_reason: ending } = event.choices[0] ?? {};
    reply.forgotten = before.forgotten + (event.forgotten_turns ?? 0);
    reply.content += delta.content ?? "";
    reply.reasoning += delta.reasoning_content ?? "";
    if (delta.content || delta.reasoning_content) {
      lastTextAt = performance.now();
      firstTextAt ??= lastTextAt;
    }
    if (ending) reply.ending = ending;
    if (event.usage) {
      const tokens = event.usage.completion_tokens;
      const seconds = (lastTextAt - firstTextAt) / 1000; // without the first token, which waits for the prompt
      reply.tokens = before.tokens + tokens;
      reply.tokensPerSecond = tokens > 1 && seconds > 0 ? (tokens - 1) / seconds : null;
    }
    onChange();
  }
}
