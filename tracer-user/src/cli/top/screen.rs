//! Draws the latest report, with rates from its difference to the one before.

use std::cmp::Reverse;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table};
use trace_analysis::analyses::latency::{Latency, Metric};
use trace_analysis::report::Report;
use trace_analysis::text::labels::Labels;
use trace_analysis::text::names::ShortNames;
use trace_analysis::text::units::{duration, number, percent, size};
use trace_analysis::text::{budget, findings, notes};
use trace_format::printable;

use crate::sink::live::Snapshot;

const BAR_WIDTH: usize = 20;
const MOST_NOTES: usize = 3;
const NOT_OBSERVABLE: &str = "not observable";
const TASK_HEADER: &[&str] = &[
    "", "a second", "count", "p50", "p99", "max", "wait p50", "wait p99",
];

pub struct Screen {
    now: Snapshot,
    before: Option<Snapshot>,
}

/// A titled table. The first column is a name, and the others are aligned right.
struct Panel {
    title: String,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

impl Screen {
    pub fn new(now: Snapshot) -> Self {
        Self { now, before: None }
    }

    pub fn next(self, now: Snapshot) -> Self {
        let before = Some(self.now);
        Self { now, before }
    }

    pub fn draw(&self, frame: &mut Frame<'_>) {
        let quality = &self.now.0.quality;
        let processes = quality.traces.iter().flat_map(|trace| &trace.processes);
        let commands: Vec<_> = processes
            .map(|process| format!("{} (pid {})", process.command.join(" "), process.pid))
            .collect();
        let mut heading = vec![
            Line::from(printable(&commands.join(", ")).into_owned()).bold(),
            Line::from(format!(
                "{}. Rates are recent, and percentiles since the start. q quits",
                notes::events(quality)
            )),
        ];
        let caveats = notes::relevant(quality).into_iter().take(MOST_NOTES);
        heading.extend(caveats.map(|note| Line::from(format!("! {}", printable(&note))).dim()));
        heading.extend(self.budget(frame.area().width.into()));

        let (tasks, workers) = (self.tasks(), self.workers());
        let (steals, copies) = (self.steals(), self.copies());
        let below = workers.height().max(steals.height() + copies.height());
        let third = frame.area().height / 3;
        let heights = [
            Constraint::Length(heading.len() as u16),
            Constraint::Max(tasks.height()),
            Constraint::Min(below.min(third)),
        ];
        let [top, middle, bottom] = Layout::vertical(heights).areas(frame.area());
        let halves = Layout::horizontal([Constraint::Fill(1); 2]).spacing(2);
        let [left, right] = halves.areas(bottom);
        let most = Constraint::Max(steals.height().min(right.height / 2));
        let [upper, lower] = Layout::vertical([most, Constraint::Fill(1)]).areas(right);

        frame.render_widget(Paragraph::new(heading), top);
        tasks.draw(frame, middle);
        workers.draw(frame, left);
        steals.draw(frame, upper);
        copies.draw(frame, lower);
    }

    /// How fast `total` has grown between the two reports, for each second.
    fn rate(&self, total: impl Fn(&Report) -> Option<f64>) -> f64 {
        let Some((before, before_ns)) = self.before.as_ref().filter(|old| old.1 < self.now.1)
        else {
            return 0.0;
        };
        let growth = total(&self.now.0).unwrap_or(0.0) - total(before).unwrap_or(0.0);
        growth.max(0.0) * 1e9 / (self.now.1 - before_ns) as f64
    }

    /// The budget of the time between the two reports, and the first finding of all time.
    fn budget(&self, width: usize) -> Vec<Line<'static>> {
        let Some(now) = &self.now.0.budget else {
            return vec![Line::from(format!("Budget: {NOT_OBSERVABLE} so far")).bold()];
        };
        let before = (self.before.as_ref()).and_then(|(report, _)| report.budget.as_ref());
        let recent = before.map_or(now.parts, |before| now.parts.since(&before.parts));
        let (cells, legend) = budget::bar(&recent, width);
        let verdict = match findings::statements(&self.now.0).first() {
            Some(first) => format!("{}: {}", first.title, first.evidence),
            None => findings::absence(&self.now.0),
        };
        vec![
            Line::from(vec!["Budget: ".bold(), legend.into()]),
            Line::from(cells),
            Line::from(format!("Since the start: {}", printable(&verdict))),
        ]
    }

    fn tasks(&self) -> Panel {
        let report = &self.now.0;
        let names = ShortNames::of(report);
        let row = |kind: &Latency| {
            let count =
                |report: &Report| Some(latency(report, kind.metric, kind)?.statistics.count);
            let rate = self.rate(|report| Some(count(report)? as f64));
            let own = &kind.statistics;
            let name = names.interval(&kind.name, kind.state.as_deref());
            let mut cells = vec![name, per_second(rate), number(own.count)];
            cells.extend([own.p50_ns, own.p99_ns, own.max_ns].map(duration));
            cells.extend(match latency(report, Metric::QueueWait, kind) {
                Some(wait) => [wait.statistics.p50_ns, wait.statistics.p99_ns].map(duration),
                None => ["-", "-"].map(String::from),
            });
            (rate, cells)
        };
        let is_shown = |kind: &&Latency| matches!(kind.metric, Metric::Execution | Metric::Span);
        let rate = self.rate(|report| Some(report.tasks? as f64));
        let total = (report.tasks).map_or(NOT_OBSERVABLE.into(), |_| per_second(rate) + "/s");
        let rows = report.latency.iter().filter(is_shown).map(row);
        Panel::new(format!("Tasks: {total}"), TASK_HEADER, rows)
    }

    fn workers(&self) -> Panel {
        let (report, labels) = (&self.now.0, Labels::of_workers(&self.now.0));
        let row = |id: u32| {
            let rate = self.rate(|report| {
                let mut workers = report.utilisation.as_ref()?.workers.iter();
                Some(workers.find(|row| row.worker == id)?.split.executing_ns as f64)
            });
            let share = (rate / 1e9).min(1.0);
            let bar = "█".repeat((share * BAR_WIDTH as f64).round() as usize);
            let (name, bar) = (labels.get(Some(id)), format!("{bar:BAR_WIDTH$}"));
            (share, vec![name.to_owned(), percent(share), bar])
        };
        let rows = Vec::from_iter(report.workers.iter().map(|worker| row(worker.identity.id)));
        let mean = rows.iter().map(|(share, _)| share).sum::<f64>() / rows.len().max(1) as f64;
        let title = format!("Workers: {}, {} executing", rows.len(), percent(mean));
        Panel::new(title, &["", "executing", ""], rows)
    }

    fn steals(&self) -> Panel {
        let (steals, labels) = (self.now.0.steals.as_ref(), Labels::of_workers(&self.now.0));
        let rows = steals.iter().flat_map(|steals| &steals.matrix).map(|cell| {
            let pair = (cell.thief, cell.victim);
            let rate = self.rate(|report| {
                let mut cells = report.steals.as_ref()?.matrix.iter();
                Some(cells.find(|cell| (cell.thief, cell.victim) == pair)?.count as f64)
            });
            let name = format!("{} from {}", labels.get(pair.0), labels.get(pair.1));
            (rate, vec![name, per_second(rate), number(cell.count)])
        });
        let total = steals.map_or(NOT_OBSERVABLE.into(), |steals| number(steals.total));
        Panel::new(format!("Steals: {total}"), &["", "a second", "count"], rows)
    }

    fn copies(&self) -> Panel {
        let (copies, labels) = (self.now.0.copies.as_ref(), Labels::of_nodes(&self.now.0));
        let rows = copies.iter().flat_map(|copies| &copies.matrix).map(|cell| {
            let rate = self.rate(|report| {
                let mut cells = report.copies.as_ref()?.matrix.iter();
                let same = cells.find(|other| (other.src, other.dst) == (cell.src, cell.dst))?;
                Some(same.volume.bytes.at_least as f64)
            });
            let name = format!("{} to {}", labels.get(cell.src), labels.get(cell.dst));
            (rate, vec![name, size(rate), number(cell.volume.count)])
        });
        let total = copies.map_or(NOT_OBSERVABLE.into(), |copies| number(copies.volume.count));
        Panel::new(format!("Copies: {total}"), &["", "a second", "count"], rows)
    }
}

/// The row of `metric` for the same name as `like`.
fn latency<'r>(report: &'r Report, metric: Metric, like: &Latency) -> Option<&'r Latency> {
    let key = (metric, &like.name, &like.state);
    (report.latency.iter()).find(|row| (row.metric, &row.name, &row.state) == key)
}

fn per_second(rate: f64) -> String {
    number(rate.round() as u64)
}

impl Panel {
    /// Sorts the rows by their weights, the heaviest first.
    fn new(
        title: String,
        header: &'static [&'static str],
        rows: impl IntoIterator<Item = (f64, Vec<String>)>,
    ) -> Self {
        let mut rows: Vec<_> = rows.into_iter().collect();
        // Weights are never negative, and then their bits sort as they do.
        rows.sort_by_key(|(weight, _)| Reverse(weight.to_bits()));
        Self {
            title,
            header,
            rows: rows.into_iter().map(|(_, row)| row).collect(),
        }
    }

    /// With the title and the header.
    fn height(&self) -> u16 {
        self.rows.len().min(1000) as u16 + 2
    }

    fn draw(self, frame: &mut Frame<'_>, area: Rect) {
        let room = area.height.saturating_sub(2).into();
        let more = match self.rows.len().saturating_sub(room) {
            0 => String::new(),
            hidden => format!(" ({hidden} more below)"),
        };
        let header: Vec<_> = self.header.iter().map(ToString::to_string).collect();
        let width = |column: usize| {
            let rows = self.rows.iter().chain([&header]);
            let widest = rows.map(|row| Line::from(&*row[column]).width()).max();
            Constraint::Length(widest.unwrap_or(0) as u16)
        };
        let widths = Vec::from_iter((0..header.len()).map(width));
        let row = |cells: Vec<String>| {
            let mut lines = cells.into_iter().map(Line::from);
            let name = lines.next();
            Row::new(name.into_iter().chain(lines.map(Line::right_aligned)))
        };
        let block = Block::new()
            .borders(Borders::TOP)
            .title(format!("{}{more} ", self.title).bold());
        let header = if self.rows.is_empty() {
            Row::default()
        } else {
            row(header).dim()
        };
        let table = Table::new(self.rows.into_iter().map(row), widths).header(header);
        frame.render_widget(table.column_spacing(2).block(block), area);
    }
}
