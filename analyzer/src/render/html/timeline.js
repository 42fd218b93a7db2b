
// The zoomable timeline. A frame paints each pixel column of a track about once.

// More arrows than this would hide the tasks.
const MOST_ARROWS = 300;
const TALL_ROW = 18;
const LOST = "rgba(214, 39, 40, 0.25)";

function unpack({ blocks, depth }) {
  let start = 0;
  const unpacked = [];
  for (let at = 0; at < blocks.length; at += 5) {
    start += blocks[at];
    const [length, label, count, empty] = blocks.slice(at + 1, at + 5);
    unpacked.push({ start, end: start + length, label, count, busy: length - empty });
  }
  return { depth, blocks: unpacked };
}

// The height of a share of a row. A sliver gets a pixel, unless that would be most of the row.
const visible = (share, height) => Math.max(share * height, height > 8 ? 1 : 0);

// The position of the first item that is not `isBefore`.
function bisect(items, isBefore) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isBefore(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Timeline {
  constructor() {
    const rows = new Map(data.splits.map(([id]) => [id, { name: workerNames.get(id), tracks: [] }]));
    const totals = data.labels.map(() => 0);
    let [first, last] = [Infinity, 0];
    for (const packed of data.tracks) {
      const key = packed.worker ?? packed.thread.join();
      const name = workerNames.get(key) ?? `thread ${packed.thread[1]}/${packed.thread[2]}`;
      if (!rows.has(key)) rows.set(key, { name, tracks: [] });
      const track = unpack(packed);
      rows.get(key).tracks.push(track);
      for (const block of track.blocks) {
        totals[block.label] += block.busy;
        [first, last] = [Math.min(first, block.start), Math.max(last, block.end)];
      }
    }
    this.rows = [...rows.values()];
    this.rows.forEach((row) => row.tracks.sort((a, b) => a.depth - b.depth));
    this.rowOf = new Map([...rows.keys()].map((key, position) => [key, position]));
    this.fittedHeight = Math.max(2, Math.min(30, Math.floor(540 / rows.size)));
    byId("tall").parentNode.hidden = this.fittedHeight >= TALL_ROW;
    first = Math.max(first, data.window?.[0] ?? 0);
    this.whole = [first, Math.max(first + 1, Math.min(last, data.window?.[1] ?? Infinity))];
    [this.from, this.until] = this.whole;
    this.assignColours(totals);
    this.listen();
  }

  // The names that take most time get the colours. Tasks come before spans.
  assignColours(totals) {
    const ranked = [...totals.keys()].sort((a, b) => data.labels[a][1] - data.labels[b][1] || totals[b] - totals[a]);
    this.colours = totals.map(() => "#8a94a3");
    ranked.slice(0, PALETTE.length).forEach((label, rank) => {
      this.colours[label] = PALETTE[rank];
      addKey(byId("legend"), data.labels[label][0], PALETTE[rank]);
    });
    if (ranked.length > PALETTE.length) addKey(byId("legend"), `${ranked.length - PALETTE.length} others`, "#8a94a3");
    if (data.gaps.length) addKey(byId("legend"), "events lost", LOST);
    if (data.arrows.length) add(byId("legend"), "span", "↓ steal, from victim to thief");
  }

  x(ns) { return GUTTER + ((ns - this.from) / (this.until - this.from)) * (this.width - GUTTER); }
  time(x) { return this.from + ((x - GUTTER) / (this.width - GUTTER)) * (this.until - this.from); }

  show(from, length) {
    length = Math.min(Math.max(length, 100), this.whole[1] - this.whole[0]);
    this.from = Math.min(Math.max(from, this.whole[0]), this.whole[1] - length);
    this.until = this.from + length;
    this.frame ??= requestAnimationFrame(() => this.draw());
  }

  zoom(factor, about = (this.from + this.until) / 2) {
    this.show(about - (about - this.from) * factor, (this.until - this.from) * factor);
  }

  pan(pixels) { this.show(this.time(GUTTER + pixels), this.until - this.from); }

  listen() {
    const canvas = byId("timeline");
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(event.deltaY / 200), this.time(event.offsetX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else return;
      event.preventDefault();
    }, { passive: false });
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => { if (event.buttons) this.pan(-event.movementX); };
    canvas.ondblclick = (event) => this.zoom(0.25, this.time(event.offsetX));
    const keys = {
      "+": () => this.zoom(0.5), "-": () => this.zoom(2), 0: () => this.zoom(1e18),
      ArrowLeft: () => this.pan(-100), ArrowRight: () => this.pan(100),
    };
    canvas.onkeydown = (event) => { keys[event.key]?.(); };
    [byId("zoom-in").onclick, byId("zoom-out").onclick, byId("reset").onclick] = [keys["+"], keys["-"], keys[0]];
    byId("arrows").onchange = byId("tall").onchange = () => this.draw();
    explain(canvas, (x, y) => this.describe(x, y));
  }

  describe(x, y) {
    const row = this.rows[Math.floor(y / this.rowHeight)];
    if (!row) return null;
    const [from, until] = [this.time(x - 1), this.time(x + 1)];
    const near = row.tracks.map(({ blocks }) => blocks[bisect(blocks, (it) => it.start <= until) - 1]);
    const block = near.findLast((it) => x >= GUTTER && it?.end >= from);
    const isLost = data.gaps.some((gap) => gap[0] <= until && gap[1] >= from);
    if (!block) return isLost ? [row.name, "Events were lost here"] : [row.name];
    const [name, length] = [data.labels[block.label][0], block.end - block.start];
    const place = `${row.name}, at ${moment(block.start, length / 10)}`;
    if (block.count === 1) return [name, duration(length), place];
    const busy = percent(block.busy / Math.max(length, 1));
    return [`Aggregate of ${number(block.count)}; the longest is ${name}`, `${busy} of ${duration(length)} in use`, place];
  }

  draw() {
    this.frame = null;
    this.rowHeight = byId("tall").checked ? TALL_ROW : this.fittedHeight;
    const height = this.rows.length * this.rowHeight;
    byId("timeline").style.height = `${height}px`;
    this.width = byId("rows").clientWidth;
    const pen = prepare(byId("timeline"), this.width, height);
    this.drawAxis(pen, height);
    this.seen = { merged: 0, crowded: false };
    this.rows.forEach((row, position) => row.tracks.forEach((it) => this.drawTrack(pen, it, position)));
    for (const [from, until] of data.gaps) {
      fill(pen, LOST, this.x(from), 0, Math.max(2, this.x(until) - this.x(from)), height);
    }
    const arrows = this.drawArrows(pen);
    fill(pen, "#fff", 0, 0, GUTTER, height);
    const stride = Math.ceil(14 / this.rowHeight);
    this.rows.forEach((row, position) => {
      const y = (position + 0.5) * this.rowHeight;
      if (position % stride === stride >> 1) write(pen, row.name, GUTTER - 8, y, "right", INK, GUTTER - 10);
    });
    byId("detail").textContent = [...this.caveats(), arrows].join(" ");
    drawPeriods(this);
  }

  *caveats() {
    yield `Showing ${duration(this.until - this.from)}.`;
    if (this.seen.merged) {
      const blocks = this.rowHeight > 12 ? "underlined blocks" : "blocks";
      yield `Aggregates: ${number(this.seen.merged)} short intervals in view are merged into ${blocks}, ` +
        "as high as they are busy. To see each one, make a page of less time with --from and --until.";
    }
    if (this.seen.crowded) yield "Intervals narrower than a pixel are averaged.";
    if (data.tooDeep) yield `${number(data.tooDeep)} deeply nested intervals are not drawn.`;
    if (data.gapCount > data.gaps.length) yield `Only ${number(data.gaps.length)} of ${number(data.gapCount)} gaps are drawn.`;
  }

  drawAxis(pen, height) {
    const axis = prepare(byId("axis"), this.width, 18);
    const least = Math.max(1, this.time(GUTTER + 110) - this.from);
    const step = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(least))).find((it) => it >= least);
    const first = Math.ceil(this.from / step);
    for (let count = 0; count < 100 && (first + count) * step <= this.until; count++) {
      const tick = (first + count) * step;
      const x = Math.round(this.x(tick));
      fill(pen, RULE, x, 0, 1, height);
      if (x < this.width - 35) write(axis, moment(tick, step), x, 9, "center", FAINT);
    }
  }

  drawTrack(pen, { blocks, depth }, position) {
    const margin = this.rowHeight > 8 ? 2 : 0;
    const height = (this.rowHeight - 2 * margin) * (1 - depth * 0.22);
    const bottom = (position + 1) * this.rowHeight - margin;
    const pixel = this.time(GUTTER + 1) - this.from;
    // Blocks narrower than a pixel add up in their column, which takes the longest one's colour.
    let column = { x: -1, busy: 0, longest: 0 };
    const flush = () => {
      const tall = visible(Math.min(1, column.busy / pixel), height);
      if (column.x >= 0) fill(pen, this.colours[column.label], column.x, bottom - tall, 1, tall);
      if (column.isMerged && margin) fill(pen, INK, column.x, bottom, 1, 1);
    };
    for (let at = Math.max(0, bisect(blocks, (it) => it.start < this.from) - 1); at < blocks.length; at++) {
      const block = blocks[at];
      if (block.start > this.until) break;
      if (block.end < this.from) continue;
      if (block.count > 1) this.seen.merged += block.count;
      const [left, right] = [Math.max(this.x(block.start), GUTTER), Math.min(this.x(block.end), this.width)];
      if (block.end - block.start >= pixel) {
        this.drawBlock(pen, block, left, right - left, bottom, height);
        continue;
      }
      this.seen.crowded = true;
      const share = block.busy / Math.max(right - left, 1e-9);
      for (let x = Math.floor(left); x <= right; x++) {
        if (x !== column.x) {
          flush();
          column = { x, busy: 0, longest: -1 };
        }
        column.busy += share * (Math.min(right, x + 1) - Math.max(left, x));
        column.isMerged ||= block.count > 1;
        if (block.busy > column.longest) [column.longest, column.label] = [block.busy, block.label];
      }
    }
    flush();
  }

  drawBlock(pen, block, left, width, bottom, height) {
    const tall = visible(block.busy / (block.end - block.start), height);
    fill(pen, this.colours[block.label], left, bottom - tall, width > 4 ? width - 1 : width, tall);
    const name = data.labels[block.label][0];
    if (block.count > 1) {
      if (height > 8) fill(pen, INK, left, bottom, width, 1);
    } else if (height > 13 && width > 30 && width > pen.measureText(name).width + 8) {
      write(pen, name, left + 4, bottom - height / 2, "left", "#fff");
    }
  }

  // Returns what it has to say of the steals that it left out.
  drawArrows(pen) {
    if (!byId("arrows").checked) return "";
    const inView = data.arrows.filter(([ns]) => ns >= this.from && ns <= this.until);
    if (inView.length > MOST_ARROWS) return "Zoom in to see the steals.";
    Object.assign(pen, { strokeStyle: INK, fillStyle: INK });
    for (const [ns, ...ends] of inView) {
      const [tail, tip] = ends.map((id) => (this.rowOf.get(id) + 0.5) * this.rowHeight);
      const [x, back] = [Math.round(this.x(ns)) + 0.5, tip - Math.sign(tip - tail) * 6];
      pen.stroke(new Path2D(`M${x} ${tail}V${tip}`));
      pen.fill(new Path2D(`M${x} ${tip}L${x - 3} ${back}H${x + 3}Z`));
    }
    const isSample = data.arrows.length < data.stealCount;
    return isSample ? `Arrows show ${number(data.arrows.length)} of ${number(data.stealCount)} steals.` : "";
  }
}
