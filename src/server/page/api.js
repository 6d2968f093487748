// The calls to the server. Paths are relative, so that the page also works under a proxy's prefix.
import { apiKey, askForKey } from "./settings.js";

const UNAUTHORIZED = 401;

async function call(path, options = {}) {
  const headers = { "Content-Type": options.type ?? "application/json" };
  if (apiKey()) headers.Authorization = `Bearer ${apiKey()}`;
  const request = new Request(path, { ...options, headers });
  const response = await fetch(request).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === UNAUTHORIZED) {
    if (!options.isQuiet) askForKey();
    throw new Error("This server needs its API key: enter it under Settings.");
  }
  const body = await response.json().catch(() => null); // a proxy's error is no JSON
  throw new Error(`The server refused: ${body?.error?.message ?? `status ${response.status}`}`);
}

export async function fetchModel() {
  const response = await call("v1/models");
  const list = await response.json();
  return list.data[0];
}

// The tree that server/markdown.h describes.
export async function parseMarkdown(text) {
  const response = await call("page/markdown", { method: "POST", body: text, type: "text/markdown", isQuiet: true });
  return response.json();
}

// Yields each server-sent event of a chat completion.
export async function* streamCompletion(request, signal) {
  const body = JSON.stringify({ ...request, stream: true, stream_options: { include_usage: true } });
  const response = await call("v1/chat/completions", { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinishedLine = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new Error("The connection was lost.");
    const lines = (unfinishedLine + value).split("\n");
    unfinishedLine = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (!line.startsWith("data: ")) continue;
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw new Error(`The server failed: ${event.error.message}`);
      yield event;
    }
  }
}
