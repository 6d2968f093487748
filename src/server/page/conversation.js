// Draws the open chat's messages, and keeps the end in view while a reply grows.
import { button, byId, copyButton, element, fitToText, isEnterToSend, setText } from "./dom.js";
import { MarkdownView } from "./markdown.js";

const NEAR_THE_END = 24; // in pixels
const log = byId("log");
const scroller = byId("scroller");
let views = new Map(); // of the messages that are drawn
let actions; // see startConversation
let followsTheEnd = true;

const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function folded(className, title, text) {
  return element("details", { className }, element("summary", {}, title), element("div", { dir: "auto" }, text));
}

// Stands in for a message's text and buttons until it is saved or cancelled.
function openEditor(message, hidden, saveLabel) {
  const box = element("textarea", { value: message.content, dir: "auto", ariaLabel: "Edit the message" });
  const save = element("button", { className: "primary" }, saveLabel);
  const editor = element("form", { className: "editor" }, box, element("div", { className: "row" }, button("Cancel", close), save));
  const opener = document.activeElement;
  function close() {
    editor.remove();
    for (const part of hidden) part.hidden = false;
    opener.focus();
  }
  editor.onsubmit = (event) => {
    event.preventDefault();
    if (!box.value.trim() || !actions.mayEdit()) return;
    close();
    actions.edit(message, box.value.trim());
  };
  box.oninput = () => fitToText(box);
  box.onkeydown = (event) => {
    if (event.key === "Escape") close();
    if (!isEnterToSend(event)) return;
    event.preventDefault();
    editor.requestSubmit();
  };
  hidden[0].before(editor);
  for (const part of hidden) part.hidden = true;
  followsTheEnd = false;
  fitToText(box);
  box.focus();
}

// A view is { element, update(state) }.
function questionView(question) {
  const files = (question.files ?? []).map(({ name, text }) => folded("file", name, text));
  const text = element("div", { className: "text", dir: "auto" }, question.content);
  const edit = button("Edit", () => openEditor(question, [text, bar], "Send"), "edit");
  const bar = element("div", { className: "actions row" }, copyButton(() => question.content), edit);
  return {
    element: element("article", { className: "message user", ariaLabel: "You" }, ...files, text, bar),
    update: ({ isBusy }) => (edit.hidden = isBusy),
  };
}

function remarksOn(reply, forgottenBefore) {
  const remarks = [];
  if (reply.tokens) {
    const speed = reply.tokensPerSecond?.toFixed(reply.tokensPerSecond < 10 ? 1 : 0);
    remarks.push(plural(reply.tokens, "token") + (speed ? `, ${speed} a second.` : "."));
  }
  if (reply.ending === "cut") remarks.push("Stopped.");
  if (reply.ending === "length") remarks.push("It reached its length limit.");
  if (reply.forgotten > forgottenBefore)
    remarks.push(`The context is full: the model forgot the oldest ${plural(reply.forgotten, "turn")}.`);
  return remarks.join(" ");
}

function replyView(reply) {
  const thoughts = new Text();
  const reasoning = folded("reasoning", "", thoughts);
  const markdown = new MarkdownView();
  const copy = copyButton(() => reply.content);
  const edit = button("Edit", () => openEditor(reply, [markdown.element, bar], "Save"), "edit");
  const regenerate = button("Regenerate", actions.regenerate, "regenerate");
  const resume = button("Continue", actions.resume, "continue");
  const remarks = element("span", { className: "notice" });
  const bar = element("div", { className: "actions row" }, copy, edit, regenerate, resume, remarks);
  const article = element("article", { className: "message assistant", ariaLabel: "Assistant" }, reasoning, markdown.element, bar);
  function update({ isBusy, isLast, forgottenBefore }) {
    const isLive = isBusy && isLast;
    article.classList.toggle("live", isLive);
    reasoning.hidden = !reply.reasoning.trim();
    reasoning.firstChild.textContent = isLive && !reply.content ? "Thinking…" : "Reasoning";
    setText(thoughts, reply.reasoning.trim());
    markdown.show(reply.content);
    copy.hidden = isLive || !reply.content;
    edit.hidden = isBusy;
    regenerate.hidden = isBusy || !isLast;
    resume.hidden = isBusy || !isLast || !reply.content || reply.ending === "stop";
    remarks.textContent = isLive ? "" : remarksOn(reply, forgottenBefore);
  }
  return { element: article, update };
}

// `isBusy` says that the last message is streaming.
export function showConversation(messages, isBusy) {
  for (const [message, view] of views) if (!messages.includes(message)) view.element.remove();
  const viewOf = (message) => views.get(message) ?? (message.role === "user" ? questionView : replyView)(message);
  views = new Map(messages.map((message) => [message, viewOf(message)]));
  messages.forEach((message, i) => {
    const view = views.get(message);
    if (log.children[i] !== view.element) log.insertBefore(view.element, log.children[i] ?? null);
    view.update({ isBusy, isLast: i === messages.length - 1, forgottenBefore: messages[i - 2]?.forgotten ?? 0 });
  });
  log.ariaBusy = isBusy;
}

export const isEditing = () => log.querySelector(".editor") !== null;

export function scrollToTheEnd() {
  followsTheEnd = true;
  scroller.scrollTop = scroller.scrollHeight;
}

// `buttonActions` has what the messages' buttons call: mayEdit(), edit(message, text), regenerate() and resume().
export function startConversation(buttonActions) {
  actions = buttonActions;
  let lastTop = 0;
  scroller.onscroll = () => {
    if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END) followsTheEnd = true;
    else if (scroller.scrollTop < lastTop) followsTheEnd = false; // the user scrolled up
    lastTop = scroller.scrollTop;
  };
  const observer = new ResizeObserver(() => followsTheEnd && scrollToTheEnd());
  observer.observe(log);
  observer.observe(scroller);
  log.addEventListener("click", (event) => event.target.closest("summary") && (followsTheEnd = false));
}
