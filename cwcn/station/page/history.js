// The history screen: searching the record.

import { call, request } from "./api.js";
import { byId, fileName, gravest, localTime, make, verdictTag, why } from "./dom.js";

const PAGE = 50;
let filters = new URLSearchParams();
let oldest;

/** Dates are the browser's own days, and the last one counts whole. */
function readFilters() {
  const given = new URLSearchParams();
  for (const [name, value] of new FormData(byId("search"))) {
    if (!value.trim()) continue;
    const day = new Date(`${value}T00:00`);
    if (name === "until") day.setDate(day.getDate() + 1);
    given.set(name, ["since", "until"].includes(name) ? day.toISOString() : value.trim());
  }
  return given;
}

function row(answer) {
  const image = gravest(answer);
  const link = make("a", { href: `#review/${image.id}` }, answer.id);
  const part = answer.part || make("span", { className: "hint" }, fileName(image.name));
  const cells = [link, localTime(answer.time), verdictTag(answer.verdict), part, answer.lot, why(answer)];
  return make("tr", { onclick: () => (location.hash = link.hash) }, ...cells.map((cell) => make("td", {}, cell)));
}

async function showPage(before) {
  const answers = await call(`results?${filters}&limit=${PAGE}${before ? `&before=${before}` : ""}`);
  byId("results")[before ? "append" : "replaceChildren"](...answers.map(row));
  oldest = answers.at(-1)?.id;
  byId("older").hidden = answers.length < PAGE;
  byId("no-results").hidden = byId("results").rows.length > 0;
  byId("no-results").textContent = String(filters)
    ? "Nothing matches. A part or a lot must be spelt whole."
    : "The record is empty: no part has come yet.";
}

export function openHistory() {
  filters = readFilters();
  return showPage();
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  openHistory();
};
byId("older").onclick = () => showPage(oldest);
byId("export").onclick = async () => {
  const href = URL.createObjectURL(await (await request(`results.csv?${readFilters()}`)).blob());
  make("a", { href, download: "record.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
};
