// Building the page. Text only ever goes in as text nodes, so no name can become markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function toggleButton(pressed, onclick, ...children) {
  const button = make("button", { onclick }, ...children);
  button.setAttribute("aria-pressed", pressed);
  return button;
}

export const verdictTag = (verdict) => make("span", { className: `tag ${verdict}` }, verdict);

export const localTime = (time) => new Date(time).toLocaleString();

export const fileName = (path) => path.split(/[\\/]/).pop();

/** Why a picture or a part got its verdict. A grader gives its class, and a reason only when it is in doubt. */
export function why({ reason, label, defects }) {
  if (!label || defects.some((defect) => defect.box)) return reason;
  return reason ? `${reason} (nearest class: ${label})` : label;
}

/** Where the rules group pictures into parts, and the part stands otherwise than this picture. */
export function wholePart({ part_verdict, part_reason }, verdict) {
  return part_verdict === verdict ? "" : `${part_verdict}: ${part_reason}`;
}

/** The picture that decided an answer. */
export const gravest = ({ images, verdict }) => images.find((image) => image.verdict === verdict) ?? images[0];

/** Fills a <dl>, and leaves out what is empty. */
export function showFacts(list, facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  list.replaceChildren(...known.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, value)]));
}

let toastTimer;

export function toast(message, failed = false) {
  Object.assign(byId("toast"), { textContent: message, hidden: false, className: failed ? "failed" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), failed ? 8000 : 3000);
}

/** Resolves to what was typed, or to "" if the person cancels. */
export function ask(question, { value = "", type = "text", maxLength = 80 } = {}) {
  const dialog = byId("question");
  if (dialog.open) return Promise.resolve("");
  const input = Object.assign(dialog.querySelector("input"), { type, value, maxLength });
  dialog.querySelector("span").textContent = question;
  dialog.returnValue = "";
  dialog.showModal();
  input.select();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue ? input.value.trim() : "")));
}
