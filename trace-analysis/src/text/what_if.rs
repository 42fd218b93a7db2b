//! A prediction, with its limits and what it rests on.

use std::io::{self, Write};
use std::iter::once;

use super::names::ShortNames;
use super::notes;
use super::page::{Page, Table, heading};
use super::units::{counted, duration, number, percent, some_of};
use crate::analyses::graph::Missing;
use crate::report::Report;
use crate::report::what_if::{Doubt, Refusal, Run, WhatIf};

/// How many kinds of task a sentence names, and how many an error lists.
const NAMED: usize = 4;
const LISTED: usize = 40;

pub fn what_if(report: &Report, what_if: &WhatIf, out: &mut impl Write) -> io::Result<()> {
    let mut page = Page::default();
    page.paragraph("", &answer(report, what_if));
    page.blank();
    runs(what_if, &mut page);
    page.blank();
    page.paragraph("", &limits(what_if));
    page.blank();
    page.line("It assumes that:");
    for assumption in assumptions(what_if) {
        page.paragraph("- ", &assumption);
    }
    page.blank();
    notes::caveats(&report.quality, notes::relevant(&report.quality), &mut page);
    for doubt in &what_if.doubts {
        page.paragraph("! ", &self::doubt(doubt, what_if));
    }
    page.write(out)
}

fn workers(run: &Run) -> String {
    counted(run.workers.unwrap_or(0) as u64, "worker")
}

fn answer(report: &Report, what_if: &WhatIf) -> String {
    let (predicted, recorded) = (&what_if.predicted, &what_if.recorded);
    if !what_if.scaling.is_empty() {
        return format!(
            "The run took {} on {}. With any number, it could be at most {:.2}× as fast. \
             Ask for more with --workers N or --speed-up NAME=FACTOR.",
            duration(recorded.elapsed_ns),
            workers(recorded),
            what_if.unlimited.speedup
        );
    }
    let names = ShortNames::of(report);
    let faster = (what_if.faster.iter())
        .map(|kind| format!("{} {}× as fast", names.get(&kind.name), kind.factor));
    let change = match what_if.faster.is_empty() {
        true => String::new(),
        false => format!(", with {}", some_of(faster, NAMED)),
    };
    format!(
        "On {}{change}, the run would take {} in place of {}: {:.2}× as fast.",
        workers(predicted),
        duration(predicted.elapsed_ns),
        duration(recorded.elapsed_ns),
        predicted.speedup
    )
}

fn runs(what_if: &WhatIf, page: &mut Page) {
    let row = |label: &str, run: &Run, remark: String| {
        vec![
            label.into(),
            (run.workers).map_or("any".into(), |workers| number(workers as u64)),
            duration(run.elapsed_ns),
            duration(run.graph_ns),
            duration(run.outside_ns),
            format!("{:.2}×", run.speedup),
            remark,
        ]
    };
    let check = format!(
        "a check: the graph is off by {}",
        percent(what_if.model_error.abs())
    );
    let predictions = match what_if.scaling.is_empty() {
        true => std::slice::from_ref(&what_if.predicted),
        false => &what_if.scaling,
    };
    let columns = ["", "workers", "elapsed", "graph", "outside", "speed-up", ""];
    let known = [
        heading(&columns),
        row("Recorded", &what_if.recorded, String::new()),
        row("Replayed", &what_if.replayed, check),
    ];
    let rows = (known.into_iter())
        .chain((predictions.iter()).map(|run| row("Predicted", run, String::new())))
        .chain(once(row("Limit", &what_if.unlimited, String::new())));
    page.table(&Table::new(rows).with_last_column_left());
}

fn limits(what_if: &WhatIf) -> String {
    let predicted = &what_if.predicted;
    format!(
        "The graph runs from the first submission to the end of the last task. It cannot take less \
         than its work of {} shared by {}, which is {}, nor less than its longest chain of tasks, \
         submissions and waits, which is {}.",
        duration(what_if.work_ns),
        workers(predicted),
        duration(what_if.work_ns / predicted.workers.unwrap_or(1).max(1) as u64),
        duration(what_if.unlimited.graph_ns)
    )
}

fn assumptions(what_if: &WhatIf) -> [String; 4] {
    let preemption = match what_if.preempted_ns {
        Some(ns @ 1..) => format!(
            " Each worker has a CPU of its own, so {} lost to preemption is left out.",
            duration(ns)
        ),
        _ => String::new(),
    };
    [
        "The program makes the same tasks. Its code outside them, parallel loops too, takes as \
         long as it did, and waits where it did."
            .into(),
        format!(
            "Tasks do not slow one another more or less than they did, through caches, memory or \
             locks.{preemption}"
        ),
        "Any worker can run any task, and none is idle while one is ready.".into(),
        format!(
            "Starting a task takes {}, as it usually did.",
            duration(what_if.scheduling_ns)
        ),
    ]
}

fn doubt(doubt: &Doubt, what_if: &WhatIf) -> String {
    match doubt {
        Doubt::PoorFit => format!(
            "The replay misses the recorded graph by {}, and the prediction may be as far off. \
             `analyzer report` says where else the time went",
            percent(what_if.model_error.abs())
        ),
        Doubt::Incomplete { reason } => format!("The prediction may be too short: {reason}"),
        Doubt::TooFewCpus { cpus } => format!(
            "The run had {}. Tasks that compute need a larger machine for {}",
            counted(*cpus as u64, "CPU"),
            workers(&what_if.predicted)
        ),
        Doubt::UnseenPreemption => "The run had more workers than CPUs, and the trace has no \
             scheduling events. The time that tasks waited for a CPU counts as their work"
            .into(),
        Doubt::UnlikeWorkers => "The workers are of several kinds, and the replay takes them for \
             one. Each task keeps the time that it had on its own"
            .into(),
        Doubt::SeveralSubmitters => {
            "Several threads submitted tasks, and are held to the order in which they did".into()
        }
        Doubt::ParallelLoops { ns } => format!(
            "Other threads spent {} in parallel regions outside any task, which is not shared out \
             again. For that, compare runs at several widths with `analyzer diff`",
            duration(*ns)
        ),
        Doubt::TracerOverhead { share } => format!(
            "The probes took about {} of the run, and are part of all these times",
            percent(*share)
        ),
        Doubt::PartOfRun => "Only a part of the run was recorded, and the times are of that".into(),
    }
}

/// The cause, and the fix.
pub fn refusal(refusal: &Refusal) -> String {
    const RECORD: &str = "`tracer run --detail full`";
    let reason = match refusal {
        Refusal::NoTasks => {
            return format!(
                "there is no graph to replay, since no task was timed. Record a program that \
                 makes tasks with {RECORD}, or compare runs at several widths with `analyzer diff`"
            );
        }
        Refusal::SeveralGraphs => {
            return "several processes or runtimes ran tasks, and no edge between them is \
                    recorded. Name one file, and choose a process with --pid"
                .into();
        }
        Refusal::NoSuchKind { pattern, kinds } => {
            let kinds = some_of(kinds.iter().cloned(), LISTED);
            return format!("no kind of task matches `{pattern}`. The kinds are: {kinds}");
        }
        Refusal::Incomplete(reason) => reason,
    };
    let fix = match reason {
        Missing::Unobserved(_) => format!(
            "Record with {RECORD}. Where a runtime has no edges, compare runs at several widths \
             with `analyzer diff`"
        ),
        Missing::Lost => "Record again with a larger --ring-size, or fewer probes".into(),
        Missing::OverLimit => "Record a shorter run".into(),
        _ => format!("Record the whole run, with {RECORD}"),
    };
    format!("the graph cannot be replayed without all its edges: {reason}. {fix}")
}
