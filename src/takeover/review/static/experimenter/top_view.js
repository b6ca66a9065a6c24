// The view from above. It follows the ego, heading up, and zooms in as the hazard comes closer.
import { clamp, findSampleIndex, isInIntervals, MAX_SAMPLE_GAP_S, resetCanvas } from "./samples.js";

const COLORS = {
  ground: "#eef2ea",
  lane: "#c3c8ce",
  sidewalk: "#dfe2e6",
  mark: "white",
  ego: "#0072b2",
  hazard: "#e69f00",
  other: "#57606a",
  course: "#b3261e",
  text: "#1c2128",
};
const EGO_POSITION = 0.78; // as a fraction of the height, from the top
const RANGE_M = { minimum: 28, withoutHazard: 80, maximum: 180 }; // from the ego to the top edge
const HAZARD_RANGE_FACTOR = 1.3;
const MARK_DASHES_M = [3, 6];
const SCALE_BAR_LENGTHS_M = [50, 20, 10, 5];
const MAX_SCALE_BAR_PX = 70;
const MIN_BOX_PX = 5;
const COURSE_RING_MARGIN_PX = 4;
const PADDING_PX = 8;

/** Return the interpolated pose of `track`, and the time of its last sample, or null if it is absent at `timeS`. */
function interpolatePose(track, timeS) {
  const index = Math.max(findSampleIndex(track.times_s, timeS), 0);
  const sampleS = track.times_s[index];
  if (Math.abs(timeS - sampleS) > MAX_SAMPLE_GAP_S && track.role !== "ego") {
    return null;
  }
  const gapS = track.times_s[index + 1] - sampleS;
  const weight = gapS > 0 && gapS <= MAX_SAMPLE_GAP_S ? clamp((timeS - sampleS) / gapS, 0, 1) : 0;
  const interpolate = (values) => values[index] + (weight && weight * (values[index + 1] - values[index]));
  return { x: interpolate(track.x_m), y: interpolate(track.y_m), heading: interpolate(track.heading_rad), sampleS };
}

function createPath(points) {
  const path = new Path2D();
  for (const [x, y] of points) {
    path.lineTo(x, y);
  }
  return path;
}

/** Return the distance from the position `{x, y}` to a box. */
function computeBoxDistanceM({ x, y }, { minX, maxX, minY, maxY }) {
  return Math.hypot(x - clamp(x, minX, maxX), y - clamp(y, minY, maxY));
}

function createRoadShape({ kind, points }) {
  const xs = points.map(([x]) => x);
  const ys = points.map(([, y]) => y);
  const box = { minX: Math.min(...xs), maxX: Math.max(...xs), minY: Math.min(...ys), maxY: Math.max(...ys) };
  return { kind, box, path: createPath(points) };
}

/** Draws the `top_view` of a trial's detail on a canvas. */
export class TopView {
  #canvas;
  #tracks = [];
  #road = [];
  #egoPath;
  #timeS = 0;

  constructor(canvas) {
    this.#canvas = canvas;
    new ResizeObserver(() => this.#draw()).observe(canvas);
  }

  /** Replace the scene. It is drawn at the next `setCursor`. */
  setScene({ tracks, road }) {
    const [ego] = tracks;
    this.#tracks = tracks;
    this.#road = road.map(createRoadShape);
    this.#egoPath = ego && createPath(ego.x_m.map((x, index) => [x, ego.y_m[index]]));
  }

  setCursor(timeS) {
    this.#timeS = timeS;
    this.#draw();
  }

  #draw() {
    const context = resetCanvas(this.#canvas);
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    context.fillStyle = COLORS.ground;
    context.fillRect(0, 0, width, height);
    const actors = this.#tracks
      .map((track) => ({ track, pose: interpolatePose(track, this.#timeS) }))
      .filter(({ pose }) => pose);
    if (!actors.length) {
      context.fillStyle = COLORS.text;
      context.fillText("No positions were recorded.", PADDING_PX, height / 2);
      return;
    }
    const ego = actors[0].pose;
    const hazardDistanceM = Math.min(
      ...actors
        .filter(({ track }) => track.role === "hazard")
        .map(({ pose }) => Math.hypot(pose.x - ego.x, pose.y - ego.y)),
    );
    const rangeM = Number.isFinite(hazardDistanceM) ? hazardDistanceM * HAZARD_RANGE_FACTOR : RANGE_M.withoutHazard;
    const pixelsPerM = (EGO_POSITION * height) / clamp(rangeM, RANGE_M.minimum, RANGE_M.maximum);

    context.save();
    context.translate(width / 2, EGO_POSITION * height);
    context.scale(pixelsPerM, -pixelsPerM); // The world's y axis points up.
    context.rotate(Math.PI / 2 - ego.heading);
    context.translate(-ego.x, -ego.y);
    const radiusM = Math.hypot(width, height) / 2 / pixelsPerM;
    const aheadM = ((EGO_POSITION - 0.5) * height) / pixelsPerM;
    const center = { x: ego.x + aheadM * Math.cos(ego.heading), y: ego.y + aheadM * Math.sin(ego.heading) };
    const visibleRoad = this.#road.filter(({ box }) => computeBoxDistanceM(center, box) <= radiusM);
    this.#drawRoad(context, visibleRoad, pixelsPerM);
    for (const actor of actors.toReversed()) {
      this.#drawActor(context, actor, pixelsPerM);
    }
    context.restore();
    this.#drawScaleBar(context, pixelsPerM);
  }

  #drawRoad(context, shapes, pixelsPerM) {
    context.lineWidth = 1 / pixelsPerM;
    for (const { kind, path } of shapes) {
      const isSurface = kind === "lane" || kind === "sidewalk";
      context.strokeStyle = isSurface ? COLORS[kind] : COLORS.mark; // A surface's outline hides the seams.
      context.setLineDash(kind === "broken" ? MARK_DASHES_M : []);
      context.stroke(path);
      if (isSurface) {
        context.fillStyle = COLORS[kind];
        context.fill(path);
      }
    }
    context.setLineDash([]);
    context.strokeStyle = COLORS.ego;
    context.stroke(this.#egoPath);
  }

  #drawActor(context, { track, pose }, pixelsPerM) {
    const lengthM = Math.max(track.length_m, MIN_BOX_PX / pixelsPerM);
    const widthM = Math.max(track.width_m, MIN_BOX_PX / pixelsPerM);
    context.save();
    context.translate(pose.x, pose.y);
    context.rotate(pose.heading);
    context.fillStyle = COLORS[track.role];
    context.fillRect(-lengthM / 2, -widthM / 2, lengthM, widthM);
    if (isInIntervals(track.course_intervals_s, pose.sampleS)) {
      context.beginPath();
      context.arc(0, 0, Math.hypot(lengthM, widthM) / 2 + COURSE_RING_MARGIN_PX / pixelsPerM, 0, 2 * Math.PI);
      context.strokeStyle = COLORS.course;
      context.lineWidth = 2 / pixelsPerM;
      context.stroke();
    }
    context.restore();
  }

  #drawScaleBar(context, pixelsPerM) {
    const lengthM =
      SCALE_BAR_LENGTHS_M.find((candidateM) => candidateM * pixelsPerM <= MAX_SCALE_BAR_PX) ??
      SCALE_BAR_LENGTHS_M.at(-1);
    const y = this.#canvas.clientHeight - PADDING_PX;
    context.fillStyle = COLORS.text;
    context.fillRect(PADDING_PX, y, lengthM * pixelsPerM, 2);
    context.fillText(`${lengthM} m`, PADDING_PX, y - PADDING_PX / 2);
  }
}
