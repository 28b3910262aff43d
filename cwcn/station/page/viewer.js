// A picture with its heat map and boxes. The SVG's units are the picture's own pixels.

import { request } from "./api.js";
import { make } from "./dom.js";

const HEAT_COLOUR = [255, 60, 0];
const MOST_ZOOM = 40;

function svgElement(tag, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** The grey map as a tint whose opacity is the heat. */
async function tint(blob) {
  const grey = await createImageBitmap(blob);
  const canvas = make("canvas", { width: grey.width, height: grey.height });
  const pen = canvas.getContext("2d");
  pen.drawImage(grey, 0, 0);
  const pixels = pen.getImageData(0, 0, grey.width, grey.height);
  for (let at = 0; at < pixels.data.length; at += 4) pixels.data.set([...HEAT_COLOUR, 0.35 * pixels.data[at]], at);
  pen.putImageData(pixels, 0, 0);
  return canvas.toDataURL();
}

/** What `Viewer.show` takes. It is fetched first, so that a verdict never stands beside another part's picture. */
export async function fetchPicture(image, withHeat) {
  const blobOf = async (what) => (await request(`images/${image.id}/${what}`)).blob();
  if (!image.width) return { message: "This picture could not be read." };
  const [blob, heat] = await Promise.all([
    blobOf("picture").catch(() => null),
    withHeat ? blobOf("heat").then(tint, () => null) : null,
  ]);
  return blob ? { blob, heat, size: [image.width, image.height] } : { message: "This picture was not kept." };
}

export class Viewer {
  size = [1, 1];
  boxes = [];
  chosen = -1;

  constructor(container) {
    this.picture = svgElement("image", { class: "picture", width: 1, height: 1, preserveAspectRatio: "none" });
    this.heat = svgElement("image", { preserveAspectRatio: "none" });
    this.marks = svgElement("g");
    this.svg = svgElement("svg");
    this.svg.append(this.picture, this.heat, this.marks);
    this.message = make("p", { className: "empty" });
    container.append(this.svg, this.message);
    new ResizeObserver(() => this.draw()).observe(container);
  }

  show({ blob, heat, size = [1, 1], message = "" }, boxes = []) {
    URL.revokeObjectURL(this.picture.getAttribute("href"));
    for (const [layer, source] of [[this.picture, blob && URL.createObjectURL(blob)], [this.heat, heat]]) {
      layer.setAttribute("width", size[0]);
      layer.setAttribute("height", size[1]);
      layer.setAttribute("href", source || "data:,");
      layer.setAttribute("visibility", source ? "visible" : "hidden");
    }
    this.svg.style.display = blob ? "" : "none";
    this.message.textContent = message;
    Object.assign(this, { size, boxes, chosen: -1 });
    this.fit();
  }

  fit() {
    this.setView([0, 0, ...this.size]);
  }

  setView([x, y, width, height]) {
    const within = (start, length, whole) => Math.min(Math.max(start, -length / 2), whole - length / 2);
    this.view = [within(x, width, this.size[0]), within(y, height, this.size[1]), width, height];
    this.svg.setAttribute("viewBox", this.view.join(" "));
    this.draw();
  }

  get centre() {
    const [x, y, width, height] = this.view;
    return [x + width / 2, y + height / 2];
  }

  /** The point (x, y) of the picture stays where it is on the screen. */
  zoom(factor, [x, y] = this.centre) {
    const [left, top, width, height] = this.view;
    if (width / factor >= this.size[0]) return this.fit();
    factor = Math.min(factor, (width * MOST_ZOOM) / this.size[0]);
    this.setView([x - (x - left) / factor, y - (y - top) / factor, width / factor, height / factor]);
  }

  pan(across, down) {
    const [x, y, width, height] = this.view;
    this.setView([x + across, y + down, width, height]);
  }

  /** How many of the picture's pixels one of the screen's covers. */
  get unit() {
    return 1 / (this.svg.getScreenCTM()?.a || 1);
  }

  pointAt({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    return [x, y];
  }

  draw() {
    const unit = this.unit;
    const groups = this.boxes.map(({ label, box: [x0, y0, x1, y1] }, index) => {
      const group = svgElement("g", { "data-box": index, class: index === this.chosen ? "chosen" : "" });
      const caption = svgElement("text", { x: x0, y: y0 > 24 * unit ? y0 - 8 * unit : y1 + 22 * unit });
      caption.setAttribute("font-size", 18 * unit);
      caption.textContent = label;
      group.append(svgElement("rect", { class: "box", x: x0, y: y0, width: x1 - x0, height: y1 - y0 }), caption);
      // Outside the corner, so that a small box can still be taken by its middle.
      const handle = { class: "handle", cx: x1 + 8 * unit, cy: y1 + 8 * unit, r: 13 * unit };
      if (index === this.chosen) group.append(svgElement("circle", handle));
      return group;
    });
    this.marks.replaceChildren(...groups);
  }
}
