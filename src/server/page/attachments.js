// The text files that wait to go with the next message. Each is { name, text }.
import { button, byId, element, showError } from "./dom.js";

const MAX_FILE_BYTES = 1 << 20; // what the server takes in one request, unless it is told otherwise
let waiting = [];

function show() {
  byId("attachments").replaceChildren(...waiting.map((file) => {
    const remove = button("×", () => {
      waiting = waiting.filter((other) => other !== file);
      show();
      byId("message").focus();
    });
    remove.ariaLabel = `Remove ${file.name}`;
    return element("li", { className: "row" }, file.name, remove);
  }));
}

// Unlike file.text(), a FileReader heeds a byte order mark, so it reads Windows' UTF-16 too.
function readText(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error("it cannot be read"));
    reader.readAsText(file);
  });
}

async function read(file) {
  if (file.size > MAX_FILE_BYTES) throw new Error("it is larger than 1 MiB");
  const text = await readText(file);
  if (/[\0\uFFFD]/.test(text)) throw new Error("it is not text in UTF-8");
  if (!text.trim()) throw new Error("it is empty");
  return { name: file.name, text: text.replace(/\r\n?/g, "\n") };
}

async function attach(files) {
  const refusals = [];
  for (const file of files) {
    try {
      waiting.push(await read(file));
    } catch (error) {
      refusals.push(`${file.name} was not attached: ${error.message}.`);
    }
  }
  showError(refusals.join(" "));
  show();
}

export const hasAttachments = () => waiting.length > 0;

export function takeAttachments() {
  const taken = waiting;
  waiting = [];
  show();
  return taken;
}

export function putBackAttachments(files) {
  waiting.unshift(...files);
  show();
}

// What the model reads for a message. `nanochat chat --file` lays it out in the same way.
export function contentWithFiles({ content, files = [] }) {
  const parts = files.map(({ name, text }) => `File: ${name}\n\n${text.trimEnd()}`);
  return [...parts, content].filter(Boolean).join("\n\n");
}

export function startAttachments() {
  const picker = byId("files");
  byId("attach").onclick = () => picker.click();
  picker.onchange = () => {
    attach([...picker.files]);
    picker.value = ""; // so that the same file can be chosen again
  };
  addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  addEventListener("drop", (event) => {
    if (event.dataTransfer.files.length === 0) return;
    event.preventDefault();
    attach([...event.dataTransfer.files]);
  });
}
