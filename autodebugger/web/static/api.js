// The server's API; or, in an exported file, the answers that were put into it.

const KEY = "autodebugger.token";
const RETRY_MS = 1000;
const embedded = document.getElementById("exported");

export const exported = embedded && JSON.parse(embedded.textContent);
export class Unauthorized extends Error {}

/** Storage is refused in some private windows, and in a sandboxed frame. */
export function remembered(key, value) {
  try {
    if (value !== undefined) localStorage.setItem(key, value);
    return localStorage.getItem(key);
  } catch {
    return value ?? null;
  }
}

let token = remembered(KEY);
export const hasToken = () => Boolean(token);
export const setToken = (given) => (token = remembered(KEY, given.replace(/[^\x21-\x7e]/g, "")));

export async function request(path, { method = "GET", body, headers, signal } = {}) {
  let response;
  try {
    response = await fetch(`/api/${path}`, {
      method,
      signal,
      body: body && JSON.stringify(body),
      headers: { authorization: `Bearer ${token}`, ...(body && { "content-type": "application/json" }), ...headers },
    });
  } catch (error) {
    throw signal?.aborted ? error : new Error("The server does not answer. Is `autodebugger web` still running?");
  }
  if (response.ok) return response;
  const { error } = await response.json();
  if (response.status !== 401) throw Object.assign(new Error(error), { status: response.status });
  dispatchEvent(new Event("unauthorized"));
  throw new Unauthorized("The token is not this server's.");
}

export const get = async (path, signal) => (await request(path, { signal })).json();
export const post = async (path, body) => (await request(path, { method: "POST", body })).json();

/** Something of a run's, such as `recording`. */
export async function about(id, path) {
  if (!exported) return get(`runs/${id}/${path}`);
  if (path in exported.answers) return exported.answers[path];
  throw new Error("That is not in this exported file. `autodebugger web` may have it.");
}

/** Give each event of a run once, and each state, until `signal` says to stop. */
export async function follow(id, { onEvents, onState, onLink }, signal) {
  if (exported) {
    onEvents(exported.events);
    onState(exported.run);
    return;
  }
  let last = "";
  while (!signal.aborted) {
    // A browser has six connections to a server, so a tab that nobody sees gives up its own.
    const hidden = new AbortController();
    addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    try {
      if (!document.hidden || !last) {
        const options = { headers: { "last-event-id": last }, signal: AbortSignal.any([signal, hidden.signal]) };
        const response = await request(`runs/${id}/events?follow=true`, options);
        onLink(true);
        for await (const frames of framesOf(response)) {
          const events = frames.filter((frame) => frame.id).map((frame) => JSON.parse(frame.data));
          const state = frames.findLast((frame) => frame.event === "run");
          last = events.at(-1)?.id ?? last;
          if (events.length) onEvents(events);
          if (state) onState(JSON.parse(state.data));
        }
        onLink(false);
      }
    } catch (error) {
      if (error instanceof Unauthorized || signal.aborted) return;
      if (error.status < 500) throw error;
      if (!hidden.signal.aborted) onLink(false);
    } finally {
      hidden.abort();
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

async function* framesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const whole = (rest + read.value).split("\n\n");
    rest = whole.pop();
    const field = (line) => [line.slice(0, line.indexOf(":")), line.slice(line.indexOf(":") + 2)];
    yield whole.map((frame) => Object.fromEntries(frame.split("\n").map(field)));
  }
}
