// Talking to the server. A change waits in the outbox, in order, until it is known to be on disk.

const POLL_MS = 600;
const tab = crypto.randomUUID();
const outbox = JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]"); // outlives a reload
const listeners = [];
let sending = false;
let changesDone = 0;

export const server = { status: null, gone: false, refusal: "", results: {}, wantsResults: false, maxError: null };
export const unsaved = () => outbox;
export const onChange = (listener) => listeners.push(listener);
const changed = () => listeners.forEach((listener) => listener());
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Gives the reply, `{ error, final }`, or null if the server is gone.
export async function ask(name, body = {}) {
  const before = changesDone;
  let reply = null;
  try {
    const response = await fetch(`api/${name}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ tab, ...body }),
      priority: "high",
      signal: AbortSignal.timeout(15000),
    });
    reply = { ...(await response.json()), final: response.status === 400 };
  } catch {
    // It is shown below, and the caller tries again.
  }
  server.gone = !reply;
  if (reply?.status && before === changesDone) server.status = reply.status;
  changed();
  return reply;
}

// Resolves once the change is saved, or has been refused for good.
export function change(name, body) {
  return new Promise((resolve) => {
    outbox.push({ name, body, resolve });
    remember();
    send();
  });
}

export async function allSaved() {
  while (outbox.length) await pause(15);
}

function remember() {
  try {
    sessionStorage.setItem(location.pathname, JSON.stringify(outbox));
  } catch {
    // On a full disk, the outbox still lasts as long as the page.
  }
  changed();
}

async function send() {
  if (sending) return;
  sending = true;
  while (outbox.length) {
    const reply = await ask(outbox[0].name, outbox[0].body);
    server.refusal = reply?.error && !reply.final ? reply.error : "";
    if (!reply || server.refusal) {
      changed();
      await pause(POLL_MS);
      continue;
    }
    changesDone++;
    outbox.shift().resolve?.(reply);
    remember();
  }
  sending = false;
}

export async function connect() {
  addEventListener("beforeunload", (event) => outbox.length && event.preventDefault());
  send();
  for (;;) {
    const { wantsResults: results, maxError } = server;
    const reply = await ask("status", { results, max_error: maxError });
    if (maxError === server.maxError) server.results = reply?.results ?? {};
    changed();
    await pause(POLL_MS);
  }
}
