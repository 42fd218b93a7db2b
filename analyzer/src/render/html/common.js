// What every chart needs. A traced program's text goes only into text nodes and onto canvases.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const workerNames = new Map(data.workers);

// The width of the labels to the left of every chart over time.
const GUTTER = 150;
const [INK, FAINT, RULE] = ["#1c2430", "#5b6675", "#e1e5eb"];
const PALETTE = ["#3f73b0", "#e07b1a", "#3f9550", "#9a5fa8", "#2a9a9a", "#b8920f", "#d1608c", "#8c6248", "#6b7fd7", "#7d9426"];

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function addKey(legend, text, colour) {
  const key = add(legend, "span");
  add(key, "i").style.background = colour;
  key.append(text);
}

const number = (value) => value.toLocaleString("en-US");
const percent = (share) => `${(share * 100).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;

function scaled(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= 1000;
  return `${Number(value.toPrecision(3))} ${units[unit]}`;
}
const TIME_UNITS = data.time_unit === "ticks" ? ["ticks", "kticks", "Mticks", "Gticks"] : ["ns", "µs", "ms", "s"];
const duration = (ns) => scaled(ns, TIME_UNITS);
const size = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"]);

// A moment, with enough digits to tell it from one that is `step` later.
function moment(ns, step) {
  const [scale, unit] = ns >= 1e9 ? [1e9, TIME_UNITS[3]] : ns >= 1e6 ? [1e6, TIME_UNITS[2]] : [1e3, TIME_UNITS[1]];
  const digits = Math.max(0, Math.ceil(Math.log10(scale / Math.max(step, 1)) - 1e-9));
  return ns === 0 ? "0" : `${(ns / scale).toFixed(digits)} ${unit}`;
}

// Clears a canvas, and sizes it for the screen's density as far as browsers allow.
function prepare(canvas, width, height) {
  const ratio = Math.min(window.devicePixelRatio, 16000 / height);
  Object.assign(canvas, { width: width * ratio, height: height * ratio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  return Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
}

function fill(pen, colour, x, y, width, height) {
  pen.fillStyle = colour;
  pen.fillRect(x, y, width, height);
}

function write(pen, text, x, y, align = "left", colour = INK, room = undefined) {
  Object.assign(pen, { textAlign: align, fillStyle: colour });
  pen.fillText(text, x, y, room);
}

// Shows the lines that `describe` returns for the point under the pointer.
function explain(target, describe) {
  const tooltip = byId("tooltip");
  target.addEventListener("pointerleave", () => (tooltip.hidden = true));
  target.addEventListener("pointermove", ({ clientX, clientY }) => {
    const box = target.getBoundingClientRect();
    const lines = describe(clientX - box.left, clientY - box.top);
    tooltip.hidden = !lines;
    if (!lines) return;
    tooltip.textContent = lines.join("\n");
    tooltip.style.left = `${Math.min(clientX + 14, innerWidth - tooltip.offsetWidth - 20)}px`;
    tooltip.style.top = `${Math.min(clientY + 14, innerHeight - tooltip.offsetHeight - 4)}px`;
  });
}
