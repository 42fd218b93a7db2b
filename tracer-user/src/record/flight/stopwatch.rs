//! Times tasks and spans as they go by, to catch one that takes too long.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use trace_format::{Event, Kind, Source};
use wildmatch::WildMatch;

use super::nanoseconds;
use crate::lower::Recent;

/// Bounds what has begun and not ended. Beyond it, all of that is forgotten.
const MAX_OPEN: usize = 1 << 20;
/// Bounds the names, which the traced program chooses.
const MAX_NAMES: usize = 1 << 16;

#[derive(Clone)]
pub struct LatencyLimit {
    /// `None` for every task, and every span but a worker's idling.
    pub name: Option<String>,
    pub most: Duration,
}

pub struct Slow {
    pub start_ns: u64,
    pub cause: String,
}

pub struct Stopwatch {
    rules: Rules,
    /// One that is still running after this long is reported as it stands.
    patience_ns: u64,
    /// For each process, its runtimes by name.
    runtimes: HashMap<u32, Vec<(String, Runtime)>>,
    /// Events may be missing until then, so that no pairing can be trusted.
    gap_until_ns: u64,
}

struct Rules {
    limits: Vec<(Option<WildMatch>, u64)>,
    by_name: HashMap<Arc<str>, Option<Rule>>,
}

/// A name, and the tightest limit on it.
#[derive(Clone)]
struct Rule {
    name: Arc<str>,
    most_ns: u64,
}

#[derive(Default)]
struct Runtime {
    /// Of the tasks that were named when they were submitted.
    submitted: Recent<Option<Rule>, { 1 << 20 }>,
    open: HashMap<Id, Lap>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Id {
    Task(u64),
    Span(u64),
}

struct Lap {
    rule: Rule,
    start_ns: u64,
    /// Before it was last suspended.
    ran_ns: u64,
    running_since_ns: Option<u64>,
}

impl Stopwatch {
    pub fn new(limits: &[LatencyLimit], patience_ns: u64) -> Self {
        let compile =
            |it: &LatencyLimit| (it.name.as_deref().map(WildMatch::new), nanoseconds(it.most));
        Self {
            rules: Rules {
                limits: limits.iter().map(compile).collect(),
                by_name: HashMap::default(),
            },
            patience_ns,
            runtimes: HashMap::default(),
            gap_until_ns: 0,
        }
    }

    pub fn see(&mut self, event: &Event<'_>) -> Option<Slow> {
        let now_ns = event.time_ns;
        if let Kind::Loss { until_ns, .. } = event.kind {
            self.gap_until_ns = self.gap_until_ns.max(until_ns);
            self.each_runtime().for_each(|it| it.open.clear());
        }
        if now_ns <= self.gap_until_ns {
            return None;
        }
        let runtime = runtime_of(&mut self.runtimes, event.source)?;
        match event.kind {
            Kind::TaskSubmit { task, name, .. } => {
                runtime.submitted.insert(task, self.rules.of(name?, false));
            }
            Kind::TaskStart { task, name, .. } => {
                let submitted = runtime.submitted.remove(task).filter(|_| name.is_none());
                let rule = submitted.unwrap_or_else(|| self.rules.of(name.unwrap_or(""), false));
                runtime.begin(Id::Task(task), rule?, now_ns);
            }
            Kind::SpanBegin { span, state, name } => {
                runtime.begin(
                    Id::Span(span),
                    self.rules.of(name, state == "idle")?,
                    now_ns,
                );
            }
            Kind::TaskSuspend { task } => {
                let lap = runtime.open.get_mut(&Id::Task(task))?;
                (lap.ran_ns, lap.running_since_ns) = (lap.elapsed_ns(now_ns), None);
            }
            Kind::TaskResume { task, .. } => {
                runtime.open.get_mut(&Id::Task(task))?.running_since_ns = Some(now_ns);
            }
            Kind::TaskEnd { task } => {
                return runtime.open.remove(&Id::Task(task))?.judge(now_ns, "took");
            }
            Kind::SpanEnd { span } => {
                return runtime.open.remove(&Id::Span(span))?.judge(now_ns, "took");
            }
            Kind::SpanUnwound { span } | Kind::SpanAbandoned { span } => {
                runtime.open.remove(&Id::Span(span));
            }
            _ => {}
        }
        None
    }

    /// One of those that are over their limit and show no sign of ending. Each is reported once.
    pub fn overdue(&mut self, now_ns: u64) -> Option<Slow> {
        let old_ns = now_ns.checked_sub(self.patience_ns)?;
        let is_overdue = |_: &Id, lap: &mut Lap| lap.start_ns <= old_ns && lap.is_slow(now_ns);
        let overdue = (self.each_runtime()).flat_map(|it| it.open.extract_if(is_overdue));
        let (_, oldest) = overdue.min_by_key(|(_, lap)| lap.start_ns)?;
        oldest.judge(now_ns, "has not ended after")
    }

    /// What the process had begun will never end, and is not stuck.
    pub fn forget(&mut self, pid: u32) {
        self.runtimes.remove(&pid);
    }

    fn each_runtime(&mut self) -> impl Iterator<Item = &mut Runtime> {
        self.runtimes.values_mut().flatten().map(|(_, it)| it)
    }
}

fn runtime_of<'a>(
    all: &'a mut HashMap<u32, Vec<(String, Runtime)>>,
    source: Source<'_>,
) -> Option<&'a mut Runtime> {
    let own = all.entry(source.pid).or_default();
    if own.iter().all(|(name, _)| name != source.runtime) {
        own.push((source.runtime.to_owned(), Runtime::default()));
    }
    let found = own.iter_mut().find(|(name, _)| name == source.runtime);
    found.map(|(_, runtime)| runtime)
}

impl Rules {
    fn of(&mut self, name: &str, must_be_named: bool) -> Option<Rule> {
        let find = |name: Arc<str>| {
            let applies = |glob: &Option<WildMatch>| {
                glob.as_ref().map_or(!must_be_named, |it| it.matches(&name))
            };
            let limits = self.limits.iter().filter(|(glob, _)| applies(glob));
            let most_ns = limits.map(|(_, most_ns)| *most_ns).min()?;
            Some(Rule { name, most_ns })
        };
        if must_be_named {
            return find(name.into());
        }
        if let Some(known) = self.by_name.get(name) {
            return known.clone();
        }
        if self.by_name.len() == MAX_NAMES {
            self.by_name.clear();
        }
        let entry = self.by_name.entry(name.into());
        entry.or_insert_with_key(|name| find(name.clone())).clone()
    }
}

impl Runtime {
    fn begin(&mut self, id: Id, rule: Rule, start_ns: u64) {
        if self.open.len() == MAX_OPEN {
            self.open.clear();
        }
        let lap = Lap {
            rule,
            start_ns,
            ran_ns: 0,
            running_since_ns: Some(start_ns),
        };
        self.open.insert(id, lap);
    }
}

impl Lap {
    fn elapsed_ns(&self, now_ns: u64) -> u64 {
        self.ran_ns
            + self
                .running_since_ns
                .map_or(0, |it| now_ns.saturating_sub(it))
    }

    fn is_slow(&self, now_ns: u64) -> bool {
        self.elapsed_ns(now_ns) > self.rule.most_ns
    }

    fn judge(self, now_ns: u64, verb: &str) -> Option<Slow> {
        self.is_slow(now_ns).then(|| {
            let elapsed = Duration::from_nanos(self.elapsed_ns(now_ns));
            let cause = match &*self.rule.name {
                "" => format!("a task {verb} {elapsed:.1?}"),
                name => format!("`{name}` {verb} {elapsed:.1?}"),
            };
            Slow {
                start_ns: self.start_ns,
                cause,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stopwatch(name: Option<&str>) -> Stopwatch {
        let limit = LatencyLimit {
            name: name.map(str::to_owned),
            most: Duration::from_nanos(100),
        };
        Stopwatch::new(&[limit], 1000)
    }

    fn causes(stopwatch: &mut Stopwatch, events: &[(u64, Kind<'_>)]) -> Vec<String> {
        let event = |&(time_ns, kind)| Event {
            time_ns,
            source: Source::default(),
            kind,
        };
        let slow = events.iter().filter_map(|it| stopwatch.see(&event(it)));
        slow.map(|it| it.cause).collect()
    }

    fn start(task: u64, name: Option<&str>) -> Kind<'_> {
        let worker = None;
        Kind::TaskStart { task, name, worker }
    }

    #[test]
    fn a_task_is_timed_by_its_name_and_not_while_it_is_suspended() {
        let (task, name, priority, worker) = (1, Some("gemm"), None, None);
        let events = [
            (
                1,
                Kind::TaskSubmit {
                    task,
                    name,
                    priority,
                },
            ),
            (10, start(1, None)),
            (70, Kind::TaskSuspend { task }),
            (80, start(2, Some("potrf"))),
            (500, Kind::TaskEnd { task: 2 }),
            (510, Kind::TaskResume { task, worker }),
            (560, Kind::TaskEnd { task }),
        ];
        assert_eq!(
            causes(&mut stopwatch(Some("ge*")), &events),
            ["`gemm` took 110.0ns"]
        );
        assert_eq!(causes(&mut stopwatch(None), &events).len(), 2);
    }

    #[test]
    fn neither_idling_nor_a_gap_is_slowness() {
        let (span, state, name) = (1, "idle", "idle");
        let (until_ns, site, count) = (620, None, None);
        let events = [
            (10, Kind::SpanBegin { span, state, name }),
            (500, Kind::SpanEnd { span }),
            (600, start(1, None)),
            (
                610,
                Kind::Loss {
                    until_ns,
                    site,
                    count,
                },
            ),
            (900, Kind::TaskEnd { task: 1 }),
        ];
        assert_eq!(causes(&mut stopwatch(None), &events), [""; 0]);
        assert_eq!(causes(&mut stopwatch(Some("idle")), &events).len(), 1);
    }

    #[test]
    fn a_task_that_never_ends_is_reported_once() {
        let mut stopwatch = stopwatch(None);
        causes(&mut stopwatch, &[(10, start(1, Some("stuck")))]);
        let causes = [900, 1010, 1100].map(|it| stopwatch.overdue(it).map(|it| it.cause));
        assert_eq!(
            causes,
            [None, Some("`stuck` has not ended after 1.0µs".into()), None]
        );
    }
}
