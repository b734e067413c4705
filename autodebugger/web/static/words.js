// Numbers, times and states, as people read them.

import { h, icon } from "./dom.js";

const STATES = {
  fixed: ["good", "yes", "Fixed"],
  proposed: ["warn", "half", "Proposed"],
  diagnosed: ["info", "logo", "Diagnosed"],
  inconclusive: ["plain", "ask", "Inconclusive"],
  not_reproduced: ["plain", "skip", "Not reproduced"],
  running: ["info", "busy", "Running"],
  waiting: ["warn", "ask", "Needs you"],
  interrupted: ["warn", "pause", "Interrupted"],
  failed: ["bad", "no", "Failed"],
  confirmed: ["good", "yes", "Confirmed"],
  rejected: ["bad", "no", "Rejected"],
  active: ["info", "open", "Active"],
  passed: ["good", "yes", "Passed"],
  skipped: ["plain", "skip", "Skipped"],
};

export function state(name) {
  const [tone, mark, label] = STATES[name] ?? ["plain", "dot", spaced(name)];
  return { tone, mark, label };
}

export function badge(name) {
  const { tone, mark, label } = state(name);
  return h(`span.badge.${tone}`, icon(mark), label);
}

export const standing = (run) => (run.status === "finished" ? run.outcome : run.status);
export const isWorking = (run) => run.status === "running" || run.status === "waiting";
export const percent = (share) => `${Math.round(share * 100)}%`;
export const place = (at) => (at.line ? `${at.file}:${at.line}` : at.file);
export const folderName = (path) => path.split(/[\\/]/).pop();
export const counted = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export function spaced(name) {
  const words = String(name).replaceAll("_", " ");
  return words.charAt(0).toUpperCase() + words.slice(1);
}

export function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.5) return `${seconds.toFixed(seconds < 9.95 ? 1 : 0)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

export function cost(run) {
  if (!run.tokens) return run.model === "none" ? "No model" : "";
  return run.cost == null ? "Cost unknown" : `$${run.cost.toFixed(run.cost < 0.1 ? 4 : 2)}`;
}

export function when(moment) {
  const date = new Date(moment);
  const text = date.toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  return h("time", { datetime: date.toISOString(), title: date.toString() }, text);
}

/** A few of an object's plain fields, on one line. */
export function gist(data) {
  const isPlain = (value) => value !== "" && value != null && typeof value !== "object";
  const fields = Object.entries(data ?? {})
    .map(([name, value]) => [name, Array.isArray(value) && value.every(isPlain) ? value.join(", ") : value])
    .filter(([, value]) => isPlain(value));
  const parts = fields.map(([name, value], n) => (n === 0 && typeof value === "string" ? value : `${name}=${value}`));
  return shorten(parts.join("  "), 200);
}

/** In UTC, as in the findings' own sentences and in the report. */
export const clock = (time, parts = { timeStyle: "medium" }) => `${new Date(time).toLocaleString("en", { ...parts, timeZone: "UTC", hourCycle: "h23" })} UTC`;

/** The sentences of an approval, and the commands that it sets off by indenting. Any other question is exact as a whole. */
export function approvalParts(question) {
  // What is approved must be what is seen, so characters that hide or reorder text are spelled out.
  const text = question.replace(/[^\P{C}\n\t]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
  if (!/^[^\n]*:\n\n {4}/.test(text)) return [{ exact: true, text }];
  return text.replace(/\n\nRun it\?$/, "").split(/((?:\n {4}[^\n]*)+)/)
    .map((each, n) => (n % 2 ? { exact: true, text: each.replaceAll("\n    ", "\n").slice(1) } : { exact: false, text: each.trim() }))
    .filter((each) => each.text);
}
