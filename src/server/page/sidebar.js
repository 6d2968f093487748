// The list of chats, with its search and its exports. On a narrow screen it is a drawer.
import { contentWithFiles } from "./attachments.js";
import { button, byId, download, element } from "./dom.js";
import { plainMessages } from "./reply.js";
import { chats } from "./storage.js";

const TITLE_CHARACTERS = 80;
const sidebar = byId("sidebar");
let actions; // see startSidebar
let openChat;
let drawn = ""; // what the list shows, so that it is drawn again only when that changes

function titleOf(chat) {
  const { content, files } = chat.messages[0];
  return (content || files[0].name).slice(0, TITLE_CHARACTERS).replace(/\s+/g, " ");
}

const newestFirst = () => [...chats].sort((a, b) => b.updated - a.updated);

function hasEveryWord(chat, words) {
  if (words.length === 0) return true;
  const text = chat.messages.map(contentWithFiles).join("\n").toLowerCase();
  return words.every((word) => text.includes(word));
}

function entryFor(chat) {
  const title = titleOf(chat);
  const open = button(title, () => {
    setDrawer(false);
    actions.open(chat);
  }, "title");
  open.title = `${title}\n${new Date(chat.updated).toLocaleString()}`;
  open.dir = "auto";
  if (chat === openChat) open.ariaCurrent = "true";
  const remove = button("×", () => {
    if (!confirm(`Delete “${title}”?`)) return;
    actions.remove(chat);
    byId("search").focus();
  }, "delete");
  remove.ariaLabel = remove.title = `Delete ${title}`;
  return element("li", {}, open, remove);
}

export function showSidebar(current) {
  openChat = current;
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = newestFirst().filter((chat) => hasEveryWord(chat, words));
  const toDraw = JSON.stringify(found.map((chat) => [chat.id, titleOf(chat), chat === openChat]));
  if (toDraw !== drawn) byId("chats").replaceChildren(...found.map(entryFor));
  drawn = toDraw;
  const whyEmpty = chats.size > 0 ? "No chat has those words." : "Chats are kept in this browser.";
  byId("no-chats").textContent = found.length > 0 ? "" : whyEmpty;
  byId("export").disabled = !chats.has(openChat);
  byId("export-all").disabled = chats.size === 0;
}

function recordOf(chat) {
  const messages = plainMessages(chat.system, chat.messages);
  const turns = messages.slice(-chat.messages.length); // without the system message
  chat.messages.forEach(({ reasoning }, i) => reasoning && (turns[i].reasoning_content = reasoning));
  return { messages };
}

function setDrawer(isOpen) {
  if (sidebar.classList.contains("open") === isOpen) return;
  sidebar.classList.toggle("open", isOpen);
  byId("open-sidebar").ariaExpanded = isOpen;
  byId("main").inert = isOpen;
  byId(isOpen ? "close-sidebar" : "open-sidebar").focus();
}

// `entryActions` has what an entry's buttons call: open(chat) and remove(chat).
export function startSidebar(entryActions) {
  actions = entryActions;
  byId("search").oninput = () => showSidebar(openChat);
  byId("export").onclick = () => download("chat.json", JSON.stringify(recordOf(openChat), null, 2) + "\n");
  byId("export-all").onclick = () =>
    download("chats.jsonl", newestFirst().map((chat) => JSON.stringify(recordOf(chat)) + "\n").join(""));

  byId("open-sidebar").onclick = () => setDrawer(true);
  byId("close-sidebar").onclick = () => setDrawer(false);
  sidebar.addEventListener("keydown", (event) => event.key === "Escape" && setDrawer(false));
  addEventListener("click", (event) => event.target === document.body && setDrawer(false)); // beside the drawer
  addEventListener("resize", () => getComputedStyle(sidebar).position !== "fixed" && setDrawer(false));
}
