// The review screen: one picture, what the model said of it, and a person's decision.

import { call, person } from "./api.js";
import {
  ask, byId, fileName, localTime, make, showFacts, toast, toggleButton, verdictTag, wholePart, why,
} from "./dom.js";
import { BoxEditor } from "./editor.js";
import { fetchPicture, Viewer } from "./viewer.js";

const UNKNOWN = "unknown";
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const BUTTON_KEYS = {
  g: "good", b: "bad", x: "unusable", s: "skip", u: "undo", z: "undo", a: "add-box", n: "new-class", h: "heat",
  p: "pan", delete: "delete-box", backspace: "delete-box", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", 0: "zoom-fit",
};

const viewer = new Viewer(byId("review-picture"));
const editor = new BoxEditor(viewer, showTools);
const skipped = new Set();
const saved = []; // the ids of this tab's reviews
let model;
let current = null; // the details of the image on the screen
let fromQueue = true; // or else it was opened by its link, and stays after a decision
let busy = false;
let loads = 0; // of two that overlap, the later one wins

const byBoxes = () => model.reviews_by === "boxes";
const standing = () => current.reviews.findLast((review) => !review.undone_by);

/** One step at a time: a key that is pressed twice must not decide on a picture that nobody has seen. */
function exclusive(action) {
  return async (...given) => {
    if (busy) return;
    busy = true;
    try {
      await action(...given);
    } finally {
      busy = false;
    }
  };
}

async function showImage(id) {
  const turn = ++loads;
  const [details, state] = await Promise.all([id ? call(`images/${id}`) : null, call("model")]);
  const [answer, picture] = details
    ? await Promise.all([call(`results/${details.result}`), fetchPicture(details.image, details.has_heat)])
    : [];
  if (turn !== loads) return;
  [current, model, editor.earlier] = [details, state, []];
  byId("review-none").hidden = Boolean(current);
  byId("review-one").hidden = !current;
  byId("undo-last").hidden = !saved.length;
  if (!current) return;
  const found = standing()?.boxes ?? current.image.defects.filter((defect) => defect.box);
  viewer.show(picture, found.map(({ label, box }) => ({ label, box })));
  editor.editable = current.kept && byBoxes();
  showRecord(answer);
  editor.choose(editor.editable && found.length ? 0 : -1);
}

async function showNext() {
  const { images } = await call("to-review");
  if (images.every((id) => skipped.has(id))) skipped.clear();
  await showImage(images.find((id) => !skipped.has(id)));
}

function showRecord(answer) {
  const { image } = current;
  byId("review-said").replaceChildren(verdictTag(image.verdict), " ", why(image));
  showFacts(byId("review-facts"), {
    Part: answer.part,
    "Whole part": wholePart(answer, image.verdict),
    Lot: answer.lot,
    File: fileName(image.name),
    Record: `No. ${answer.id}, ${localTime(answer.time)}`,
    Model: fromQueue ? "" : answer.model,
    Found: fromQueue ? "" : image.defects.map(({ label, score }) => `${label} ${score.toFixed(2)}`).join(", "),
  });
  const view = (other, index) =>
    toggleButton(other.id === image.id, () => (location.hash = `review/${other.id}`), `View ${index + 1}: ${other.verdict}`);
  byId("review-views").replaceChildren(...(answer.images.length > 1 ? answer.images.map(view) : []));
  byId("decided").hidden = !current.reviews.length;
  byId("decisions").replaceChildren(...current.reviews.map(describeReview));
}

function wordsFor({ decision, label, boxes }) {
  const labels = [...new Set(boxes.map((box) => box.label))].join(", ");
  return decision === "unusable" ? "can't tell" : (label ?? decision) + (labels && ` (${labels})`);
}

function describeReview(review) {
  const undone = review.undone_by ? `; undone by ${review.undone_by}` : "";
  const text = `${wordsFor(review)}: ${review.reviewer}, ${localTime(review.time)}${undone}`;
  return make("li", { className: undone && "undone" }, text);
}

function showTools() {
  if (!current) return;
  for (const element of document.querySelectorAll(".for-boxes")) element.hidden = !editor.editable;
  byId("class-tools").hidden = byId("unusable").hidden = !current.kept;
  byId("skip").hidden = !fromQueue;
  byId("heat").hidden = !current.has_heat;
  byId("delete-box").disabled = !editor.chosenBox;
  byId("undo").disabled = !editor.earlier.length && !reviewToUndo();
  const boxButton = ({ label }, index) =>
    toggleButton(index === viewer.chosen, () => editor.choose(index), `Box: ${label}`);
  byId("boxes").replaceChildren(...viewer.boxes.map(boxButton));

  const target = editor.chosenBox ? "chosen" : "next";
  byId("classes-title").textContent = byBoxes() ? `Class of the ${target} box` : "Which class is it?";
  const marked = byBoxes() ? (editor.chosenBox?.label ?? editor.label) : (standing()?.label ?? current.image.label);
  const classButton = (name, index) =>
    toggleButton(name === marked, () => pickClass(name), name, " ", index < 9 ? make("kbd", {}, index + 1) : "");
  const newButton = make("button", { id: "new-class", onclick: newClass }, "New class… ", make("kbd", {}, "N"));
  byId("classes").replaceChildren(...model.classes.map(classButton), newButton);
}

function pickClass(label) {
  return byBoxes() ? editor.name(label) : decide({ decision: "class", label });
}

async function newClass() {
  const typed = await ask("The name of the new class");
  if (!typed) return;
  const known = model.classes.find((name) => name.toLowerCase() === typed.toLowerCase());
  if (!known) model.classes.push(typed);
  await pickClass(known ?? typed);
}

const decide = exclusive(async (decision) => {
  const reviewer = await person();
  if (!reviewer) return;
  const review = await call(`images/${current.image.id}/reviews`, { reviewer, ...decision });
  saved.push(review.id);
  const unnamed = review.decision === "bad" && (!review.boxes.length || review.boxes.some((box) => box.label === UNKNOWN));
  toast(`Saved as ${wordsFor(review)}.${unnamed ? " To learn from it, each defect needs a box and a class." : ""}`);
  await (fromQueue ? showNext() : showImage(review.image));
});

const reviewToUndo = () => (fromQueue ? saved.at(-1) : standing()?.id);

/** First the changes to the boxes, then the decisions. */
const undo = exclusive(async () => {
  if (editor.earlier.length) return editor.undo();
  const [id, reviewer] = [reviewToUndo(), await person()];
  if (!id || !reviewer) return;
  const { image, reviews } = await call(`reviews/${id}/undo`, { reviewer });
  if (saved.includes(id)) saved.splice(saved.indexOf(id), 1);
  toast("The decision is undone.");
  await showImage(image.id);
  const { boxes } = reviews.find((review) => review.id === id);
  if (boxes.length && !standing()) {
    viewer.boxes = boxes; // what was drawn need not be drawn again
    editor.choose(0);
  }
});

function flip(button) {
  const pressed = button.getAttribute("aria-pressed") !== "true";
  button.setAttribute("aria-pressed", pressed);
  return pressed;
}

const actions = {
  good: () => decide({ decision: "good" }),
  bad: () => decide({ decision: "bad", boxes: viewer.boxes }),
  unusable: () => decide({ decision: "unusable" }),
  skip: exclusive(() => {
    skipped.add(current.image.id);
    return showNext();
  }),
  undo,
  "undo-last": undo,
  "add-box": () => editor.add(),
  "delete-box": () => editor.remove(),
  "zoom-in": () => viewer.zoom(1.5, focus()),
  "zoom-out": () => viewer.zoom(1 / 1.5),
  "zoom-fit": () => viewer.fit(),
  heat: () => (viewer.heat.style.display = flip(byId("heat")) ? "" : "none"),
  pan: () => (editor.panning = flip(byId("pan"))),
};
for (const [id, onclick] of Object.entries(actions)) byId(id).onclick = onclick;

/** Zooming goes towards the chosen box. */
function focus() {
  const box = editor.chosenBox?.box;
  return box ? [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2] : viewer.centre;
}

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (byId("review").hidden || byId("question").open || event.altKey) return;
  if ((event.ctrlKey || event.metaKey) && key !== "z") return;
  if (current && event.key in ARROWS) editor.nudge(...ARROWS[event.key], event.shiftKey);
  else if (event.repeat) return;
  else if (key === "c" && editor.editable) editor.choose((viewer.chosen + 1) % Math.max(viewer.boxes.length, 1));
  else if (key === "escape") editor.choose(-1);
  else if (current?.kept && model.classes[key - 1]) pickClass(model.classes[key - 1]);
  else if (key in BUTTON_KEYS) {
    const button = byId(BUTTON_KEYS[key] === "undo" && !current ? "undo-last" : BUTTON_KEYS[key]);
    if (button?.offsetParent) button.click();
  } else return;
  event.preventDefault();
});

/** With no id, the queue. */
export async function openReview(id) {
  [fromQueue, current] = [!id, null];
  byId("review-none").hidden = byId("review-one").hidden = true; // no key may decide on the picture of before
  await (id ? showImage(id) : showNext());
}

/** An empty screen fills by itself. */
export async function tellWaiting(count) {
  if (count && !byId("review-none").hidden) await exclusive(showNext)();
}
