// Small helpers for building the page. Whatever a user or the model wrote only ever becomes a text node.

const COPIED_MS = 1500; // how long a button says that it copied

export const byId = (id) => document.getElementById(id);

// A string among the children becomes text.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(label, onclick, className = "") {
  return element("button", { type: "button", className: `quiet ${className}`, onclick }, label);
}

// Text that has only grown is appended to, so that a selection in it survives.
export function setText(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

export function fitToText(textarea) {
  textarea.style.height = "auto";
  textarea.style.height = `${textarea.scrollHeight + textarea.offsetHeight - textarea.clientHeight}px`;
}

// A phone's Enter key makes a new line, and an input method's confirms a word.
export function isEnterToSend(event) {
  return event.key === "Enter" && !event.shiftKey && !event.isComposing && !matchMedia("(pointer: coarse)").matches;
}

export function showError(message) {
  byId("error").textContent = message;
}

// For a screen reader.
export function announce(message) {
  byId("announcement").textContent = message;
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Over plain http there is no navigator.clipboard, and only a selection can be copied.
  const focused = document.activeElement;
  const source = element("textarea", { className: "spoken-only", value: text, readOnly: true });
  document.body.append(source);
  source.select();
  const wasCopied = document.execCommand("copy");
  source.remove();
  focused?.focus();
  if (!wasCopied) throw new Error("the browser refused");
}

export function copyButton(getText) {
  const made = button("Copy", async () => {
    try {
      await copy(getText());
    } catch (error) {
      showError(`Could not copy: ${error.message}`);
      return;
    }
    made.textContent = "Copied";
    announce("Copied");
    setTimeout(() => (made.textContent = "Copy"), COPIED_MS);
  }, "copy");
  return made;
}

export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href));
}
