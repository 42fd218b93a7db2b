//! Predicts a run on other workers, or with faster tasks, by replaying the one that was recorded.

use std::collections::BTreeSet;

use serde::Serialize;

use super::document::Report;
use crate::analyses::graph::Missing;
use crate::analyses::replay::{Conditions, Order, Outcome, Program};
use crate::model::locations::aliases;
use crate::model::{Locations, grown_to};
use crate::pairing::name_matches;

/// The model is doubted if it misses the recorded run by more than this share.
const LARGEST_ERROR: f64 = 0.1;

/// The probes, or work outside tasks, are said to distort a prediction from this share of the run.
const LARGE_SHARE: f64 = 0.05;

/// More workers are tried until the run is within this share of its limit, or there are this many.
const NEAR_THE_LIMIT: f64 = 0.02;
const MOST_WORKERS_TRIED: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct Question {
    pub workers: Option<usize>,
    /// Patterns of names, each with a factor. The last that matches a kind holds.
    pub speed_ups: Vec<(String, f64)>,
}

#[derive(Debug, Serialize)]
pub struct WhatIf {
    #[serde(flatten)]
    pub predicted: Run,
    pub faster: Vec<Faster>,
    pub recorded: Run,
    /// The recorded run as the model sees it, which is a check of the model.
    pub replayed: Run,
    /// By how much that misses the recorded graph's time, as a share of it.
    pub model_error: f64,
    /// The prediction with as many workers as could be used.
    pub unlimited: Run,
    /// The time of all tasks in the prediction, one after another.
    pub work_ns: u64,
    /// What each task is charged for being scheduled.
    pub scheduling_ns: u64,
    /// The time that tasks lost to preemption, and that the prediction leaves out.
    pub preempted_ns: Option<u64>,
    /// The predictions at several widths, if nothing was asked.
    pub scaling: Vec<Run>,
    pub doubts: Vec<Doubt>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Run {
    /// `None` for any number.
    pub workers: Option<usize>,
    /// This is the sum of the next two.
    pub elapsed_ns: u64,
    /// From the first submission to the end of the last task.
    pub graph_ns: u64,
    pub outside_ns: u64,
    /// The recorded elapsed time, over this one.
    pub speedup: f64,
}

#[derive(Debug, Serialize)]
pub struct Faster {
    pub name: String,
    pub factor: f64,
}

/// A reason to trust the prediction less.
#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Doubt {
    PoorFit,
    Incomplete {
        reason: Missing,
    },
    TooFewCpus {
        cpus: usize,
    },
    /// There were more workers than CPUs, and the trace cannot say what that cost.
    UnseenPreemption,
    UnlikeWorkers,
    SeveralSubmitters,
    /// Threads worked in parallel regions, outside any task.
    ParallelLoops {
        ns: u64,
    },
    TracerOverhead {
        share: f64,
    },
    PartOfRun,
}

/// Why there is no prediction.
#[derive(Debug)]
pub enum Refusal {
    NoTasks,
    SeveralGraphs,
    Incomplete(Missing),
    NoSuchKind { pattern: String, kinds: Vec<String> },
}

impl WhatIf {
    /// The report must have been made with [`Options::replay`](super::Options::replay).
    pub fn new(report: &Report, question: &Question) -> Result<Self, Refusal> {
        let (program, width) = replayable(report)?;
        let (faster, factors) = factors(program, &report.locations, &question.speed_ups)?;
        let run = |workers, outcome: Outcome| Run {
            workers,
            elapsed_ns: outcome.elapsed_ns,
            graph_ns: outcome.graph_ns,
            outside_ns: outcome.elapsed_ns.saturating_sub(outcome.graph_ns),
            speedup: program.elapsed_ns as f64 / outcome.elapsed_ns.max(1) as f64,
        };
        let recorded = Outcome {
            graph_ns: program.graph_ns,
            elapsed_ns: program.elapsed_ns,
        };
        let (order, replayed) = best_fit(program, width);

        // Faster tasks on the same workers would be preempted as these were.
        let conditions = Conditions {
            factors,
            without_preemption: question.workers.is_some() || question.speed_ups.is_empty(),
        };
        let predict = |workers: Option<usize>| {
            let outcome = program.replay(workers.unwrap_or(usize::MAX), order, &conditions);
            run(workers, outcome)
        };
        let (workers, unlimited) = (question.workers.unwrap_or(width), predict(None));
        let is_open = question.workers.is_none() && question.speed_ups.is_empty();
        let work_ns = program.work_ns(&conditions);
        let preempted_work_ns = program.work_ns(&Conditions {
            without_preemption: false,
            ..conditions.clone()
        });
        let mut what_if = Self {
            predicted: predict(Some(workers)),
            faster,
            recorded: run(Some(width), recorded),
            replayed: run(Some(width), replayed),
            model_error: replayed.graph_ns as f64 / program.graph_ns.max(1) as f64 - 1.0,
            unlimited,
            work_ns,
            scheduling_ns: program.scheduling_ns,
            preempted_ns: (program.sees_preemption).then(|| preempted_work_ns - work_ns),
            scaling: match is_open {
                true => scaling(predict, &unlimited),
                false => Vec::new(),
            },
            doubts: Vec::new(),
        };
        what_if.doubts = what_if.doubts(report, program, question);
        Ok(what_if)
    }

    fn doubts(&self, report: &Report, program: &Program, question: &Question) -> Vec<Doubt> {
        let missing = report.critical_path.iter().flat_map(|graph| &graph.missing);
        let cpus_below = |workers| (report.cpus()).filter(|&cpus| Some(cpus) < workers);
        let is_oversubscribed = cpus_below(self.recorded.workers).is_some();
        let used = (report.workers.iter()).filter(|worker| worker.tasks > Some(0));
        let kinds = BTreeSet::from_iter(used.map(|worker| &worker.kind));
        let overhead = (report.overhead.as_ref()).and_then(|overhead| overhead.share);
        let others = [
            (self.model_error.abs() > LARGEST_ERROR).then_some(Doubt::PoorFit),
            cpus_below(question.workers).map(|cpus| Doubt::TooFewCpus { cpus }),
            (is_oversubscribed && !program.sees_preemption).then_some(Doubt::UnseenPreemption),
            (kinds.len() > 1).then_some(Doubt::UnlikeWorkers),
            (program.has_several_submitters).then_some(Doubt::SeveralSubmitters),
            (program.loops_ns as f64 > LARGE_SHARE * self.work_ns as f64).then_some(
                Doubt::ParallelLoops {
                    ns: program.loops_ns,
                },
            ),
            (overhead.filter(|&share| share >= LARGE_SHARE))
                .map(|share| Doubt::TracerOverhead { share }),
            (!report.quality.has_whole_runs()).then_some(Doubt::PartOfRun),
        ];
        (missing.cloned().map(|reason| Doubt::Incomplete { reason }))
            .chain(others.into_iter().flatten())
            .collect()
    }
}

/// The program, and the number of workers that ran it.
fn replayable(report: &Report) -> Result<(&Program, usize), Refusal> {
    let graph = report.critical_path.as_ref().ok_or(Refusal::NoTasks)?;
    if graph.graphs > 1 {
        return Err(Refusal::SeveralGraphs);
    }
    let is_fatal = |reason: &&Missing| match reason {
        Missing::Unrecorded | Missing::Untimed => false,
        Missing::SubmittedEarlier => graph.span_ns.is_none(),
        _ => true,
    };
    if let Some(reason) = graph.missing.iter().find(is_fatal) {
        return Err(Refusal::Incomplete(reason.clone()));
    }
    let time = report.utilisation.as_ref().ok_or(Refusal::NoTasks)?;
    let program = (report.program.as_ref()).ok_or(Refusal::Incomplete(Missing::Cycle))?;
    Ok((program, time.at_once))
}

/// The kinds that are made faster, and their factors by the index of their names.
fn factors(
    program: &Program,
    locations: &Locations,
    speed_ups: &[(String, f64)],
) -> Result<(Vec<Faster>, Vec<Option<f64>>), Refusal> {
    let names = || program.kinds.iter().map(|(_, name)| name);
    let answers_to = |name: &str, pattern: &str| {
        let others = locations.get(name).map(|location| aliases(name, location));
        name_matches(pattern, name)
            || (others.iter().flatten()).any(|alias| name_matches(pattern, alias))
    };
    for (pattern, _) in speed_ups {
        if !names().any(|name| answers_to(name, pattern)) {
            let labels = locations.labels(names().map(String::as_str));
            let kinds = names().map(|name| labels[&**name].clone()).collect();
            let pattern = pattern.clone();
            return Err(Refusal::NoSuchKind { pattern, kinds });
        }
    }
    let (mut faster, mut factors) = (Vec::new(), Vec::new());
    for (kind, name) in &program.kinds {
        let matching = |(pattern, _): &&(String, f64)| answers_to(name, pattern);
        if let Some(&(_, factor)) = speed_ups.iter().rfind(matching) {
            *grown_to(&mut factors, kind.index()) = Some(factor);
            let name = name.clone();
            faster.push(Faster { name, factor });
        }
    }
    Ok((faster, factors))
}

/// Not every scheduler heeds priorities, so they are used unless the run is closer without them.
fn best_fit(program: &Program, width: usize) -> (Order, Outcome) {
    let replay = |order| (order, program.replay(width, order, &Conditions::default()));
    std::cmp::min_by_key(
        replay(Order::Priority),
        replay(Order::Recorded),
        |(_, outcome)| outcome.graph_ns.abs_diff(program.graph_ns),
    )
}

/// Doubles the workers for as long as that pays.
fn scaling(predict: impl Fn(Option<usize>) -> Run, unlimited: &Run) -> Vec<Run> {
    let more = |run: &Run| {
        let workers = run
            .workers
            .filter(|&workers| workers < MOST_WORKERS_TRIED)?;
        let pays = run.speedup < unlimited.speedup * (1.0 - NEAR_THE_LIMIT);
        pays.then(|| predict(Some(2 * workers)))
    };
    std::iter::successors(Some(predict(Some(1))), more).collect()
}
