/** Line icons on a grid of 16. */

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";

const PATHS = {
  alert: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  bolt: "M9 1.5l-6 7.5h4.5l-.5 5.5l6-7.5h-4.5z",
  check: "M3 8.5l3.5 3.5l6.5-8",
  clock: `${RING}M8 4.5v3.5l2.25 1.5`,
  cross: "M4 4l8 8M12 4l-8 8",
  dot: "M8 6.5a1.5 1.5 0 1 0 0 3a1.5 1.5 0 0 0 0-3",
  down: "M4 6l4 4l4-4",
  download: "M8 2v8.5M4.5 7l3.5 3.5l3.5-3.5M2.5 13.5h11",
  eye: "M1.5 8q2.5-4.5 6.5-4.5t6.5 4.5q-2.5 4.5-6.5 4.5t-6.5-4.5M8 6.5a1.5 1.5 0 1 0 0 3a1.5 1.5 0 0 0 0-3",
  flag: "M3.5 14v-11.5h9l-2 3l2 3h-9",
  fork: "M4.5 2.5v11M11.5 2.5v2q0 3.5-3.5 3.5t-3.5 3",
  info: `${RING}M8 7.5v3.5M8 5v.01`,
  left: "M10 4l-4 4l4 4",
  lock: "M3.5 7h9v6.5h-9zM5.5 7v-2a2.5 2.5 0 0 1 5 0v2",
  moon: "M13.5 9.5a5.75 5.75 0 1 1-7-7a4.75 4.75 0 0 0 7 7",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  person: "M8 2.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5M3 13.5q.5-3.5 5-3.5t5 3.5",
  play: "M5 3l8 5l-8 5z",
  retry: "M13.5 8a5.5 5.5 0 1 1-2-4.25M12.25 1.25v3h-3",
  rewind: "M8 4l-6 4l6 4zM14 4l-6 4l6 4z",
  right: "M6 4l4 4l-4 4",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.5 10.5l3 3",
  send: "M14 2l-12 4.5l5 2.5l2.5 5zM14 2l-7 7",
  sun: "M8 5.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5M8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  tree: "M3.5 2.5v9.5h9M3.5 6.5h9",
  up: "M4 10l4-4l4 4",
};

/** @typedef {keyof typeof PATHS} IconName */

const SVG = "http://www.w3.org/2000/svg";

/** @param {IconName} name */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("class", "icon");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
