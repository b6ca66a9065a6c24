// Our own drawing of the Self-Assessment Manikin (Bradley and Lang 1994). `level` runs from 0 to 1.
import { make } from "/shared/page.js";

const INK = { fill: "none", stroke: "#1c2128", "stroke-width": 1.6, "stroke-linecap": "round", "stroke-linejoin": "round" };

function figure(headHeight, ...features) {
  const shoulders = 3 + headHeight;
  return make("svg", { viewBox: "0 0 60 64", "aria-hidden": "true" }, make("g", INK,
    make("rect", { x: 30 - 0.58 * headHeight, y: 3, width: 1.16 * headHeight, height: headHeight, rx: 7 }),
    make("path", { d: `M6 62V${shoulders + 8}q0-8 8-8H46q8 0 8 8V62Z` }),
    features));
}

export function valence(level) {
  const smile = 2 * level - 1;
  const worry = 3.5 * Math.max(-smile, 0);
  return figure(38,
    [21, 39].map((cx) => make("circle", { cx, cy: 18, r: 1.7, fill: INK.stroke })),
    make("path", { d: `M16 ${11 + worry / 2}L25 ${11 - worry / 2}M44 ${11 + worry / 2}L35 ${11 - worry / 2}` }),
    make("path", { d: `M19 ${31 - 3.5 * smile}Q30 ${31 + 9 * smile} 41 ${31 - 3.5 * smile}`, "stroke-width": 2.2 }));
}

export function arousal(level) {
  const reach = 1.5 + 17 * level;
  const burst = Array.from({ length: 18 }, (_, n) => {
    const radius = n % 2 ? reach * (1 - 0.55 * level) : reach;
    return `${30 + 1.2 * radius * Math.sin((n * Math.PI) / 9)},${44 + 0.9 * radius * Math.cos((n * Math.PI) / 9)}`;
  });
  return figure(23,
    [24.5, 35.5].map((cx) => make("ellipse", { cx, cy: 12, rx: 2.8, ry: 0.1 + 3.2 * level })),
    make("path", { d: "M26 20.5H34" }),
    make("polygon", { points: burst.join(" "), fill: "#8c959f", "stroke-width": 1.1 }));
}
