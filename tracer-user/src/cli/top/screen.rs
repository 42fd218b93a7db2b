//! Draws the latest report, with rates from its difference to the one before.

use std::cmp::Reverse;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Borders, Cell, Paragraph, Row, Table};
use trace_analysis::analyses::latency::{Latency, Metric};
use trace_analysis::report::Report;
use trace_analysis::text::labels::{self, Labels};
use trace_analysis::text::notes;
use trace_analysis::text::units::{duration, number, percent, shorten, size};
use trace_format::printable;

const BAR_WIDTH: usize = 20;
const MOST_NOTES: usize = 3;
const NOT_OBSERVABLE: &str = "not observable";

/// Two reports, each with the time that it reaches to.
pub struct Screen {
    now: (Report, u64),
    before: Option<(Report, u64)>,
}

/// A titled table. The first column is a name, and the others are aligned right.
struct Panel {
    title: String,
    header: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

impl Screen {
    pub fn new(now: (Report, u64)) -> Self {
        Self { now, before: None }
    }

    pub fn update(&mut self, now: (Report, u64)) {
        self.before = Some(std::mem::replace(&mut self.now, now));
    }

    pub fn draw(&self, frame: &mut Frame<'_>) {
        let quality = &self.now.0.quality;
        let processes = quality.traces.iter().flat_map(|it| &it.processes);
        let commands: Vec<_> = processes
            .map(|it| format!("{} (pid {})", it.command.join(" "), it.pid))
            .collect();
        let mut heading = vec![
            Line::from(printable(&commands.join(", ")).into_owned()).bold(),
            Line::from(format!(
                "{}. Rates are recent, and percentiles since the start. q quits",
                notes::events(quality)
            )),
        ];
        let caveats = notes::all(quality).into_iter().skip(1).take(MOST_NOTES);
        heading.extend(caveats.map(|it| Line::from(format!("! {}", printable(&it))).dim()));

        let (tasks, workers, links) =
            (self.tasks(), self.workers(), [self.steals(), self.copies()]);
        let below = links
            .iter()
            .map(Panel::height)
            .sum::<u16>()
            .max(workers.height());
        let third = frame.area().height / 3;
        let heights = [
            Constraint::Length(heading.len() as u16),
            Constraint::Max(tasks.height()),
            Constraint::Min(below.min(third)),
        ];
        let [top, middle, bottom] = Layout::vertical(heights).areas(frame.area());
        let [left, right] = Layout::horizontal([Constraint::Fill(1); 2])
            .spacing(2)
            .areas(bottom);
        let [upper, lower] = Layout::vertical([
            Constraint::Max(links[0].height().min(right.height / 2)),
            Constraint::Fill(1),
        ])
        .areas(right);

        frame.render_widget(Paragraph::new(heading), top);
        let [steals, copies] = links;
        for (panel, area) in [
            (tasks, middle),
            (workers, left),
            (steals, upper),
            (copies, lower),
        ] {
            panel.draw(frame, area);
        }
    }

    /// How fast `total` has grown between the two reports, for each second.
    fn rate(&self, total: impl Fn(&Report) -> Option<f64>) -> f64 {
        let Some((before, before_ns)) = self.before.as_ref().filter(|it| it.1 < self.now.1) else {
            return 0.0;
        };
        let growth = total(&self.now.0).unwrap_or(0.0) - total(before).unwrap_or(0.0);
        growth.max(0.0) * 1e9 / (self.now.1 - before_ns) as f64
    }

    fn tasks(&self) -> Panel {
        let report = &self.now.0;
        let row = |it: &Latency| {
            let rate =
                self.rate(|report| Some(latency(report, it.metric, it)?.statistics.count as f64));
            let wait = latency(report, Metric::QueueWait, it).map(|it| &it.statistics);
            let times = [
                Some(it.statistics.p50_ns),
                Some(it.statistics.p99_ns),
                Some(it.statistics.max_ns),
                wait.map(|it| it.p50_ns),
                wait.map(|it| it.p99_ns),
            ];
            let name = shorten(&labels::interval(&it.name, it.state.as_deref()));
            let cells = [name, per_second(rate), number(it.statistics.count)];
            (
                rate,
                cells
                    .into_iter()
                    .chain(times.map(|it| it.map_or("-".into(), duration)))
                    .collect(),
            )
        };
        let shown = report
            .latency
            .iter()
            .filter(|it| matches!(it.metric, Metric::Execution | Metric::Span));
        let total = report
            .tasks
            .map(|_| per_second(self.rate(|it| Some(it.tasks? as f64))) + "/s");
        Panel::new(
            format!("Tasks: {}", total.as_deref().unwrap_or(NOT_OBSERVABLE)),
            &[
                "", "a second", "count", "p50", "p99", "max", "wait p50", "wait p99",
            ],
            shown.map(row),
        )
    }

    fn workers(&self) -> Panel {
        let labels = Labels::of_workers(&self.now.0);
        let row = |worker: u32| {
            let executing_ns = |report: &Report| {
                let workers = &report.utilisation.as_ref()?.workers;
                Some(
                    workers
                        .iter()
                        .find(|it| it.worker == worker)?
                        .split
                        .executing_ns as f64,
                )
            };
            let share = (self.rate(executing_ns) / 1e9).min(1.0);
            let bar = format!(
                "{:BAR_WIDTH$}",
                "█".repeat((share * BAR_WIDTH as f64).round() as usize)
            );
            (
                share,
                vec![labels.get(Some(worker)).to_owned(), percent(share), bar],
            )
        };
        let rows: Vec<_> = self
            .now
            .0
            .workers
            .iter()
            .map(|it| row(it.identity.id))
            .collect();
        let mean = rows.iter().map(|(share, _)| share).sum::<f64>() / rows.len().max(1) as f64;
        Panel::new(
            format!("Workers: {}, {} executing", rows.len(), percent(mean)),
            &["", "executing", ""],
            rows,
        )
    }

    fn steals(&self) -> Panel {
        let (report, labels) = (&self.now.0, Labels::of_workers(&self.now.0));
        let rows = report.steals.iter().flat_map(|it| &it.matrix).map(|cell| {
            let rate = self.rate(|report| {
                let matrix = &report.steals.as_ref()?.matrix;
                Some(
                    matrix
                        .iter()
                        .find(|it| (it.thief, it.victim) == (cell.thief, cell.victim))?
                        .count as f64,
                )
            });
            (
                rate,
                vec![
                    format!(
                        "{} from {}",
                        labels.get(cell.thief),
                        labels.get(cell.victim)
                    ),
                    per_second(rate),
                    number(cell.count),
                ],
            )
        });
        let total = report
            .steals
            .as_ref()
            .map_or(NOT_OBSERVABLE.into(), |it| number(it.total));
        Panel::new(format!("Steals: {total}"), &["", "a second", "count"], rows)
    }

    fn copies(&self) -> Panel {
        let (report, labels) = (&self.now.0, Labels::of_nodes(&self.now.0));
        let rows = report.copies.iter().flat_map(|it| &it.matrix).map(|cell| {
            let rate = self.rate(|report| {
                let matrix = &report.copies.as_ref()?.matrix;
                Some(
                    matrix
                        .iter()
                        .find(|it| (it.src, it.dst) == (cell.src, cell.dst))?
                        .volume
                        .bytes
                        .at_least as f64,
                )
            });
            (
                rate,
                vec![
                    format!("{} to {}", labels.get(cell.src), labels.get(cell.dst)),
                    size(rate),
                    number(cell.volume.count),
                ],
            )
        });
        let total = report
            .copies
            .as_ref()
            .map_or(NOT_OBSERVABLE.into(), |it| number(it.volume.count));
        Panel::new(format!("Copies: {total}"), &["", "a second", "count"], rows)
    }
}

/// The row of `metric` for the same name as `like`.
fn latency<'r>(report: &'r Report, metric: Metric, like: &Latency) -> Option<&'r Latency> {
    report
        .latency
        .iter()
        .find(|it| it.metric == metric && it.name == like.name && it.state == like.state)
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
        let hidden = self
            .rows
            .len()
            .saturating_sub(area.height.saturating_sub(2).into());
        let more = if hidden > 0 {
            format!(" ({hidden} more below)")
        } else {
            String::new()
        };
        let header: Vec<_> = self.header.iter().map(ToString::to_string).collect();
        let width = |column: usize| {
            self.rows
                .iter()
                .chain([&header])
                .map(|it| Line::from(&*it[column]).width())
                .max()
        };
        let widths: Vec<_> = (0..header.len())
            .map(|column| Constraint::Length(width(column).unwrap_or(0) as u16))
            .collect();
        let row = |cells: Vec<String>| {
            let lines = cells.into_iter().map(Line::from).enumerate();
            Row::new(lines.map(|(column, line)| {
                Cell::from(if column == 0 {
                    line
                } else {
                    line.right_aligned()
                })
            }))
        };
        let block = Block::new()
            .borders(Borders::TOP)
            .title(format!("{}{more} ", self.title).bold());
        let header = if self.rows.is_empty() {
            Row::default()
        } else {
            row(header).dim()
        };
        frame.render_widget(
            Table::new(self.rows.into_iter().map(row), widths)
                .header(header)
                .column_spacing(2)
                .block(block),
            area,
        );
    }
}
