// Python source, chains of source lines, and diffs.

import { h, prose } from "./dom.js";
import { place, shorten } from "./words.js";

const KEYWORDS = "and|as|assert|async|await|break|class|continue|def|del|elif|else|except|finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield";
const TOKENS = new RegExp([
  "(?<comment>#.*)",
  String.raw`(?<string>(?:\b[rbfu]{1,2})?(?:"""[^]*?"""|'''[^]*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'))`,
  String.raw`(?<keyword>\b(?:${KEYWORDS})\b)`,
  String.raw`(?<number>\b(?:\d[\d_.]*|None|True|False)\b)`,
].join("|"), "g");

/** For each line, its text with the tokens in spans. A string may run over several lines. */
export function highlight(lines) {
  const text = lines.join("\n");
  const result = [[]];
  const put = (part, kind) => part.split("\n").forEach((piece, index) => {
    if (index) result.push([]);
    if (piece) result.at(-1).push(kind ? h(`span.${kind}`, piece) : piece);
  });
  let done = 0;
  for (const match of text.matchAll(TOKENS)) {
    put(text.slice(done, match.index));
    put(match[0], Object.keys(match.groups).find((kind) => match.groups[kind]));
    done = match.index + match[0].length;
  }
  put(text.slice(done));
  return result;
}

export const placeLink = (page, at) => h("button.link.place", { onclick: () => page.showSource(at) }, place(at));

export const callTag = (kind) => h("span.tag", { sql: "SQL", redis: "Redis", http: "HTTP" }[kind] ?? kind);

const outside = ({ kind, call, part, data, guessed }) => h(".outside",
  h("p", callTag(kind), prose(` ${guessed ? "Probably from" : "From"} ${part}`)), h("code", call), data && h("code.data", data));

/** The lines that a value went through, with what each one saw. */
export function chainList(page, links) {
  return h("ol.chain.lines", links.map((link) => h("li",
    h(".where", placeLink(page, link), h("span.muted", link.function)),
    h(".did",
      h("code.code", highlight([link.source])),
      link.value && h("span.seen", { title: link.value }, link.expression && link.expression !== link.source && `${link.expression} = `, h("b", shorten(link.value, 44))),
      link.note && h("span.note", prose(link.note)),
      link.outside && outside(link.outside)))));
}

export function diffView(diff) {
  const files = [];
  const lines = diff.replace(/\n$/, "").split("\n");
  let [before, after, left] = [0, 0, 0];
  for (const line of lines) {
    const hunk = line.match(/^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))?/);
    if (hunk) {
      [before, after, left] = [Number(hunk[1]), Number(hunk[3]), Number(hunk[2] ?? 1) + Number(hunk[4] ?? 1)];
      if (files.at(-1)?.rows.length) files.at(-1).rows.push(h(".row.gap", "⋯"));
    } else if (left <= 0) {
      const name = line.slice(4).replace(/^[ab]\//, "");
      if (line.startsWith("--- ")) files.push({ name, rows: [] });
      if (line.startsWith("+++ ") && name !== "/dev/null" && files.length) files.at(-1).name = name;
    } else if (!line.startsWith("\\")) {
      const kind = { "+": "added", "-": "removed" }[line[0]] ?? "kept";
      left -= kind === "kept" ? 2 : 1;
      files.at(-1)?.rows.push(h(`.row.${kind}`,
        h("span.at", kind !== "added" && before++), h("span.at", kind !== "removed" && after++),
        h("span.sign", { added: "+", removed: "−" }[kind]), h("code.code", highlight([line.slice(1)]))));
    }
  }
  return files.map(({ name, rows }) => h(".card.diff", h(".file", name), h(".rows", { tabindex: 0 }, h("", rows))));
}
