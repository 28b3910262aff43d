// Moving between the screens, and the alarms, which show on all of them.

import { call, changePerson, showPerson } from "./api.js";
import { byId, make, toast } from "./dom.js";
import { openHistory } from "./history.js";
import { showLive } from "./live.js";
import { openModel } from "./model.js";
import { openReview, tellWaiting } from "./review.js";

const POLL_MILLISECONDS = 500;
const SCREENS = { live: () => {}, review: openReview, history: openHistory, model: openModel };

function route() {
  const [wanted, id] = location.hash.slice(1).split("/");
  const screen = Object.hasOwn(SCREENS, wanted) ? wanted : "live";
  for (const name of Object.keys(SCREENS)) byId(name).hidden = name !== screen;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${screen}` ? "page" : null;
  return SCREENS[screen](Number(id));
}

function showAlarms(messages) {
  if (byId("alarms").textContent === messages.join("")) return; // a screen reader would say them again
  byId("alarms").replaceChildren(...messages.map((message) => make("p", {}, message)));
}

async function poll() {
  try {
    const live = await call("live");
    showAlarms(live.health.alarms.map((alarm) => `ALARM: ${alarm.message}`));
    Object.assign(byId("waiting"), { textContent: live.to_review, hidden: !live.to_review });
    if (!byId("live").hidden) await showLive(live);
    if (!byId("review").hidden) await tellWaiting(live.to_review);
    document.body.classList.remove("offline");
  } catch (error) {
    showAlarms([`NOT LIVE: ${error.message}`]);
    document.body.classList.add("offline");
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

addEventListener("unhandledrejection", (event) => toast(event.reason.message, true));
addEventListener("hashchange", route);
byId("person").onclick = changePerson;
showPerson();
route();
poll();
