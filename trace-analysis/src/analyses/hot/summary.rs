//! Sums charges into functions, lines and sleeps.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use trace_format::definition::Location;

use super::charge::{Charge, Status, Weight};
use super::document::{Frames, Function, HotFunction, Line, OffCpu, OnCpu, Sleeps, TimedStack};
use crate::model::limits::{FRAMES, LOCATION_BYTES, TABLE_ROWS, cut};
use crate::model::{Activity, Names, StackId};

/// A report lists this many functions.
const HOTTEST: usize = 10;

pub struct Summary<'a> {
    names: &'a Names,
    /// The rows of functions so far, of all kinds, and those for which there was no room.
    functions: usize,
    pub refused: u64,
}

impl<'a> Summary<'a> {
    pub fn new(names: &'a Names) -> Self {
        Self {
            names,
            functions: 0,
            refused: 0,
        }
    }

    pub fn hottest(&self, charges: &[(Charge, Weight)]) -> Vec<HotFunction> {
        let (mut sums, mut all_ns) = (HashMap::<_, Weight>::default(), 0);
        for (charge, weight) in samples(charges) {
            let is_own = charge.activity == Some(Activity::Own);
            let function = self.innermost_first(charge.stack).next().filter(|_| is_own);
            *sums.entry((function, charge.activity)).or_default() += weight;
            all_ns += weight.ns;
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|&(key, weight)| (Reverse(weight.ns), key));
        let row = |((function, activity), weight): ((Option<&str>, _), Weight)| HotFunction {
            function: function.map(String::from),
            activity,
            samples: weight.count,
            self_ns: weight.ns,
            share: weight.ns as f64 / all_ns.max(1) as f64,
        };
        sums.into_iter().take(HOTTEST).map(row).collect()
    }

    /// The callers of `entry`, the kind's own function, are left out.
    pub fn on_cpu(&mut self, charges: &[(Charge, Weight)], entry: Option<&str>) -> OnCpu {
        let mut time = OnCpu {
            functions: self.functions(charges, entry),
            lines: self.lines(charges),
            ..OnCpu::default()
        };
        for (charge, weight) in samples(charges) {
            time.samples += weight.count;
            time.total_ns += weight.ns;
            *match charge.activity {
                Some(Activity::Own) => &mut time.useful_ns,
                Some(Activity::Runtime) => &mut time.runtime_ns,
                Some(_) => &mut time.spinning_ns,
                None => &mut time.unknown_ns,
            } += weight.ns;
        }
        time
    }

    fn functions(&mut self, charges: &[(Charge, Weight)], entry: Option<&str>) -> Vec<Function> {
        let mut sums = HashMap::<_, [Weight; 2]>::default();
        for (charge, weight) in samples(charges) {
            // A function that recurses counts once.
            let mut seen = HashSet::default();
            let distinct = (self.innermost_first(charge.stack)).filter(|&name| seen.insert(name));
            for (depth, function) in distinct.enumerate() {
                let key = (function, charge.activity);
                if self.functions + sums.len() >= TABLE_ROWS.most && !sums.contains_key(&key) {
                    self.refused += weight.count;
                    break;
                }
                let [own, total] = sums.entry(key).or_default();
                *total += weight;
                if depth == 0 {
                    *own += weight;
                }
                if Some(function) == entry {
                    break;
                }
            }
        }
        self.functions += sums.len();
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|&(key, [own, total])| (Reverse((own.ns, total.ns)), key));
        let row = |((function, activity), [own, total]): ((&str, _), [Weight; 2])| Function {
            function: function.into(),
            activity,
            self_samples: own.count,
            self_ns: own.ns,
            total_samples: total.count,
            total_ns: total.ns,
        };
        sums.into_iter().map(row).collect()
    }

    fn lines(&self, charges: &[(Charge, Weight)]) -> Vec<Line> {
        let mut sums = HashMap::<_, Weight>::default();
        for (charge, weight) in samples(charges) {
            let key = (self.location(charge.stack), charge.activity);
            *sums.entry(key).or_default() += weight;
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by(|(a, of_a), (b, of_b)| (of_b.ns, a).cmp(&(of_a.ns, b)));
        let row = |((location, activity), weight): (_, Weight)| Line {
            location,
            activity,
            samples: weight.count,
            total_ns: weight.ns,
        };
        sums.into_iter().map(row).collect()
    }

    pub fn off_cpu(&self, charges: &[(Charge, Weight)]) -> OffCpu {
        let mut time = OffCpu::default();
        for &(charge, weight) in charges {
            let cause = match charge.status {
                Status::Running => continue,
                Status::Runnable => {
                    time.runnable_ns += weight.ns;
                    continue;
                }
                Status::Asleep(cause) => cause,
            };
            match charge.is_waiting() {
                true => time.waiting_ns += weight.ns,
                false => time.blocked_ns += weight.ns,
            }
            time.sleeps.push(Sleeps {
                cause,
                activity: charge.activity,
                waiting: charge.is_waiting(),
                location: self.location(charge.stack),
                stack: self.frames(charge.stack),
                count: weight.count,
                total_ns: weight.ns,
            });
        }
        let order = |row: &Sleeps| {
            (
                Reverse(row.total_ns),
                row.cause,
                row.activity,
                row.stack.clone(),
            )
        };
        time.sleeps.sort_by_key(order);
        time
    }

    pub fn stacks(&self, charges: &[(Charge, Weight)]) -> Vec<TimedStack> {
        let timed = |&(charge, weight): &(Charge, Weight)| TimedStack {
            status: charge.status,
            activity: charge.activity,
            stack: self.frames(charge.stack),
            total_ns: weight.ns,
        };
        let busy = charges.iter().filter(|(charge, _)| !charge.is_idle());
        busy.map(timed).collect()
    }

    fn innermost_first(&self, stack: StackId) -> impl Iterator<Item = &'a str> + use<'a> {
        let functions = self.names.stack(stack).functions().rev().take(FRAMES);
        functions.map(|function| cut(function, LOCATION_BYTES))
    }

    fn location(&self, stack: StackId) -> Option<Location> {
        let location = self.names.stack(stack).location()?;
        Some(Location {
            function: cut(&location.function, LOCATION_BYTES).into(),
            file: (location.file).map(|file| cut(&file, LOCATION_BYTES).into()),
            line: location.line,
        })
    }

    fn frames(&self, stack: StackId) -> Frames {
        Frames((stack != StackId::UNKNOWN).then(|| self.names.shared_stack(stack)))
    }
}

fn samples(charges: &[(Charge, Weight)]) -> impl Iterator<Item = (Charge, Weight)> {
    (charges.iter().copied()).filter(|(charge, _)| charge.status == Status::Running)
}
