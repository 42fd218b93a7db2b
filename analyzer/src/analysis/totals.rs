//! Sums the tallies of files, keeping only what their coverage vouches for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use trace_format::Definition;
use trace_format::definition::{self, subject};

use super::distribution::Distribution;
use super::intervals::{Outcomes, Series};
use super::report::*;
use super::roster::{Member, Roster};
use super::tally::{Links, Tally};
use crate::model::{Name, Names, Owner, Recording, SourceId, Sources};

type Matrix = BTreeMap<(Option<Member>, Option<Member>), Volume>;

#[derive(Debug, Default)]
pub struct Totals {
    pub names: Names,
    quality: Quality,
    workers: Roster<definition::Worker>,
    nodes: Roster<definition::Node>,
    latency: HashMap<Series, Distribution>,
    starts: BTreeMap<(String, Option<Member>), u64>,
    steals: Matrix,
    copies: Matrix,
    messages: Matrix,
    instants: HashMap<Name, u64>,
    counters: BTreeMap<(String, Owner), Readings>,
}

/// A file whose definitions are all known.
struct File<'a> {
    recording: &'a Recording,
    sources: &'a Sources,
}

impl File<'_> {
    fn owner(&self, source: SourceId) -> Owner {
        let (pid, runtime) = self.sources.get(source);
        self.recording.owner(pid, runtime)
    }

    /// The source's owner, if it observed `subject`.
    fn vouch(
        &self,
        source: SourceId,
        subject: &'static str,
        quality: &mut Quality,
    ) -> Option<Owner> {
        let owner = self.owner(source);
        quality
            .check(self.recording, &owner, subject)
            .then_some(owner)
    }

    fn add_links<D>(
        &self,
        (subject, links): (&'static str, Links),
        matrix: &mut Matrix,
        roster: &mut Roster<D>,
        quality: &mut Quality,
    ) {
        for ((source, from, to), volume) in links.finish(&mut quality.over_limit) {
            if let Some(owner) = self.vouch(source, subject, quality) {
                let ends = (roster.resolve(&owner, from), roster.resolve(&owner, to));
                *matrix.entry(ends).or_default() += volume;
            }
        }
    }
}

impl Totals {
    pub fn add(&mut self, recording: &Recording, tally: Tally) {
        let sources = &tally.sources;
        let file = File { recording, sources };
        self.add_members(recording);
        self.quality.add(recording);
        self.quality.over_limit.add(sources.excess());
        let outcomes = tally.intervals.finish(&mut self.quality.over_limit);
        self.add_intervals(&file, outcomes);

        let (quality, workers) = (&mut self.quality, &mut self.workers);
        for ((source, name, worker), count) in tally.starts.finish(&mut quality.over_limit) {
            if let Some(owner) = file.vouch(source, subject::TASKS, quality) {
                let key = (self.names[name].into(), workers.resolve(&owner, worker));
                *self.starts.entry(key).or_default() += count;
            }
        }
        let steals = (subject::STEALS, tally.steals);
        file.add_links(steals, &mut self.steals, workers, quality);
        let messages = (subject::MESSAGES, tally.messages);
        file.add_links(messages, &mut self.messages, workers, quality);
        let copies = (subject::COPIES, tally.copies);
        file.add_links(copies, &mut self.copies, &mut self.nodes, quality);

        for (name, count) in tally.instants.finish(&mut quality.over_limit) {
            *self.instants.entry(name).or_default() += count;
        }
        for ((source, name), readings) in tally.counters.finish(&mut quality.over_limit) {
            let key = (self.names[name].into(), file.owner(source));
            *self.counters.entry(key).or_default() += readings;
        }
    }

    fn add_members(&mut self, recording: &Recording) {
        let definitions = recording.definitions();
        for definition in &definitions {
            if let Definition::Node(node) = definition {
                let owner = recording.owner(node.pid, &node.runtime);
                self.nodes.define((owner, node.id), node.clone());
            }
        }
        for definition in &definitions {
            if let Definition::Worker(worker) = definition {
                let owner = recording.owner(worker.pid, &worker.runtime);
                self.nodes.resolve(&owner, worker.node);
                self.workers.define((owner, worker.id), worker.clone());
            }
        }
    }

    fn add_intervals(&mut self, file: &File<'_>, outcomes: Outcomes) {
        let quality = &mut self.quality;
        let is_observed = |source, metric: Metric, quality: &mut Quality| {
            let subject = metric.subject();
            subject.is_none_or(|subject| file.vouch(source, subject, quality).is_some())
        };
        for ((source, series), durations) in outcomes.measured.finish(&mut quality.over_limit) {
            if is_observed(source, series.metric, quality) {
                self.latency.entry(series).or_default().merge(durations);
            }
        }
        for ((source, metric, reason), count) in outcomes.set_aside {
            if is_observed(source, metric, quality) {
                *quality.set_aside.entry(reason).or_default() += count;
            }
        }
    }

    pub fn into_report(mut self) -> Report {
        self.quality.over_limit.add(self.names.excess());
        self.quality.explain_unobserved();

        let (worker_ids, node_ids) = (self.workers.ids(), self.nodes.ids());
        let observed = |subject| self.quality.observers.contains_key(subject);
        let mut task_counts: Vec<_> = (self.starts.iter())
            .map(|((name, worker), &count)| TaskCount {
                name: name.clone(),
                worker: worker.as_ref().map(|worker| worker_ids[worker]),
                count,
            })
            .collect();
        task_counts.sort_by_cached_key(|it| (it.name.clone(), unknown_last(it.worker)));
        Report {
            tasks: observed(subject::TASKS).then(|| self.starts.values().sum()),
            workers: self.list_workers(&task_counts, &node_ids),
            nodes: self.list_nodes(),
            task_counts: observed(subject::TASKS).then_some(task_counts),
            steals: observed(subject::STEALS).then(|| steals(links(&self.steals, &worker_ids))),
            copies: observed(subject::COPIES).then(|| traffic(links(&self.copies, &node_ids))),
            messages: observed(subject::MESSAGES)
                .then(|| traffic(links(&self.messages, &worker_ids))),
            latency: latency(self.latency, &self.names),
            instants: instants(self.instants, &self.names),
            counters: (self.counters.into_iter())
                .map(|((name, owner), readings)| Counter {
                    name,
                    owner,
                    readings,
                })
                .collect(),
            quality: self.quality,
        }
    }

    fn list_workers(&self, counts: &[TaskCount], node_ids: &BTreeMap<&Member, u32>) -> Vec<Worker> {
        let mut tasks = HashMap::<Option<u32>, u64>::default();
        for count in counts {
            *tasks.entry(count.worker).or_default() += count.count;
        }
        let nobody = BTreeSet::new();
        let observers = (self.quality.observers.get(subject::TASKS)).unwrap_or(&nobody);
        let workers = self.workers.list("worker", |it| &it.name).into_iter();
        workers
            .map(|(identity, definition)| Worker {
                kind: definition.and_then(|it| it.kind.clone()),
                device: definition.and_then(|it| it.device),
                node: definition
                    .and_then(|it| node_ids.get(&(identity.owner.clone(), it.node?)).copied()),
                cpu: definition.and_then(|it| it.cpu),
                tasks: (observers.contains(&identity.owner))
                    .then(|| tasks.get(&Some(identity.id)).copied().unwrap_or(0)),
                identity,
            })
            .collect()
    }

    fn list_nodes(&self) -> Vec<Node> {
        let nodes = self.nodes.list("node", |it| &it.name).into_iter();
        nodes
            .map(|(identity, definition)| Node {
                identity,
                kind: definition.and_then(|it| it.kind.clone()),
                device: definition.and_then(|it| it.device),
            })
            .collect()
    }
}

fn links(matrix: &Matrix, ids: &BTreeMap<&Member, u32>) -> Vec<Link> {
    let id = |member: &Option<Member>| member.as_ref().map(|member| ids[member]);
    let mut links: Vec<_> = (matrix.iter())
        .map(|((src, dst), &volume)| Link {
            src: id(src),
            dst: id(dst),
            volume,
        })
        .collect();
    links.sort_by_key(|link| (unknown_last(link.src), unknown_last(link.dst)));
    links
}

fn steals(links: Vec<Link>) -> Steals {
    Steals {
        total: links.iter().map(|link| link.volume.count).sum(),
        matrix: (links.iter())
            .map(|link| Steal {
                thief: link.src,
                victim: link.dst,
                count: link.volume.count,
            })
            .collect(),
    }
}

fn traffic(matrix: Vec<Link>) -> Traffic {
    let mut volume = Volume::default();
    matrix.iter().for_each(|link| volume += link.volume);
    Traffic { volume, matrix }
}

/// By metric, with the largest total first.
fn latency(all: HashMap<Series, Distribution>, names: &Names) -> Vec<Latency> {
    let mut rows: Vec<_> = (all.into_iter())
        .map(|(series, durations)| Latency {
            metric: series.metric,
            name: names[series.name].into(),
            state: series.state.map(|state| names[state].into()),
            statistics: durations.into_statistics(),
        })
        .collect();
    rows.sort_by_cached_key(|row| {
        let total = Reverse(row.statistics.total_ns);
        (row.metric, total, row.name.clone(), row.state.clone())
    });
    rows
}

/// The most frequent first.
fn instants(all: HashMap<Name, u64>, names: &Names) -> Vec<Instant> {
    let mut rows: Vec<_> = (all.into_iter())
        .map(|(name, count)| Instant {
            name: names[name].into(),
            count,
        })
        .collect();
    rows.sort_by_cached_key(|row| (Reverse(row.count), row.name.clone()));
    rows
}
