// A trial's signals on one time axis, with zoom and pan. Times are seconds from the TOR; lengths are CSS pixels.
import { createElement } from "/shared/page.js";
import { clamp, findSampleIndex, formatNumber, isInIntervals, MAX_SAMPLE_GAP_S, resetCanvas } from "./samples.js";

const COLORS = {
  lines: ["#0072b2", "#d55e00"], // as .key-0 and .key-1 in experimenter.css
  text: "#1c2128",
  muted: "#57606a",
  background: "#f4f6f8",
  grid: "#e1e5ea",
  course: "#f6d3cf",
  ndrtSpan: "#fbe3b0",
  instruction: "#9a6700",
  takeover: "#1a7f37",
  cursor: "#b3261e",
};
const TEXT_HEIGHT = 9;
const LINE_WIDTH = 1.3;
const MARGIN = { left: 48, top: 50, bottom: 22 }; // The readout's padding in experimenter.css matches.
const PADDING = 4;
const LABEL_ROW_HEIGHT = 16;
const MARKER_RADIUS = 4;
const TICK_INTERVALS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 60];
const MIN_TICK_SPACING = 55;
const MIN_VIEW_DURATION_S = 0.5;
const INITIAL_PRE_TOR_S = 10;
const WHEEL_ZOOM_DISTANCE = 400; // Scrolling this far scales the view by e.
const DRAG_THRESHOLD = 4;

/** Return the index of the sample of `line` that applies at `timeS`, or -1 in a gap. */
function findValueIndex(line, timeS) {
  const index = findSampleIndex(line.times_s, timeS);
  return line.is_step || timeS - line.times_s[index] <= MAX_SAMPLE_GAP_S ? index : -1;
}

function formatValue(trace, line, timeS) {
  const value = line.values[findValueIndex(line, timeS)];
  if (value === undefined) {
    return "–";
  }
  return value === trace.cap ? `≥ ${value}` : formatNumber(value, trace.decimal_count);
}

/** Return the range of the values of `trace` from `startS` to `endS`, widened to its `min_range`. */
function computeAxisRange(trace, startS, endS) {
  let minimum = Infinity;
  let maximum = -Infinity;
  for (const line of trace.lines) {
    const lastIndex = findSampleIndex(line.times_s, endS);
    const startIndex = findValueIndex(line, startS);
    const firstIndex = startIndex >= 0 ? startIndex : findSampleIndex(line.times_s, startS) + 1;
    for (let index = firstIndex; index <= lastIndex; index += 1) {
      minimum = Math.min(minimum, line.values[index]);
      maximum = Math.max(maximum, line.values[index]);
    }
  }
  if (minimum > maximum) {
    return { minimum: 0, maximum: trace.cap ?? trace.min_range };
  }
  const margin = Math.max(trace.min_range - (maximum - minimum), 0) / 2;
  const lowerLimit = minimum >= 0 ? Math.max(minimum - margin, 0) : minimum - margin;
  return { minimum: lowerLimit, maximum: Math.max(maximum, lowerLimit + trace.min_range) };
}

/** Return the number of text rows beside `trace`, to which the height of its plot is proportional. */
function countReadoutRows(trace) {
  return 1 + trace.lines.length + (trace.course_intervals_s ? 1 : 0);
}

function formatCourse(trace, timeS) {
  const [line] = trace.lines;
  const sampleS = line.times_s[findValueIndex(line, timeS)];
  if (sampleS === undefined) {
    return "–";
  }
  return isInIntervals(trace.course_intervals_s, sampleS) ? "yes" : "no";
}

/** Return the text of each `output` of `createReadout(trace)` at `timeS`. */
function formatValues(trace, timeS) {
  const values = trace.lines.map((line) => formatValue(trace, line, timeS));
  return trace.course_intervals_s ? [...values, formatCourse(trace, timeS)] : values;
}

function createReadoutRow(name, colorKey) {
  const label = createElement("span", { class: `key key-${colorKey}` }, name);
  return createElement("div", { "data-line": name }, label, createElement("output", { "aria-live": "off" }));
}

function createReadout(trace) {
  const section = createElement(
    "section",
    {},
    createElement("b", {}, trace.title),
    trace.lines.map((line, index) => createReadoutRow(line.name, index)),
    trace.course_intervals_s && createReadoutRow("collision course", "course"),
  );
  section.style.flexGrow = countReadoutRows(trace);
  return section;
}

/** Draws a trial's detail on a canvas, and writes the values at the cursor beside it. */
export class Timeline {
  #canvas;
  #readout;
  #context;
  #detail;
  #annotations;
  #cursorS = 0;
  #viewStartS;
  #viewDurationS;
  #drag;
  #isDrawScheduled = false;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {HTMLElement} readout Gets a section per trace.
   * @param {(timeS: number) => void} onSeek Called with the time of a click.
   */
  constructor(canvas, readout, onSeek) {
    this.#canvas = canvas;
    this.#readout = readout;
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.scaleView(Math.exp(event.deltaY / WHEEL_ZOOM_DISTANCE), this.#toTime(event.offsetX));
    };
    canvas.onpointerdown = (event) => {
      this.#drag = { startX: event.offsetX, timeS: this.#toTime(event.offsetX), hasMoved: false };
    };
    canvas.onpointermove = (event) => this.#panView(event);
    canvas.onpointerup = () => {
      if (this.#detail && this.#drag && !this.#drag.hasMoved) {
        onSeek(this.#drag.timeS);
      }
      this.#drag = undefined;
    };
    new ResizeObserver(() => this.#draw()).observe(canvas);
  }

  /** Move the cursor to `timeS`, and pan to it if it is out of view. */
  setCursor(timeS) {
    this.#cursorS = timeS;
    const values = this.#detail.traces.flatMap((trace) => formatValues(trace, timeS));
    for (const [index, output] of this.#readout.querySelectorAll("output").entries()) {
      output.textContent = values[index];
    }
    const isInView = this.#viewStartS <= timeS && timeS <= this.#viewEndS;
    this.#setView(isInView ? this.#viewStartS : timeS - this.#viewDurationS / 2, this.#viewDurationS);
  }

  /**
   * Show what a correction can change. Call this before the first `setTrial`.
   * @param {{span: object, takeover: ?object, automatic_takeover: ?object, hands_on_s: ?number}} annotations
   */
  setAnnotations(annotations) {
    this.#annotations = annotations;
    this.#scheduleDraw();
  }

  /** Show another trial, from shortly before its TOR. */
  setTrial(detail) {
    this.#detail = detail;
    this.#readout.replaceChildren(...detail.traces.map(createReadout));
    this.#setView(-INITIAL_PRE_TOR_S, detail.span_s[1] + INITIAL_PRE_TOR_S);
  }

  showWholeTrial() {
    if (this.#detail) {
      this.#setView(this.#detail.span_s[0], Infinity);
    }
  }

  /** Multiply the visible duration by `factor`, with `anchorS` at a fixed position. */
  scaleView(factor, anchorS = this.#cursorS) {
    if (this.#detail) {
      const scale = Math.max(factor, MIN_VIEW_DURATION_S / this.#viewDurationS);
      this.#setView(anchorS - (anchorS - this.#viewStartS) * scale, this.#viewDurationS * scale);
    }
  }

  get #viewEndS() {
    return this.#viewStartS + this.#viewDurationS;
  }

  get #plotWidth() {
    return this.#canvas.clientWidth - MARGIN.left;
  }

  get #plotBottom() {
    return this.#canvas.clientHeight - MARGIN.bottom;
  }

  #toTime(x) {
    return this.#viewStartS + ((x - MARGIN.left) / this.#plotWidth) * this.#viewDurationS;
  }

  #toX(timeS) {
    return MARGIN.left + ((timeS - this.#viewStartS) / this.#viewDurationS) * this.#plotWidth;
  }

  #setView(startS, durationS) {
    const [firstS, lastS] = this.#detail.span_s;
    this.#viewDurationS = Math.max(Math.min(durationS, lastS - firstS), MIN_VIEW_DURATION_S);
    this.#viewStartS = clamp(startS, firstS, lastS - this.#viewDurationS);
    this.#scheduleDraw();
  }

  #panView({ buttons, offsetX }) {
    if (!this.#detail || !this.#drag || !buttons) {
      return;
    }
    this.#drag.hasMoved ||= Math.abs(offsetX - this.#drag.startX) > DRAG_THRESHOLD;
    if (this.#drag.hasMoved) {
      this.#setView(this.#viewStartS + this.#drag.timeS - this.#toTime(offsetX), this.#viewDurationS);
    }
  }

  /** Return the trace, value range and vertical extent of each stacked plot. */
  #layOutPlots() {
    const { traces } = this.#detail;
    const rowCount = traces.reduce((sum, trace) => sum + countReadoutRows(trace), 0);
    let bottom = MARGIN.top;
    return traces.map((trace) => {
      const top = bottom;
      bottom += ((this.#plotBottom - MARGIN.top) * countReadoutRows(trace)) / rowCount;
      const range = computeAxisRange(trace, this.#viewStartS, this.#viewEndS);
      return { trace, ...range, top: top + PADDING, height: bottom - top - 2 * PADDING };
    });
  }

  /** Draw once after the current task's changes. */
  #scheduleDraw() {
    if (!this.#isDrawScheduled) {
      this.#isDrawScheduled = true;
      queueMicrotask(() => {
        this.#isDrawScheduled = false;
        this.#draw();
      });
    }
  }

  #draw() {
    if (!this.#detail) {
      return;
    }
    const context = resetCanvas(this.#canvas);
    this.#context = context;
    const plots = this.#layOutPlots();
    for (const plot of plots) {
      this.#drawAxes(plot);
    }
    context.rect(MARGIN.left, 0, this.#plotWidth, this.#canvas.clientHeight);
    context.clip();
    for (const plot of plots) {
      this.#drawCourseIntervals(plot);
    }
    this.#drawTimeGrid();
    this.#drawNdrtSpan();
    this.#drawEvents();
    for (const plot of plots) {
      this.#drawLines(plot);
      this.#drawInputs(plot);
    }
    this.#drawVerticalLine(this.#cursorS, COLORS.cursor, MARGIN.top);
    this.#describePlots(plots);
  }

  /** Give the canvas a text alternative with the ranges of its axes. */
  #describePlots(plots) {
    const formatRange = (minimum, maximum) => `${formatNumber(minimum, 2)} to ${formatNumber(maximum, 2)}`;
    const ranges = plots.map(({ trace, minimum, maximum }) => `${trace.title}: ${formatRange(minimum, maximum)}`);
    this.#canvas.ariaLabel = [`Time (s): ${formatRange(this.#viewStartS, this.#viewEndS)}`, ...ranges].join("; ");
  }

  #drawText(text, x, y, color, alignment = "left") {
    this.#context.fillStyle = color;
    this.#context.textAlign = alignment;
    this.#context.fillText(text, x, y);
  }

  #drawVerticalLine(timeS, color, top) {
    this.#context.fillStyle = color;
    this.#context.fillRect(this.#toX(timeS) - 0.5, top, 1, this.#plotBottom - top);
  }

  #drawAxes({ trace, minimum, maximum, top, height }) {
    const decimalCount = maximum - minimum >= 10 ? 0 : Math.min(trace.decimal_count, maximum - minimum >= 1 ? 1 : 2);
    const x = MARGIN.left - PADDING;
    this.#drawText(formatNumber(maximum, decimalCount), x, top + TEXT_HEIGHT, COLORS.muted, "right");
    this.#drawText(formatNumber(minimum, decimalCount), x, top + height, COLORS.muted, "right");
    this.#context.fillStyle = COLORS.background;
    this.#context.fillRect(MARGIN.left, top, this.#plotWidth, height);
  }

  #drawCourseIntervals({ trace, top, height }) {
    this.#context.fillStyle = COLORS.course;
    for (const [firstS, lastS] of trace.course_intervals_s ?? []) {
      this.#context.fillRect(this.#toX(firstS) - 1, top, this.#toX(lastS) - this.#toX(firstS) + 2, height);
    }
  }

  #drawTimeGrid() {
    const minIntervalS = (MIN_TICK_SPACING / this.#plotWidth) * this.#viewDurationS;
    const intervalS = TICK_INTERVALS_S.find((candidateS) => candidateS > minIntervalS) ?? TICK_INTERVALS_S.at(-1);
    const labelY = this.#canvas.clientHeight - 2 * PADDING;
    for (let tick = Math.ceil(this.#viewStartS / intervalS); tick * intervalS <= this.#viewEndS; tick += 1) {
      const timeS = tick * intervalS;
      const label = `${formatNumber(timeS, intervalS < 1 ? 1 : 0)} s`;
      const halfWidth = this.#context.measureText(label).width / 2;
      const x = clamp(this.#toX(timeS), MARGIN.left + halfWidth, this.#canvas.clientWidth - halfWidth);
      this.#drawVerticalLine(timeS, COLORS.grid, MARGIN.top);
      this.#drawText(label, x, labelY, COLORS.muted, "center");
    }
  }

  #drawNdrtSpan() {
    const { ndrt, from_s: fromS, to_s: toS } = this.#annotations.span;
    const left = this.#toX(fromS);
    this.#context.fillStyle = COLORS.ndrtSpan;
    this.#context.fillRect(left, 0, this.#toX(toS) - left, LABEL_ROW_HEIGHT);
    if (toS >= this.#viewStartS) {
      this.#drawText(ndrt, Math.max(left, MARGIN.left) + PADDING, LABEL_ROW_HEIGHT - PADDING, COLORS.text);
    }
  }

  /** Draw a line with its label in `row` (1 or 2). The label changes sides if the plot's edge would cut it. */
  #drawEvent(timeS, label, color, row, prefersLeft = false) {
    if (timeS < this.#viewStartS || timeS > this.#viewEndS + MAX_SAMPLE_GAP_S) {
      return;
    }
    const x = this.#toX(timeS);
    const width = this.#context.measureText(label).width + PADDING;
    const isLeft = prefersLeft ? x - width >= MARGIN.left : x + width > this.#canvas.clientWidth;
    const y = (row + 1) * LABEL_ROW_HEIGHT - PADDING;
    this.#drawVerticalLine(timeS, color, row * LABEL_ROW_HEIGHT + PADDING);
    const left = isLeft ? x - width : x + PADDING;
    this.#context.fillStyle = "white"; // hides the line of an earlier event
    this.#context.fillRect(left, y - TEXT_HEIGHT - 1, width - PADDING, TEXT_HEIGHT + PADDING);
    this.#drawText(label, left, y, color);
  }

  #drawEvents() {
    const { takeover, automatic_takeover: automatic, hands_on_s: handsOnS } = this.#annotations;
    for (const { time_s: timeS, ndrt } of this.#detail.instructions) {
      this.#drawEvent(timeS, `told: ${ndrt}`, COLORS.instruction, 2);
    }
    for (const [name, timeS] of Object.entries(this.#detail.event_times_s)) {
      this.#drawEvent(timeS, name, COLORS.muted, timeS === 0 ? 1 : 2, timeS === 0);
    }
    if (automatic && automatic.time_s !== takeover?.time_s) {
      this.#drawEvent(automatic.time_s, "automatic", COLORS.muted, 2, true);
    }
    if (handsOnS !== null) {
      this.#drawEvent(handsOnS, "hands on", COLORS.takeover, 2);
    }
    if (takeover) {
      this.#drawEvent(takeover.time_s, `takeover: ${takeover.method ?? "no input named"}`, COLORS.takeover, 1);
    }
  }

  #drawLines({ trace, minimum, maximum, top, height }) {
    const context = this.#context;
    const toY = (value) => top + height * (1 - (value - minimum) / (maximum - minimum));
    context.save();
    context.beginPath();
    context.rect(MARGIN.left, top - LINE_WIDTH, this.#plotWidth, height + 2 * LINE_WIDTH);
    context.clip();
    context.lineWidth = LINE_WIDTH;
    for (const [lineIndex, { times_s: timesS, values, is_step: isStep }] of trace.lines.entries()) {
      const firstIndex = Math.max(findSampleIndex(timesS, this.#viewStartS), 0);
      const lastIndex = Math.min(findSampleIndex(timesS, this.#viewEndS) + 1, timesS.length - 1);
      context.beginPath();
      for (let index = firstIndex; index <= lastIndex; index += 1) {
        const y = toY(values[index]);
        if (isStep || timesS[index] - timesS[index - 1] <= MAX_SAMPLE_GAP_S) {
          context.lineTo(this.#toX(timesS[index]), y);
        } else {
          context.moveTo(this.#toX(timesS[index]), y);
        }
        if (isStep) {
          context.lineTo(this.#toX(timesS[index + 1] ?? this.#viewEndS), y);
        }
      }
      context.strokeStyle = COLORS.lines[lineIndex];
      context.stroke();
    }
    context.restore();
  }

  /** Mark each input of the plot's control with a ring, and the one that took over with a disc. */
  #drawInputs({ trace, top }) {
    const { takeover } = this.#annotations;
    const context = this.#context;
    for (const input of [...this.#annotations.inputs, takeover]) {
      if (input?.method && input.method === trace.takeover_method) {
        context.beginPath();
        context.arc(this.#toX(input.time_s), top + MARKER_RADIUS, MARKER_RADIUS, 0, 2 * Math.PI);
        context.fillStyle = input === takeover ? COLORS.takeover : "white";
        context.strokeStyle = COLORS.takeover;
        context.fill();
        context.stroke();
      }
    }
  }
}
