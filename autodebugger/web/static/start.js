// The form that starts a run, and the demos.

import { get, post } from "./api.js";
import { action, fill, fold, h, icon, notice, prose } from "./dom.js";

const ROLES = ["diagnostician", "skeptic", "moderator"];
const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

function field(label, tag, attributes, hint) {
  const input = h(tag, { spellcheck: "false", autocomplete: "off", ...attributes });
  return h("label.field", h("span", label, hint && h("small", hint)), input);
}

function rightAnswer(text) {
  if (/^[1-5]\d\d$/.test(text)) return { expect_status: Number(text) };
  return /^[[{]/.test(text) ? { expect_json: text } : { expect_text: text };
}

function options() {
  const roles = h(".stack", { hidden: true },
    ROLES.map((role) => field(`${role[0].toUpperCase()}${role.slice(1)}'s model`, "input", { name: role, placeholder: "The same model" })));
  const modes = [["", "When stuck"], ["interactive", "Before each test"], ["automated", "Never"]];
  return h(".stack",
    field("Model", "input", { name: "leader", placeholder: "none" }, "provider/name, or none"),
    h("label.check", h("input", { type: "checkbox", name: "panel", onchange: (event) => (roles.hidden = !event.target.checked) }), "Debate in a panel of three"),
    roles,
    h(".pair",
      h("label.field", h("span", "Ask me"), h("select", { name: "mode" }, modes.map(([value, label]) => h("option", { value }, label)))),
      field("Budget", "input", { name: "budget", type: "number", min: 1, placeholder: "Default" }, "seconds")));
}

export function waysToStart(signal) {
  const request = h("fieldset.stack",
    field("Request that shows the bug", "textarea.mono", { name: "request", rows: 2, required: true, placeholder: "http://127.0.0.1:8000/orders/7" }, "URL or curl command"),
    field("What is wrong", "input", { name: "objective", placeholder: "The total leaves out the discount" }, "optional"),
    field("Right answer", "input.mono", { name: "expect", placeholder: '{"total": 90}' }, "status, JSON or text"),
    field("Requests that work", "textarea.mono", { name: "passing", rows: 1 }, "one a line, optional"));
  const incident = h("fieldset.stack", { hidden: true, disabled: true },
    field("What is happening", "textarea", { name: "incident", rows: 3, required: true, placeholder: "p99 of /orders is 2 s since the 14:00 deploy" }),
    field("Logs and metrics", "textarea.mono", { name: "files", rows: 2, placeholder: "/var/log/orders/*.log" }, "one path a line, optional"),
    field("Service, or a request that fails", "input.mono", { name: "service", placeholder: "http://127.0.0.1:8000" }, "optional"),
    field("Repo", "input.mono", { name: "repo", placeholder: "Where the server was started" }, "optional"));
  const kinds = { Request: request, Incident: incident };
  const settings = options();
  const failure = h(".failure");
  const submit = h("button.primary", "Investigate");
  const demos = h("ul.demos");

  function choose(chosen) {
    for (const part of Object.values(kinds)) part.hidden = part.disabled = part !== chosen;
    fill(failure);
  }

  const value = (name) => form.elements[name].value.trim();

  async function start(what) {
    const panel = form.elements.panel.checked;
    const models = Object.fromEntries(["leader", ...(panel ? ROLES : [])].map((role) => [role, value(role)]));
    const run = await post("runs", { ...what, panel, models, mode: value("mode") || null, budget: Number(value("budget")) || null });
    if (!signal.aborted) location.hash = `#/runs/${run.id}`;
  }

  function stated() {
    if (request.hidden) return { incident: value("incident"), url: value("service"), files: lines(value("files")), repo: value("repo") };
    const kind = /^(curl(\.exe)?|\$|\$session|Invoke-\w+)\s/i.test(value("request")) ? "curl" : "url";
    return { [kind]: value("request"), objective: value("objective"), passing: lines(value("passing")), ...rightAnswer(value("expect")) };
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.ariaBusy === "true") return;
    submit.ariaBusy = "true";
    fill(failure);
    await start(stated()).catch((error) => fill(failure, notice("bad", prose(error.message))));
    submit.ariaBusy = null;
  }

  const form = h("form.card.stack", { onsubmit, "aria-label": "New run" },
    h(".segments", { role: "radiogroup", "aria-label": "Start from" }, Object.entries(kinds).map(([label, part]) =>
      h("label", h("input", { type: "radio", name: "kind", checked: part === request, onchange: () => choose(part) }), label))),
    request, incident, fold(".options", "Models and limits", () => settings), failure, submit);
  form.querySelector(".folded").append(settings);

  get("setup", signal).then((setup) => {
    for (const [role, model] of Object.entries(setup.models)) if (model) form.elements[role].placeholder = model;
    fill(demos, setup.demos.map((demo) => h("li",
      action(".demo", [icon("play"), h("span", h("strong", demo.name), h("span", demo.summary))], () => start({ demo: demo.name })))));
  }, (error) => fill(demos, h("li", notice("bad", prose(error.message)))));

  return [h("section.start", h("h2", "New run"), form), h("section.try", h("h2", "Try a demo"), demos)];
}
