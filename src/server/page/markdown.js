// Shows a reply as Markdown. The server parses it (server/markdown.h), and this builds elements from the tree.
import { parseMarkdown } from "./api.js";
import { copyButton, element, setText } from "./dom.js";

const PAUSE_MS = 40; // between two parses of a reply that is streaming
const LINK_SCHEMES = /^(https?:\/\/|mailto:)/i;
const PLAIN_KINDS = new Set("p h1 h2 h3 h4 h5 h6 blockquote ul hr thead tbody tr em strong del code".split(" "));

// Each of these gives the element to insert and, if that is another, the one that holds the children.
const BUILDERS = {
  ol: ({ start }) => [element("ol", { start })],
  li({ checked }) {
    const item = element("li");
    if (checked !== undefined) item.dataset.task = checked ? "done" : "open";
    return [item];
  },
  th: (attributes) => [cell("th", attributes)],
  td: (attributes) => [cell("td", attributes)],
  table() {
    const table = element("table");
    return [element("div", { className: "table" }, table), table];
  },
  pre({ language = "" }) {
    const code = element("pre", { dir: "ltr" });
    const label = element("span", { className: "notice" }, language || "text");
    const bar = element("div", { className: "row" }, label, copyButton(() => code.textContent));
    return [element("div", { className: "code-block" }, bar, code), code];
  },
  a({ href = "" }) {
    if (!LINK_SCHEMES.test(href)) return [element("span", { title: href })];
    return [element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" })];
  },
  call: () => [element("span", { className: "call" })],
};

function cell(tag, { align = "" }) {
  const made = element(tag);
  made.style.textAlign = align;
  return made;
}

const built = new WeakMap(); // for each element: the `shape` that it was built for, and the `holder` of its children

// Makes the children of `parent` show `nodes`. What is already right stays, so a streaming reply does not flicker, and
// keeps its selection and its code blocks' scroll.
function update(parent, nodes) {
  const shown = [...parent.childNodes];
  nodes.forEach((node, i) => {
    const child = typeof node === "string" ? updatedText(shown[i], node) : updatedElement(shown[i], node);
    if (!shown[i]) parent.append(child);
    else if (child !== shown[i]) shown[i].replaceWith(child);
  });
  for (const extra of shown.slice(nodes.length)) extra.remove();
}

function updatedText(shown, text) {
  const node = shown instanceof Text ? shown : new Text();
  setText(node, text);
  return node;
}

function updatedElement(shown, [kind, attributes, ...children]) {
  const shape = JSON.stringify([kind, attributes]);
  if (built.get(shown)?.shape !== shape) {
    const [outer, holder = outer] = PLAIN_KINDS.has(kind) ? [element(kind)] : BUILDERS[kind](attributes);
    built.set(outer, { shape, holder });
    shown = outer;
  }
  const isEmptyLink = kind === "a" && children.length === 0; // an image with no description
  update(built.get(shown).holder, isEmptyLink ? [attributes.href ?? ""] : children);
  return shown;
}

export class MarkdownView {
  #wanted = "";
  #shown = "";
  #isParsing = false;
  #isPlain = false; // the last parse failed

  element = element("div", { className: "text", dir: "auto" });

  show(text) {
    if (text === this.#wanted && !this.#isPlain) return;
    if (!this.#wanted) update(this.element, [text]); // until the first tree comes
    this.#wanted = text;
    if (!this.#isParsing) this.#catchUp();
  }

  // One parse at a time, always of the newest text.
  async #catchUp() {
    this.#isParsing = true;
    this.element.ariaBusy = true;
    do {
      const text = this.#wanted;
      const tree = await parseMarkdown(text).catch(() => null);
      this.#isPlain = !tree;
      update(this.element, tree ?? [text]);
      this.#shown = text;
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    } while (this.#shown !== this.#wanted);
    this.element.ariaBusy = false;
    this.#isParsing = false;
  }
}
