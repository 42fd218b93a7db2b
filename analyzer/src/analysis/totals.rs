//! Sums the tallies of files, keeping only what their coverage vouches for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use trace_format::Definition;
use trace_format::definition::subject;

use super::file::{File, Members};
use super::latencies::Latencies;
use super::report::*;
use super::roster::{Ids, Key};
use super::tally::{Links, Tally};
use super::tracker::Tracker;
use super::{Options, copies, findings, gauges, graph, overhead, timeline, tree, utilisation};
use crate::model::{Name, Names, Owner, Recording};

type Matrix = BTreeMap<(Option<Key>, Option<Key>), Volume>;

#[derive(Debug)]
pub struct Totals {
    pub names: Names,
    options: Options,
    quality: Quality,
    members: Members,
    latencies: Latencies,
    starts: BTreeMap<(String, Option<Key>), u64>,
    /// For each name, the tasks started and those stolen, where steals were observed.
    stolen: BTreeMap<String, (u64, u64)>,
    has_anonymous_steals: bool,
    steals: Matrix,
    copies: copies::Totals,
    messages: Matrix,
    migrations: Matrix,
    instants: HashMap<Name, u64>,
    counters: BTreeMap<(String, Owner), Readings>,
    crews: Vec<utilisation::Crew>,
    gauges: Vec<gauges::Gauges>,
    paths: graph::Paths,
    forest: tree::Forest,
    drawing: timeline::Drawing,
    /// The hits and the CPU time of the probes.
    cost: Option<(u64, u64)>,
}

impl Totals {
    pub fn new(options: Options, names: Names) -> Self {
        Self {
            names,
            options,
            quality: Quality::default(),
            members: Members::default(),
            latencies: Latencies::default(),
            starts: BTreeMap::new(),
            stolen: BTreeMap::new(),
            has_anonymous_steals: false,
            steals: Matrix::new(),
            copies: copies::Totals::default(),
            messages: Matrix::new(),
            migrations: Matrix::new(),
            instants: HashMap::default(),
            counters: BTreeMap::new(),
            crews: Vec::new(),
            gauges: Vec::new(),
            paths: graph::Paths::default(),
            forest: tree::Forest::default(),
            drawing: timeline::Drawing::default(),
            cost: None,
        }
    }

    pub fn add(&mut self, mut recording: Recording, tally: Tally, tracker: Tracker) {
        recording.narrow(&self.options.filter);
        let (outcomes, followers) = tracker
            .intervals
            .finish(&recording, &mut self.quality.over_limit);
        let threads = followers.activity.threads(&tally.sources);
        let (members, quality) = (&mut self.members, &mut self.quality);
        let file = &mut File::new(&recording, &tally.sources, threads, members, quality);
        let (names, options) = (&mut self.names, &self.options);

        for ((source, name, worker), starts) in file.drain(tracker.starts) {
            if let Some(owner) = file.vouch(source, subject::TASKS) {
                let key = (names[name].into(), file.worker(&owner, worker));
                *self.starts.entry(key).or_default() += starts.all;
                if file.vouch(source, subject::STEALS).is_some() {
                    let (all, stolen) = self.stolen.entry(names[name].into()).or_default();
                    (*all, *stolen) = (*all + starts.all, *stolen + starts.stolen);
                }
            }
        }
        self.has_anonymous_steals |= tracker.has_anonymous_steals;
        file.quality.over_limit.add(tracker.thefts.excess());
        add_links(file, subject::STEALS, tracker.steals, &mut self.steals);
        add_links(file, subject::MESSAGES, tally.messages, &mut self.messages);
        add_links(
            file,
            subject::MIGRATIONS,
            tally.migrations,
            &mut self.migrations,
        );
        self.copies.add(file, tally.copies);
        self.latencies.add(file, outcomes, options.group_by, names);
        for (name, count) in file.drain(tally.instants) {
            *self.instants.entry(name).or_default() += count;
        }
        for ((source, name), readings) in file.drain(tally.counters) {
            let key = (names[name].into(), file.owner(source));
            *self.counters.entry(key).or_default() += readings;
        }

        let (crews, gauges) = followers.activity.finish(file, &options.filter);
        self.crews.extend(crews);
        self.gauges.extend(gauges);
        if let Some(graph) = followers.graph {
            self.paths.add(file, graph);
        }
        if let (Some(tree), Some(shape)) = (followers.tree, options.tree) {
            self.forest.add(file, tree, shape);
        }
        if let Some(sketch) = followers.sketch {
            self.drawing.add(file, sketch);
        }
        for definition in recording.definitions() {
            if let Definition::Overhead(it) = definition {
                let (hits, ns) = self.cost.get_or_insert_default();
                (*hits, *ns) = (
                    hits.saturating_add(it.hits),
                    ns.saturating_add(it.estimated_ns),
                );
            }
        }
    }

    pub fn into_report(mut self) -> Report {
        self.quality.over_limit.add(self.names.excess());
        self.quality.finish(&self.options.filter);

        let (worker_ids, node_ids) = (self.members.workers.ids(), self.members.nodes.ids());
        let observed = |subject| self.quality.observers.contains_key(subject);
        let mut task_counts: Vec<_> = (self.starts.iter())
            .map(|((name, worker), &count)| TaskCount {
                name: name.clone(),
                worker: worker_ids.of(*worker),
                count,
            })
            .collect();
        task_counts.sort_by_cached_key(|it| (it.name.clone(), unknown_last(it.worker)));
        let (base, names) = (&self.quality.time_base, &self.names);
        let utilisation = utilisation::summarize(&self.crews, base, &worker_ids);
        let (copy_matrix, copy_links) = self.copies.finish(&node_ids);
        let knows_stolen = observed(subject::STEALS) && !self.has_anonymous_steals;
        let mut report = Report {
            findings: None,
            overhead: None,
            short_tasks: Vec::new(),
            tasks: observed(subject::TASKS).then(|| self.starts.values().sum()),
            workers: self.list_workers(&task_counts, &node_ids),
            nodes: self.list_nodes(),
            task_counts: observed(subject::TASKS).then_some(task_counts),
            steals: observed(subject::STEALS).then(|| steals(links(&self.steals, &worker_ids))),
            migrations: observed(subject::MIGRATIONS)
                .then(|| migrations(links(&self.migrations, &worker_ids))),
            stolen: knows_stolen.then(|| stolen(self.stolen)),
            copies: observed(subject::COPIES).then(|| traffic(copy_matrix)),
            copy_links: observed(subject::COPIES).then_some(copy_links),
            messages: observed(subject::MESSAGES)
                .then(|| traffic(links(&self.messages, &worker_ids))),
            latency: self.latencies.finish(names, base, &worker_ids),
            instants: instants(self.instants, names),
            counters: (self.counters.into_iter())
                .map(|((name, owner), readings)| Counter {
                    name,
                    owner,
                    readings,
                })
                .collect(),
            critical_path: self.paths.finish(names, utilisation.as_ref()),
            over_time: gauges::periods(&self.gauges, base, utilisation.as_ref()),
            utilisation,
            tree: self.forest.finish(names, &worker_ids),
            timeline: self.drawing.finish(names, base, &worker_ids),
            quality: self.quality,
        };
        report.overhead = self.cost.map(|cost| overhead::estimate(&report, cost));
        report.short_tasks = overhead::short_tasks(&report);
        report.findings = findings::of(&report);
        report
    }

    fn list_workers(&self, counts: &[TaskCount], node_ids: &Ids) -> Vec<Worker> {
        let mut tasks = HashMap::<Option<u32>, u64>::default();
        for count in counts {
            *tasks.entry(count.worker).or_default() += count.count;
        }
        let nobody = BTreeSet::new();
        let observers = (self.quality.observers.get(subject::TASKS)).unwrap_or(&nobody);
        let workers = self
            .members
            .workers
            .list("worker", |it| &it.name)
            .into_iter();
        workers
            .map(|(identity, definition)| Worker {
                kind: definition.and_then(|it| it.kind.clone()),
                device: definition.and_then(|it| it.device),
                node: definition
                    .and_then(|it| node_ids.of(self.members.nodes.find(&identity.owner, it.node))),
                cpu: definition.and_then(|it| it.cpu),
                tasks: (observers.contains(&identity.owner)
                    && self.options.filter.has_worker(Some(identity.local_id)))
                .then(|| tasks.get(&Some(identity.id)).copied().unwrap_or(0)),
                identity,
            })
            .collect()
    }

    fn list_nodes(&self) -> Vec<Node> {
        let nodes = self.members.nodes.list("node", |it| &it.name).into_iter();
        nodes
            .map(|(identity, definition)| Node {
                identity,
                kind: definition.and_then(|it| it.kind.clone()),
                device: definition.and_then(|it| it.device),
            })
            .collect()
    }
}

fn add_links(file: &mut File<'_>, subject: &'static str, links: Links, matrix: &mut Matrix) {
    for ((source, from, to), volume) in file.drain(links) {
        if let Some(owner) = file.vouch(source, subject) {
            let ends = (file.peer(&owner, from), file.peer(&owner, to));
            *matrix.entry(ends).or_default() += volume;
        }
    }
}

fn links(matrix: &Matrix, ids: &Ids) -> Vec<Link> {
    let mut links: Vec<_> = (matrix.iter())
        .map(|((src, dst), &volume)| Link {
            src: ids.of(*src),
            dst: ids.of(*dst),
            volume,
        })
        .collect();
    links.sort_by_key(|link| (unknown_last(link.src), unknown_last(link.dst)));
    links
}

fn migrations(links: Vec<Link>) -> Migrations {
    let cell = |link: &Link| Migration {
        src: link.src,
        dst: link.dst,
        count: link.volume.count,
    };
    Migrations {
        total: links.iter().map(|it| it.volume.count).sum(),
        matrix: links.iter().map(cell).collect(),
    }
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

/// The most stolen first.
fn stolen(all: BTreeMap<String, (u64, u64)>) -> Vec<Stolen> {
    let mut rows: Vec<_> = (all.into_iter())
        .map(|(name, (tasks, stolen))| Stolen {
            name,
            tasks,
            stolen,
            share: stolen as f64 / tasks as f64,
        })
        .collect();
    rows.sort_by_key(|row| Reverse(row.stolen));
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
