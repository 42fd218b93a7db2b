
// The charts below the timeline.

const GAUGES = [["executing", "executing", PALETTE[0]], ["ready", "ready", PALETTE[1]], ["submitted", "not yet ready", "#8a94a3"]];
const USES = [
  ["executing", PALETTE[0]], ["fetching", PALETTE[4]], ["runtime overhead", PALETTE[3]],
  ["idle, work ready", PALETTE[1]], ["idle, none ready", "#d5dae1"], ["idle", "#d5dae1"], ["unknown", "#f0b5b5"],
];

// These follow the timeline's zoom.
function drawPeriods(view) {
  const height = 48;
  byId("periods").replaceChildren();
  for (const [key, name, colour] of GAUGES.filter(([key]) => data.periods.some((it) => it[key] !== null))) {
    const canvas = add(byId("periods"), "canvas");
    const pen = prepare(canvas, view.width, height + 6);
    const peak = Math.max(key === "executing" ? data.splits.length : 1, ...data.periods.map((it) => it[key]));
    fill(pen, "#f4f6f8", GUTTER, 0, view.width, height);
    for (const period of data.periods) {
      const [left, right] = [period.from_ns, period.until_ns].map((ns) => Math.max(GUTTER, Math.round(view.x(ns))));
      fill(pen, colour, left, height, right - left, (-height * period[key]) / peak);
    }
    write(pen, name, GUTTER - 8, height / 2 - 7, "right");
    write(pen, `0 to ${number(Math.ceil(peak - 1e-6))}`, GUTTER - 8, height / 2 + 8, "right", FAINT);
    explain(canvas, (x) => {
      const period = data.periods.find((it) => it.from_ns <= view.time(x) && view.time(x) < it.until_ns);
      return period && [`${period[key].toFixed(2)} ${name}`, `from ${moment(period.from_ns, period.until_ns - period.from_ns)}`];
    });
  }
}

function addSplits() {
  for (const [id, shares] of data.splits) {
    const row = add(byId("splits"), "div", "", "split");
    add(row, "span", workerNames.get(id));
    const known = USES.map((use, at) => [...use, shares[at]]).filter((it) => it[2] !== null);
    for (const [, background, share] of known) Object.assign(add(row, "i").style, { background, flex: `${share * 1000} 0 0` });
    explain(row, () => [workerNames.get(id), ...known.map(([name, , share]) => `${name}: ${percent(share)}`)]);
  }
  USES.filter((_, at) => data.splits.some(([, shares]) => shares[at] !== null))
    .forEach(([name, colour]) => addKey(byId("split-legend"), name, colour));
}

function addHistogram({ metric, name, count, p50, p99, bins }) {
  const card = add(byId("histograms"), "div", "", "card");
  add(card, "h3", `${metric}: ${name}`);
  add(card, "p", `${number(count)} · median ${duration(p50)} · p99 ${duration(p99)}`, "hint");
  const [chart, tallest] = [add(card, "div", "", "bins"), Math.max(...bins.map((bin) => bin.count))];
  for (const bin of bins) {
    const column = add(chart, "div");
    const height = bin.count ? `max(1px, ${(100 * bin.count) / tallest}%)` : "0";
    Object.assign(add(column, "i").style, { height, background: metric === "Execution" ? PALETTE[0] : "#8a94a3" });
    explain(column, () => [`${duration(bin.min_ns)} to ${duration(bin.max_ns)}`, number(bin.count)]);
  }
  const ends = add(card, "div", "", "ends hint");
  for (const ns of [bins[0].min_ns, bins.at(-1).max_ns]) add(ends, "span", duration(ns));
}

function addHeatMap(title, axes, map) {
  const card = add(byId("maps"), "div", "", "card");
  add(card, "h3", title);
  if (!map?.cells.length) return add(card, "p", map ? "None" : "Not observable", "hint");
  const { members, cells, omitted } = map;
  const isInBytes = cells.every((cell) => cell[3] !== null);
  const [weight, shown] = isInBytes ? [(cell) => cell[3], size] : [(cell) => cell[2], number];
  const largest = cells.reduce((most, cell) => Math.max(most, weight(cell)), 1);
  const rest = omitted ? `; the ${number(omitted)} smallest pairs are left out` : "";
  add(card, "p", `${axes[0]} ↓ ${axes[1]} →; darkest is ${shown(largest)}${rest}`, "hint");

  const [left, top, side] = [90, 18, Math.min(48, 512 / members.length)];
  const [canvas, extent] = [add(card, "canvas"), side * members.length];
  const pen = prepare(canvas, left + extent + 20, top + extent);
  const position = new Map(members.map(([id], at) => [id, at]));
  fill(pen, "#f4f6f8", left, top, extent, extent);
  const stride = side >= 48 ? 1 : Math.ceil(64 / side);
  members.forEach(([, name], at) => {
    const middle = (at + 0.5) * side;
    if (at % Math.ceil(14 / side) === 0) write(pen, name, left - 6, top + middle, "right", INK, left - 8);
    if (at % stride === 0) write(pen, name, left + middle, 8, "center", INK, stride * side - 4);
  });
  for (const cell of cells) {
    const [y, x] = [top + position.get(cell[0]) * side, left + position.get(cell[1]) * side];
    const share = weight(cell) / largest;
    fill(pen, `hsl(212 55% ${88 - 58 * share}%)`, x, y, Math.max(1, side - (side > 8)), Math.max(1, side - (side > 8)));
    if (side >= 40) write(pen, shown(weight(cell)), x + side / 2, y + side / 2, "center", share > 0.5 ? "#fff" : INK, side - 4);
  }
  explain(canvas, (x, y) => {
    const [row, column] = [y - top, x - left].map((it) => members[Math.floor(it / side)]);
    const cell = row && column && cells.find((it) => it[0] === row[0] && it[1] === column[0]);
    return cell && [`${axes[0]} ${row[1]}, ${axes[1]} ${column[1]}`, number(cell[2]) + (cell[3] === null ? "" : `, ${size(cell[3])}`)];
  });
}
