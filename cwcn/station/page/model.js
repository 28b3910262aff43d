// The model screen: what runs, switching it, and what has happened.

import { call, person } from "./api.js";
import { byId, localTime, make, showFacts, toast } from "./dom.js";

export async function openModel() {
  const [model, events] = await Promise.all([call("model"), call("events")]);
  showFacts(byId("model-facts"), {
    Name: model.name,
    Identity: model.model,
    Thresholds: model.calibrated ? "calibrated" : "not calibrated on held-out parts",
  });
  const others = model.available.filter((name) => name !== model.name);
  byId("model-folder").textContent = others.length
    ? `From ${model.folder}. The line goes on while the model loads.`
    : `Put a run folder or an exported .onnx file in ${model.folder}, and it will be listed here.`;
  byId("models").replaceChildren(...others.map((name) => make("option", { value: name }, name)));
  byId("models").hidden = byId("switch").hidden = !others.length;
  Object.assign(byId("switch-back"), { hidden: !model.previous, textContent: `Undo: back to ${model.previous}` });
  const row = ({ time, kind, message }) =>
    make("tr", {}, make("td", {}, localTime(time)), make("td", {}, kind === "alarm" ? `Alarm: ${message}` : message));
  byId("events").replaceChildren(...events.map(row));
}

async function change(button, path, body) {
  const name = await person();
  if (!name) return;
  button.disabled = true;
  try {
    toast("Loading the model…");
    toast(`Now running ${(await call(path, { person: name, ...body })).name}.`);
  } finally {
    button.disabled = false;
  }
  await openModel();
}

byId("switch").onclick = () => change(byId("switch"), "model", { name: byId("models").value });
byId("switch-back").onclick = () => change(byId("switch-back"), "model/undo");
