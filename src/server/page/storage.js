// Keeps the chats in the browser's IndexedDB, a record for each:
//
//     { id, revision, updated, system, messages: [{ role, content, ... }] }      (reply.js has the rest of a message)
//
// Tabs tell each other of their changes. If two change one chat at once, the revision shows it, and the later change
// becomes a chat of its own. If the browser refuses to store anything, the chats still work until the page is closed.
import { byId } from "./dom.js";

const DATABASE = "nanochat";
const STORE = "chats";

export const chats = new Set();
const unsaved = new Set(); // the chats that differ from their records
const otherTabs = new BroadcastChannel(DATABASE);
let database; // a promise
let lastSave = Promise.resolve(); // saves take turns, since each needs the revision that the one before left

export function showStorageError(what, error) {
  const reason = error?.name === "QuotaExceededError"
    ? "this browser's storage is full. Delete some chats"
    : "this browser refuses to store them. Export what you want to keep";
  byId("storage-error").textContent = `${what} are not being saved: ${reason}.`;
}

// crypto.randomUUID is missing over plain http.
const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export function newChat(messages = []) {
  return { id: newId(), revision: 0, updated: Date.now(), system: "", messages };
}

export const findChat = (id) => [...chats].find((chat) => chat.id === id);

function openDatabase() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open(DATABASE, 1);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE, { keyPath: "id" });
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

// Runs `work` in one transaction, and gives the result of the request that it returns.
async function transact(mode, work) {
  const transaction = (await database).transaction(STORE, mode);
  const request = work(transaction.objectStore(STORE));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

async function write(chat) {
  if (!chats.has(chat)) return; // deleted while it waited
  let record, refusal;
  await transact("readwrite", (store) => {
    const stored = store.get(chat.id);
    stored.onsuccess = () => {
      const wasChangedElsewhere = stored.result && stored.result.revision !== chat.revision;
      record = { ...chat, id: wasChangedElsewhere ? newId() : chat.id, revision: chat.revision + 1 };
      try {
        store.put(record);
      } catch (error) { // some browsers refuse at once, and not by aborting
        refusal = error;
      }
    };
    return stored;
  });
  if (refusal) throw refusal;
  const formerId = chat.id;
  chat.id = record.id;
  chat.revision = record.revision;
  unsaved.delete(chat);
  otherTabs.postMessage(chat.id);
  if (formerId !== chat.id) await read(formerId);
}

function inTurn(change) {
  lastSave = lastSave.then(change).then(
    () => unsaved.size === 0 && (byId("storage-error").textContent = ""),
    (error) => showStorageError("Chats", error),
  );
  return lastSave;
}

// Also tries again for the chats that could not be saved before.
async function writeUnsaved() {
  const failures = [];
  for (const chat of [...unsaved]) await write(chat).catch((error) => failures.push(error));
  if (failures.length > 0) throw failures[0];
}

export function saveChat(chat) {
  chat.updated = Date.now();
  chats.add(chat);
  return inTurn(() => {
    if (chats.has(chat)) unsaved.add(chat);
    return writeUnsaved();
  });
}

export function deleteChat(chat) {
  chats.delete(chat);
  return inTurn(async () => {
    unsaved.delete(chat);
    await transact("readwrite", (store) => store.delete(chat.id));
    otherTabs.postMessage(chat.id);
    await writeUnsaved();
  });
}

let isInUse = () => false;

// Takes over a record as another tab left it.
async function read(id) {
  const record = await transact("readonly", (store) => store.get(id));
  const chat = findChat(id);
  if (chat && (unsaved.has(chat) || isInUse(chat))) return;
  if (!record) chats.delete(chat);
  else if (chat) Object.assign(chat, record);
  else chats.add(record);
}

// A chat for which `isBusy` holds is left as this tab has it. `onChange` follows each change by another tab.
export async function startStorage(isBusy, onChange) {
  isInUse = isBusy;
  database = openDatabase();
  otherTabs.onmessage = (event) => inTurn(() => read(event.data)).then(onChange);
  addEventListener("beforeunload", (event) => unsaved.size > 0 && event.preventDefault());
  try {
    for (const record of await transact("readonly", (store) => store.getAll())) chats.add(record);
  } catch (error) {
    showStorageError("Chats", error);
  }
}
