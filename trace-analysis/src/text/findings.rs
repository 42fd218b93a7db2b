//! Puts the findings, and the tracer's own effect, into words.

use serde::Serialize;

use super::labels::Labels;
use super::names::ShortNames;
use super::units::{counted, duration, number, percent, size, some_of};
use crate::pairing::Filter;
use crate::report::{Finding, Report};

#[derive(Debug, Serialize)]
pub struct Statement {
    pub title: &'static str,
    pub evidence: String,
    pub advice: &'static str,
}

/// The most important first.
pub fn statements(report: &Report) -> Vec<Statement> {
    let findings = report.findings.iter().flatten();
    findings.map(|finding| statement(finding, report)).collect()
}

/// What to say when there is no finding.
pub fn absence(report: &Report) -> &'static str {
    let picks_tasks = (report.quality.filter.as_ref()).is_some_and(Filter::picks_tasks);
    match (&report.findings, &report.utilisation) {
        (Some(_), _) => "No finding: idle time, balance and copies show nothing unusual.",
        _ if picks_tasks => "No findings are drawn from only some workers or names.",
        (None, None) => "No findings can be drawn: no task was timed on a worker.",
        (None, Some(_)) => {
            "No findings can be drawn: the run is too short, or too much of it is unknown."
        }
    }
}

fn statement(finding: &Finding, report: &Report) -> Statement {
    let (title, evidence, advice) = match *finding {
        Finding::DataBouncing {
            nodes,
            copies,
            bytes,
            tasks,
        } => {
            let labels = Labels::of_nodes(report);
            let ([from, to], [out, back]) =
                (nodes.map(|id| labels.get(Some(id))), copies.map(number));
            let bytes = bytes.map_or(String::new(), |bytes| format!(" ({})", size(bytes as f64)));
            (
                "Data bounces between nodes",
                format!(
                    "{out} copies went from {from} to {to} and {back} came back{bytes}, for {}.",
                    counted(tasks, "task")
                ),
                "Run the tasks that share data on one node, or use a scheduler that knows where data is.",
            )
        }
        Finding::OverloadedWorker {
            worker,
            busy_share,
            others_busy_share,
        } => (
            "One worker is overloaded",
            format!(
                "{} was executing {} of the time, and the others {} on average.",
                Labels::of_workers(report).get(Some(worker)),
                percent(busy_share),
                percent(others_busy_share)
            ),
            "Look for work that is pinned to it or split unevenly, or use a scheduler that steals.",
        ),
        Finding::SlowFetches { fetching_share } => (
            "Workers wait for data",
            format!(
                "they spent {} of the time fetching it or writing it back.",
                percent(fetching_share)
            ),
            "Prefetch the data, or give each task more work for the data that it needs.",
        ),
        Finding::LowParallelism {
            idle_share,
            workers,
            mean_executing,
            parallelism,
            ref path_name,
            path_share,
        } => {
            let path = path_name
                .as_ref()
                .zip(path_share)
                .map_or(String::new(), |(name, share)| {
                    format!(
                        "; the critical path is {} {}",
                        percent(share),
                        ShortNames::of(report).get(name)
                    )
                });
            let evidence = format!(
                "workers were idle {} of the time with no task ready, and {mean_executing:.1} of \
                 {workers} were executing on average{path}.",
                percent(idle_share)
            );
            let advice = match parallelism {
                None => {
                    "Tasks wait for one another, or are submitted too slowly. `analyzer critical-path` \
                         tells which, from a trace recorded with --detail full."
                }
                Some(parallelism) if parallelism >= workers as f64 => {
                    "The graph is wide enough on average: look for phases that are \
                     serial or slow to submit, with `analyzer workers`."
                }
                Some(_) => {
                    "Split or speed up the tasks on that path, or remove dependencies between them."
                }
            };
            ("Too little parallelism", evidence, advice)
        }
        Finding::SchedulerDelay { delay_share } => (
            "Ready tasks wait for the scheduler",
            format!(
                "workers spent {} of the time idle beside a ready task, or in the runtime.",
                percent(delay_share)
            ),
            "Make the tasks longer, or try another scheduler.",
        ),
        Finding::IdleWorkers { idle_share } => (
            "Workers are idle",
            format!(
                "they ran nothing for {} of the time. The trace cannot say whether work was ready.",
                percent(idle_share)
            ),
            "`analyzer html` shows when, and which.",
        ),
    };
    Statement {
        title,
        evidence,
        advice,
    }
}

/// How far the tracer may have changed what it measured.
pub fn measurement(report: &Report) -> Vec<String> {
    let overhead = report.overhead.as_ref().map(|overhead| {
        let whole = if report.utilisation.is_some() {
            "the workers' CPU time"
        } else {
            "one CPU"
        };
        let share = overhead.share.map_or(String::new(), |share| {
            format!(", or {} of {whole}", percent(share))
        });
        let (cost, hits) = (
            duration(overhead.estimated_ns),
            counted(overhead.hits, "probe hit"),
        );
        let peak = (overhead.peak_share).map_or(String::new(), |share| {
            format!("; at its peak, {:.1}% of the busiest thread", share * 100.0)
        });
        format!("Tracer overhead: about {cost} for {hits}{share}{peak}")
    });
    let short = report.short_tasks.first().map(|first| {
        let names = ShortNames::of(report);
        let kinds = (report.short_tasks.iter())
            .map(|tasks| format!("{} ({})", names.get(&tasks.name), duration(tasks.p50_ns)));
        let limit = duration(first.limit_ns);
        format!(
            "! Too short to measure well, with a median under {limit}: {}",
            some_of(kinds, 3)
        )
    });
    overhead.into_iter().chain(short).collect()
}
