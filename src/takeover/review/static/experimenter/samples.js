// Look-ups in sampled signals, and the utilities that draw them. Times are seconds from the TOR.

export const TIME_TOLERANCE_S = 1e-5;
export const MAX_SAMPLE_GAP_S = 0.35; // A signal has no value in a longer gap.

/** Return the index of the last of the sorted `timesS` at or before `timeS`, or -1. */
export function findSampleIndex(timesS, timeS) {
  let low = 0;
  let high = timesS.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timesS[middle] <= timeS + TIME_TOLERANCE_S) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low - 1;
}

/** Return whether `timeS` is in one of `intervalsS`, each `[first, last]`. */
export function isInIntervals(intervalsS, timeS) {
  return intervalsS.some(([firstS, lastS]) => firstS - TIME_TOLERANCE_S <= timeS && timeS <= lastS + TIME_TOLERANCE_S);
}

/** Return `value`, limited to the range from `minimum` to `maximum`. */
export function clamp(value, minimum, maximum) {
  return Math.max(minimum, Math.min(value, maximum));
}

/** Format `value` with a typographic minus sign, and never as a negative zero. */
export function formatNumber(value, decimalCount) {
  const digits = Math.abs(value).toFixed(decimalCount);
  return value < 0 && Number(digits) !== 0 ? `−${digits}` : digits;
}

/** Size the bitmap of `canvas` to its element, and return its cleared context, whose unit is the CSS pixel. */
export function resetCanvas(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) {
    Object.assign(canvas, { width, height });
  }
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  return context;
}
