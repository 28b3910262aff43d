// The live screen: the last part and the shift so far.

import { byId, fileName, gravest, localTime, make, showFacts, wholePart, why } from "./dom.js";
import { fetchPicture, Viewer } from "./viewer.js";

const VERDICTS = ["OK", "REVIEW", "NG", "ERROR"];
const viewer = new Viewer(byId("live-picture"));
let shown; // the id of the answer on the screen

function showBanner(verdict, text) {
  const banner = byId("live-verdict");
  banner.className = `banner ${verdict}`;
  banner.firstElementChild.textContent = verdict || "Ready";
  banner.lastElementChild.textContent = text;
}

async function showLast(last) {
  if (!last) {
    showBanner("", "No part has come yet.");
    showFacts(byId("live-facts"), { Part: "none yet" });
    const how = `curl --data-binary @part.png ${new URL("v1/inspect", location.href)}`;
    return viewer.show({ message: `Start the station with --watch FOLDER, or send it a picture: ${how}` });
  }
  const image = gravest(last);
  viewer.show(await fetchPicture(image, false), image.defects.filter((defect) => defect.box));
  const part = wholePart(last, last.verdict);
  showBanner(last.verdict, [why(last), part && `The whole part so far is ${part}`].filter(Boolean).join(". "));
  showFacts(byId("live-facts"), {
    Part: last.part,
    Lot: last.lot,
    File: fileName(image.name),
    Time: localTime(last.time),
    Record: make("a", { href: `#review/${image.id}` }, `No. ${last.id}`),
  });
}

function showShift({ since, verdicts, defects }) {
  const total = Object.values(verdicts).reduce((sum, count) => sum + count, 0);
  const start = new Date(since).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });
  byId("shift-title").textContent = `Yield since ${start}`;
  // Rounded down, so that 100% means that every part passed.
  byId("yield").textContent = total ? `${Math.floor((1000 * (verdicts.OK ?? 0)) / total) / 10}%` : "–";
  byId("yield-of").textContent = total ? `OK, of ${total}` : "no parts yet";
  const tile = (name) => make("div", { className: name }, make("strong", {}, verdicts[name] ?? 0), name);
  byId("shift-verdicts").replaceChildren(...VERDICTS.map(tile));
  const max = Math.max(...Object.values(defects));
  const bars = Object.entries(defects)
    .sort(([, first], [, second]) => second - first)
    .flatMap(([name, value]) => [make("span", {}, name), make("meter", { max, value }), make("strong", {}, value)]);
  byId("shift-defects").replaceChildren(...(bars.length ? bars : ["None"]));
}

export async function showLive({ last, shift, health }) {
  if (shown !== (last?.id ?? 0)) await showLast(last);
  shown = last?.id ?? 0;
  showShift(shift);
  byId("drift").textContent = health.drift;
}
