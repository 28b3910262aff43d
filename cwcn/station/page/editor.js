// Drawing, moving and sizing boxes on a viewer, by mouse, finger or key. Two fingers zoom and pan.

const LEAST_DRAG = 6; // pixels of the screen: anything less is a tap

export class BoxEditor {
  editable = false;
  panning = false;
  label = "unknown"; // for the next box
  earlier = []; // the boxes before each change
  pointers = new Map();
  drag = null;

  constructor(viewer, onChange) {
    Object.assign(this, { viewer, onChange });
    const { svg } = viewer;
    svg.onpointerdown = (event) => this.press(event);
    svg.onpointermove = (event) => this.move(event);
    svg.onpointerup = svg.onpointercancel = (event) => this.release(event);
    svg.onwheel = (event) => {
      event.preventDefault();
      viewer.zoom(event.deltaY < 0 ? 1.25 : 0.8, viewer.pointAt(event));
    };
  }

  get chosenBox() {
    return this.viewer.boxes[this.viewer.chosen];
  }

  choose(index) {
    this.viewer.chosen = index;
    this.viewer.draw();
    this.onChange();
  }

  remember() {
    this.earlier.push(structuredClone(this.viewer.boxes));
  }

  undo() {
    this.viewer.boxes = this.earlier.pop();
    this.choose(Math.min(this.viewer.chosen, this.viewer.boxes.length - 1));
  }

  /** In the middle of what is shown. */
  add() {
    const [[x, y], half] = [this.viewer.centre, Math.max(1, Math.min(...this.viewer.view.slice(2)) / 10)];
    this.remember();
    this.viewer.boxes.push({ label: this.label, box: this.moved([0, 0, 2 * half, 2 * half], x - half, y - half) });
    this.choose(this.viewer.boxes.length - 1);
  }

  remove() {
    if (!this.chosenBox) return;
    this.remember();
    this.viewer.boxes.splice(this.viewer.chosen, 1);
    this.choose(this.viewer.boxes.length - 1);
  }

  name(label) {
    this.label = label;
    if (this.chosenBox) {
      this.remember();
      this.chosenBox.label = label;
    }
    this.choose(this.viewer.chosen);
  }

  /** For the arrow keys. With no box chosen, they move the picture. */
  nudge(across, down, sizing) {
    const step = 8 * this.viewer.unit;
    if (!this.chosenBox) return this.viewer.pan(5 * across * step, 5 * down * step);
    this.remember();
    this.chosenBox.box = (sizing ? this.sized : this.moved).call(this, this.chosenBox.box, across * step, down * step);
    this.choose(this.viewer.chosen);
  }

  moved([x0, y0, x1, y1], across, down) {
    const [width, height] = this.viewer.size;
    across = Math.min(Math.max(across, -x0), width - x1);
    down = Math.min(Math.max(down, -y0), height - y1);
    return [x0 + across, y0 + down, x1 + across, y1 + down];
  }

  sized([x0, y0, x1, y1], across, down) {
    return this.between([x0, y0], [x1 + across, y1 + down]);
  }

  /** Inside the picture, and two pixels wide at least. */
  between(first, second) {
    const [[x0, x1], [y0, y1]] = this.viewer.size.map((side, axis) => {
      const low = Math.min(Math.max(Math.min(first[axis], second[axis]), 0), side - 2);
      return [low, Math.min(Math.max(first[axis], second[axis], low + 2), side)];
    });
    return [x0, y0, x1, y1];
  }

  press(event) {
    this.viewer.svg.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, event);
    if (this.drag?.began) this.undo(); // the first finger of a pinch is no drawing
    this.drag = null;
    if (!this.editable || this.panning || event.button || this.pointers.size > 1) return;
    const index = Number(event.target.closest("[data-box]")?.dataset.box ?? -1);
    const sizing = event.target.classList.contains("handle");
    this.drag = { start: this.viewer.pointAt(event), box: this.viewer.boxes[index]?.box, sizing, began: false };
    this.choose(index);
  }

  move(event) {
    const [before, { viewer }] = [this.pointers.get(event.pointerId), this];
    if (!before) return;
    this.pointers.set(event.pointerId, event);
    if (this.drag) return this.dragTo(viewer.pointAt(event));
    const other = [...this.pointers.values()].find((pointer) => pointer !== event);
    const apart = (pointer) => Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY) || 1;
    const step = viewer.unit / this.pointers.size;
    viewer.pan((before.clientX - event.clientX) * step, (before.clientY - event.clientY) * step);
    if (other) viewer.zoom(apart(event) / apart(before), viewer.pointAt(event));
  }

  dragTo(point) {
    const { drag, viewer } = this;
    const [across, down] = [point[0] - drag.start[0], point[1] - drag.start[1]];
    if (!drag.began) {
      if (Math.hypot(across, down) < LEAST_DRAG * viewer.unit) return;
      drag.began = true;
      this.remember();
      if (!drag.box) viewer.chosen = viewer.boxes.push({ label: this.label }) - 1;
    }
    if (!drag.box) this.chosenBox.box = this.between(drag.start, point);
    else this.chosenBox.box = drag.sizing ? this.sized(drag.box, across, down) : this.moved(drag.box, across, down);
    viewer.draw();
  }

  release(event) {
    this.pointers.delete(event.pointerId);
    this.drag = null;
    this.onChange();
  }
}
