
// Fills the page.

function addSummary() {
  const others = data.files.length > 1 ? ` and ${data.files.length - 1} more` : "";
  document.title = byId("title").textContent = data.files[0] + others;
  const figures = [
    ["elapsed", data.elapsed, duration], ["tasks", data.tasks, number], ["workers", data.splits.length || null, number],
    ["executing", data.share, percent], ["busiest ÷ mean", data.imbalance, (it) => `${it.toFixed(2)}×`],
    [data.isSpanDoubtful ? "critical path, at least" : "critical path", data.span, duration],
  ];
  for (const [name, value, shown] of figures.filter((it) => it[1] !== null)) {
    const figure = add(byId("figures"), "div");
    add(figure, "strong", shown(value));
    add(figure, "span", name);
  }
  for (const { title, evidence, advice } of data.findings) {
    const finding = add(byId("findings"), "div", "", "finding");
    add(finding, "strong", `${title}: `);
    finding.append(evidence);
    const parts = add(finding, "div");
    advice.split("`").forEach((part, at) => add(parts, at % 2 ? "code" : "span", part));
  }
  if (!data.findings.length) add(byId("findings"), "div", data.absence, "finding none");
  for (const note of [data.events, ...data.notes]) add(byId("notes"), "li", note);
}

addSummary();
addSplits();
addHeatMap("Steals", ["thief", "victim"], data.steals);
addHeatMap("Copies", ["from", "to"], data.copies);
if (data.messages) addHeatMap("Messages", ["from", "to"], data.messages);
data.histograms.forEach(addHistogram);
byId("latency-hint").textContent = "logarithmic bins" +
  (data.histogramCount > data.histograms.length ? `; the largest ${data.histograms.length} of ${number(data.histogramCount)}` : "");

byId("timeline-section").hidden = !data.tracks.length;
byId("time-section").hidden = !data.tracks.length || !data.periods.length;
byId("workers-section").hidden = !data.splits.length;
byId("latency-section").hidden = !data.histograms.length;
const view = data.tracks.length ? new Timeline() : null;
view?.draw();
window.onresize = () => view?.draw();
