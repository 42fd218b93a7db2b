//! Random runs, against a model that adds each passing moment to whatever is running.

use std::collections::BTreeMap;

use serde_json::json;
use trace_format::Kind;

use crate::builder::{Trace, columns};

/// Runs grow from one step to this many, so the first that fails is a short one.
const LONGEST_RUN: u64 = 250;
const THREADS: usize = 3;

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % bound as u64) as usize
    }
}

struct Interval {
    /// Tasks and spans are numbered apart, so each number is used by both.
    number: u64,
    is_task: bool,
    start_ns: u64,
    total_ns: u64,
    self_ns: u64,
}

impl Interval {
    fn name(&self) -> String {
        let noun = if self.is_task { "task" } else { "span" };
        format!("{noun} {}", self.number)
    }
}

#[derive(Default)]
struct Model {
    now_ns: u64,
    /// What runs on each thread, the innermost last.
    stacks: [Vec<Interval>; THREADS],
    suspended: Vec<Interval>,
    /// Of spans and of tasks.
    numbers: [u64; 2],
    gap_ends: Vec<u64>,
    /// The total and the self time.
    measured: BTreeMap<String, [u64; 2]>,
    set_aside: BTreeMap<&'static str, u64>,
}

impl Model {
    fn pass(&mut self, ns: u64) {
        self.now_ns += ns;
        for stack in &mut self.stacks {
            stack.iter_mut().for_each(|it| it.total_ns += ns);
            if let Some(innermost) = stack.last_mut() {
                innermost.self_ns += ns;
            }
        }
    }

    fn set_aside(&mut self, reason: &'static str) {
        *self.set_aside.entry(reason).or_default() += 1;
    }

    fn create(&mut self, is_task: bool) -> Interval {
        let number = &mut self.numbers[usize::from(is_task)];
        *number += 1;
        Interval {
            number: *number,
            is_task,
            start_ns: self.now_ns,
            total_ns: 0,
            self_ns: 0,
        }
    }

    fn begin(&mut self, thread: usize, is_task: bool) -> Kind<'static> {
        let interval = self.create(is_task);
        let (number, name) = (interval.number, &*interval.name().leak());
        self.stacks[thread].push(interval);
        if !is_task {
            let (span, state) = (number, "function");
            return Kind::SpanBegin { span, state, name };
        }
        self.set_aside("no_ready");
        let (task, name, worker) = (number, Some(name), Some(thread as u32));
        Kind::TaskStart { task, name, worker }
    }

    fn finish(&mut self, interval: &Interval) {
        if self.gap_ends.iter().any(|&end| end >= interval.start_ns) {
            self.set_aside("in_gap");
        } else {
            let times = [interval.total_ns, interval.self_ns];
            self.measured.insert(interval.name(), times);
        }
    }

    /// Ends, suspends or unwinds the innermost interval or, as fibers do, any other.
    fn leave(&mut self, thread: usize, dice: &mut Dice) -> Option<Kind<'static>> {
        let stack = &mut self.stacks[thread];
        let innermost = stack.len().checked_sub(1)?;
        let at = innermost.min(dice.below(3 * stack.len()));
        let interval = stack.remove(at);
        let number = interval.number;
        Some(match (interval.is_task, dice.below(6)) {
            (true, 0..3) => {
                self.suspended.push(interval);
                Kind::TaskSuspend { task: number }
            }
            (false, 0) => {
                // Nobody knows when it was left, so its time is that of the one around it.
                if let Some(outer) = stack[..at].last_mut() {
                    outer.self_ns += interval.self_ns;
                }
                self.set_aside("unwound");
                Kind::SpanUnwound { span: number }
            }
            _ => {
                self.finish(&interval);
                end_of(&interval)
            }
        })
    }

    fn step(&mut self, thread: usize, dice: &mut Dice) -> Option<Kind<'static>> {
        match dice.below(50) {
            0..17 => Some(self.begin(thread, dice.below(2) == 0)),
            17..41 => self.leave(thread, dice),
            41..48 if !self.suspended.is_empty() => {
                let interval = self.suspended.remove(dice.below(self.suspended.len()));
                let (task, worker) = (interval.number, Some(thread as u32));
                self.stacks[thread].push(interval);
                Some(Kind::TaskResume { task, worker })
            }
            48 => {
                self.set_aside("no_start");
                Some(end_of(&self.create(dice.below(2) == 0)))
            }
            49 => {
                let until_ns = self.now_ns + dice.below(20) as u64;
                self.gap_ends.push(until_ns);
                Some(Kind::Loss {
                    until_ns,
                    site: None,
                    count: Some(1),
                })
            }
            _ => None,
        }
    }
}

fn end_of(interval: &Interval) -> Kind<'static> {
    match (interval.is_task, interval.number) {
        (true, task) => Kind::TaskEnd { task },
        (false, span) => Kind::SpanEnd { span },
    }
}

#[test]
fn random_runs_pair_as_the_model_does() {
    let mut reasons_met = BTreeMap::new();
    for steps in 1..=LONGEST_RUN {
        let (mut dice, mut model, mut trace) = (Dice(steps), Model::default(), Trace::starpu());
        for _ in 0..steps {
            model.pass(dice.below(10) as u64);
            let thread = dice.below(THREADS);
            if let Some(kind) = model.step(thread, &mut dice) {
                // A fiber's span may end on another thread than it began on.
                let is_away = matches!(kind, Kind::SpanEnd { .. }) && dice.below(4) == 0;
                let tid = 1 + (thread + usize::from(is_away)) % THREADS;
                let tid = if matches!(kind, Kind::Loss { .. }) {
                    0
                } else {
                    tid
                };
                trace.thread(tid as u32).at(model.now_ns, kind);
            }
        }
        let unended = model.stacks.iter().flatten().chain(&model.suspended);
        model.set_aside.insert("no_end", unended.count() as u64);

        let report = trace.json("latency");
        let mut rows: Vec<(String, u64, u64, u64)> =
            serde_json::from_value(columns(&report["latency"], "name count total_ns self_ns"))
                .unwrap();
        rows.sort();
        let expected = (model.measured.into_iter()).map(|(name, [all, own])| (name, 1, all, own));
        assert_eq!(rows, Vec::from_iter(expected), "seed {steps}");
        for (reason, count) in report["set_aside"].as_object().unwrap() {
            let expected = model.set_aside.get(&**reason).unwrap_or(&0);
            assert_eq!(count, &json!(expected), "{reason}, seed {steps}");
        }
        reasons_met.extend(model.set_aside);
    }
    assert_eq!(
        Vec::from_iter(reasons_met.into_keys()),
        ["in_gap", "no_end", "no_ready", "no_start", "unwound"]
    );
}
