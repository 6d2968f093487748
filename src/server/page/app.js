// The chat page starts here. This file has what a user can do to a chat: send, stop, edit, regenerate and continue.
import { fetchModel } from "./api.js";
import { hasAttachments, putBackAttachments, startAttachments, takeAttachments } from "./attachments.js";
import { isEditing, scrollToTheEnd, showConversation, startConversation } from "./conversation.js";
import { announce, byId, fitToText, isEnterToSend, showError } from "./dom.js";
import { isEmpty, newReply, streamReply } from "./reply.js";
import { checkSettings, showDefaults, startSettings } from "./settings.js";
import { showSidebar, startSidebar } from "./sidebar.js";
import { chats, deleteChat, findChat, newChat, saveChat, startStorage } from "./storage.js";

const SAVE_EVERY_MS = 1000; // while a reply streams
const box = byId("message");
const underWay = new Map(); // for each chat whose reply is streaming, the AbortController that stops it
let current = newChat();

function show() {
  const isBusy = underWay.has(current);
  const stopHadFocus = document.activeElement === byId("stop");
  showConversation(current.messages, isBusy);
  showSidebar(current);
  byId("send").hidden = isBusy;
  byId("stop").hidden = !isBusy;
  if (stopHadFocus && !isBusy) focusBox();
  const anchor = chats.has(current) ? `#${current.id}` : ""; // so that a reload comes back to this chat
  if (location.hash !== anchor) history.replaceState(null, "", anchor || location.pathname);
}

// On a phone, that would bring up the keyboard unasked.
function focusBox() {
  if (!matchMedia("(pointer: coarse)").matches) box.focus();
}

function open(chat) {
  current = chat;
  show();
  scrollToTheEnd();
  focusBox();
}

function remove(chat) {
  underWay.get(chat)?.abort();
  deleteChat(chat);
  if (chat === current) current = newChat();
  show();
}

// Makes `messages` the open chat's, and streams into the last. If that fails or is stopped before any text comes,
// `undo` is called with the chat, and with whether it was stopped.
async function answer(messages, undo = () => {}) {
  const chat = current;
  const reply = messages.at(-1);
  const controller = new AbortController();
  const save = () => chats.has(chat) && saveChat(chat).then(show);
  chat.messages = messages;
  chats.add(chat);
  underWay.set(chat, controller);
  showError("");
  open(chat);
  const streaming = streamReply(chat, controller.signal, () => chat === current && showConversation(messages, true));
  const timer = setInterval(save, SAVE_EVERY_MS);
  save();
  try {
    await streaming;
    announce(reply.content);
  } catch (error) {
    if (!controller.signal.aborted) showError(error.message);
    if (isEmpty(reply)) undo(chat, controller.signal.aborted);
  }
  clearInterval(timer);
  if (chat.messages.length === 0) deleteChat(chat);
  await save();
  underWay.delete(chat);
  show();
}

const mayAsk = () => !underWay.has(current) && checkSettings();

function send() {
  const content = box.value.trim();
  if (!(content || hasAttachments()) || !mayAsk()) return;
  const earlier = current.messages;
  const question = { role: "user", content, files: takeAttachments() };
  box.value = "";
  fitToText(box);
  answer([...earlier, question, newReply(earlier)], (chat, wasStopped) => {
    if (wasStopped) return;
    chat.messages = earlier; // and the message goes back to the box, so that it can be sent again
    box.value = [content, box.value].filter(Boolean).join("\n");
    fitToText(box);
    putBackAttachments(question.files);
  });
}

function regenerate() {
  if (!mayAsk()) return;
  const before = current.messages;
  const earlier = before.slice(0, -1);
  answer([...earlier, newReply(earlier)], (chat) => (chat.messages = before));
}

function resume() {
  if (mayAsk()) answer(current.messages);
}

function editReply(reply, content) {
  Object.assign(reply, { content, ending: "edited", tokens: 0 });
  saveChat(current).then(show);
  show();
}

// If later turns follow the question's own reply, they stay in their chat, and the new question starts another.
function editQuestion(question, content) {
  const index = current.messages.indexOf(question);
  const earlier = structuredClone(current.messages.slice(0, index));
  const hasLaterTurns = index < current.messages.length - 2;
  if (hasLaterTurns) current = newChat();
  answer([...earlier, { ...question, content }, newReply(earlier)]);
}

async function describeModel() {
  try {
    const model = await fetchModel();
    byId("name").textContent = document.title = model.id;
    showDefaults(model.defaults);
    showError("");
    show(); // with a new key, replies can be parsed
  } catch (error) {
    showError(error.message);
  }
}

function onChangeByAnotherTab() {
  if (current.messages.length > 0 && !chats.has(current)) current = newChat();
  show();
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  send();
};
box.oninput = () => fitToText(box);
box.onkeydown = (event) => {
  if (event.key === "Escape") underWay.get(current)?.abort();
  if (!isEnterToSend(event)) return;
  event.preventDefault();
  send();
};
byId("stop").onclick = () => underWay.get(current)?.abort();
byId("new").onclick = () => open(newChat());

startSettings(describeModel);
startAttachments();
startSidebar({ open, remove });
startConversation({
  mayEdit: mayAsk,
  edit: (message, text) => (message.role === "user" ? editQuestion : editReply)(message, text),
  regenerate,
  resume,
});
const lastOpenId = location.hash.slice(1);
await startStorage((chat) => underWay.has(chat) || (chat === current && isEditing()), onChangeByAnotherTab);
open(findChat(lastOpenId) ?? current);
describeModel();
