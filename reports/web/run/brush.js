// A canvas that draws in the colours of the style sheet, sharply on any screen.

/** Of an average letter. Measuring each label would cost more than drawing it. */
const LETTER_WIDTH = 5.7;
const FEWEST_LETTERS = 5;

export class Brush {
  /** @param {HTMLElement} element */
  constructor(element) {
    this.canvas = /** @type {HTMLCanvasElement} */ (element);
    this.context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d", { alpha: false }));
    /** @type {Map<string, string>} */
    this.colours = new Map();
    this.filling = "";
  }

  /** Takes on the canvas's present size, and the present colours. */
  reset() {
    const { canvas, context } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    context.textBaseline = "middle";
    this.colours.clear();
    this.filling = "";
  }

  /** @param {string} name */
  colour(name) {
    const colour = this.colours.get(name) ?? getComputedStyle(this.canvas).getPropertyValue(`--${name}`);
    this.colours.set(name, colour);
    return colour;
  }

  /** @param {string} colour */
  dip(colour) {
    if (colour !== this.filling) this.context.fillStyle = this.colour(colour) || colour;
    this.filling = colour;
    return this.context;
  }

  /** @type {(colour: string, points: number[], dashes?: number[]) => void} */
  line(colour, [x1, y1, x2, y2], dashes = []) {
    const { context } = this;
    context.strokeStyle = this.colour(colour);
    context.setLineDash(dashes);
    context.beginPath();
    context.moveTo(x1, y1);
    context.lineTo(x2, y2);
    context.stroke();
  }

  /**
   * A dotted line that hangs below the labels between its ends.
   * @type {(colour: string, points: number[]) => void}
   */
  sag(colour, [x1, y1, x2, y2]) {
    const { context } = this;
    const low = Math.max(y1, y2) + Math.min((x2 - x1) / 4, 24);
    context.strokeStyle = this.colour(colour);
    context.setLineDash([2, 3]);
    context.beginPath();
    context.moveTo(x1, y1);
    context.bezierCurveTo(x1, low, x2, low, x2, y2);
    context.stroke();
  }

  /** @type {(colour: string, x: number, y: number, radius: number) => void} */
  disc(colour, x, y, radius) {
    const context = this.dip(colour);
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
  }

  /**
   * Cuts the text to the room, and draws nothing if too little is left.
   * @type {(colour: string, text: string, x: number, y: number, room?: number) => void}
   */
  write(colour, text, x, y, room = 1000) {
    const letters = Math.floor(room / LETTER_WIDTH);
    if (letters < Math.min(FEWEST_LETTERS, text.length)) return;
    this.dip(colour).fillText(text.length > letters ? `${text.slice(0, letters - 1)}…` : text, x, y + 0.5, room);
  }

  /** @param {string} text */
  widthOf(text) {
    return this.context.measureText(text).width;
  }
}
