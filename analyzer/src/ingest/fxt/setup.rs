//! What the records say of the run as a whole: its layout, workers, nodes and coverage.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use trace_analysis::model::limits::IMPLAUSIBLE_ID;
use trace_format::Definition;
use trace_format::definition::{Node, Run, Worker, subject};

use super::code;
use super::records::{Machine, Record};
use crate::ingest::sink::Sink;

/// The classes of `STARPU_FXT_EVENTS` that hold tasks, data and scheduling.
const NEEDED_CLASSES: u64 = 0xffc;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Layout {
    /// Of 2009 and 2010.
    Old,
    #[default]
    V13,
    V14,
}

#[derive(Default)]
pub struct Setup {
    /// No header gives it, so it shows as records go by.
    pub layout: Layout,
    /// Each with the key of its kind, which only the layout explains.
    workers: BTreeMap<u32, (u64, Worker)>,
    by_thread: HashMap<u32, u32>,
    nodes: BTreeSet<u32>,
    is_masked: bool,
    is_modular: bool,
    has_bodies: bool,
    has_pushes: bool,
    has_steals: bool,
    has_copies: bool,
    has_dependencies: bool,
}

impl Setup {
    #[inline(always)]
    pub fn note(&mut self, record: &Record<'_>) {
        match record.code {
            code::WORKER_INIT => _ = self.add_worker(record),
            code::NEW_NODE => self.nodes.extend(plausible(record.id(0))),
            code::SETUP => {
                self.is_masked = (record.get(0)).is_some_and(|mask| !mask & NEEDED_CLASSES != 0);
            }
            code::SCHEDULER_COMPONENT => self.is_modular = true,
            code::BODY_START => {
                self.has_bodies = true;
                if self.layout == Layout::V13 && record.count() == 4 {
                    self.layout = Layout::V14;
                }
            }
            code::PUSH => self.has_pushes = true,
            code::STEAL => self.has_steals = true,
            code::DATA_COPY | code::DRIVER_COPY => self.has_copies = true,
            code::DEPENDENCY => self.has_dependencies = true,
            _ => {}
        }
    }

    fn add_worker(&mut self, record: &Record<'_>) -> Option<()> {
        let (key, tid) = (record.get(0)?, record.id(record.count() - 1)?);
        let (id, device, node, cpu) = if record.count() == 4 {
            self.layout = Layout::Old;
            // These files do not number their workers.
            (Some(self.workers.len() as u32), 1, 2, None)
        } else {
            (record.id(1), 2, 3, record.id(4))
        };
        if key == 0x100 {
            self.layout = Layout::V14;
        }
        let worker = Worker {
            id: plausible(id)?,
            device: record.id(device),
            node: record.id(node),
            cpu,
            tid: Some(tid),
            ..Worker::default()
        };
        if self.by_thread.len() < IMPLAUSIBLE_ID as usize {
            self.by_thread.insert(tid, worker.id);
        }
        self.workers.insert(worker.id, (key, worker));
        Some(())
    }

    pub fn thread_of(&self, worker: Option<u32>) -> Option<u32> {
        self.workers.get(&worker?)?.1.tid
    }

    pub fn worker_on(&self, tid: u32) -> Option<u32> {
        self.by_thread.get(&tid).copied()
    }

    pub fn define(&self, machine: &Machine, start_ns: u64, sink: &mut Sink<'_>) {
        let (version, cpu_key) = match self.layout {
            Layout::Old => ("2009-2010", 0x101),
            Layout::V13 => ("1.3", 0x101),
            Layout::V14 => ("1.4", 0x100),
        };
        let uname = |index| machine.uname.split(' ').nth(index).unwrap_or("").into();
        sink.recording.define(Definition::Run(Run {
            recorder: format!("FxT, in the layout of StarPU {version}"),
            host: uname(1),
            kernel: uname(2),
            cpus: machine.cpus,
            start_ns,
            ..Run::default()
        }));

        let (pid, runtime) = (sink.pid, sink.runtime);
        let mut nodes = BTreeMap::from_iter(self.nodes.iter().map(|&id| (id, (None, None))));
        for (key, worker) in self.workers.values() {
            let kinds = ["CPU", "CUDA", "OpenCL"];
            let kind = kinds.get(key.wrapping_sub(cpu_key) as usize).copied();
            // A node is known only by the workers that use it.
            nodes.extend(worker.node.map(|node| match kind {
                Some("CPU") => (node, (Some("RAM"), Some(node))),
                _ => (node, (kind, worker.device)),
            }));
            sink.recording.define(Definition::Worker(Worker {
                pid,
                runtime: runtime.into(),
                name: name(kind, worker.device, "worker", worker.id),
                kind: kind.map(String::from),
                ..worker.clone()
            }));
        }
        for (id, (kind, device)) in nodes {
            sink.recording.define(Definition::Node(Node {
                pid,
                runtime: runtime.into(),
                id,
                name: name(kind, device, "node", id),
                kind: kind.map(String::from),
                device,
            }));
        }
        self.cover(sink);
    }

    /// The absence of a kind of record means nothing if it may have been switched off.
    fn cover(&self, sink: &mut Sink<'_>) {
        for (subjects, was_seen) in [
            (&[subject::TASKS, subject::EXECUTION][..], self.has_bodies),
            (&[subject::QUEUE_WAIT], self.has_pushes),
            (&[subject::STEALS], self.has_steals),
            (&[subject::COPIES], self.has_copies),
            (&[subject::DEPENDENCIES], self.has_dependencies),
        ] {
            let reason = "STARPU_FXT_EVENTS left out some classes of events";
            sink.cover(subjects, (self.is_masked && !was_seen).then_some(reason));
        }
        if self.is_modular && !self.has_steals {
            let reason = "a modular scheduler does not record its steals";
            sink.cover(&[subject::STEALS], Some(reason));
        }
        let reason = "StarPU's workers exchange none, and its MPI records are not read";
        sink.cover(&[subject::MESSAGES], Some(reason));
    }
}

fn plausible(id: Option<u32>) -> Option<u32> {
    id.filter(|&id| id < IMPLAUSIBLE_ID)
}

fn name(kind: Option<&str>, device: Option<u32>, noun: &str, id: u32) -> String {
    let (word, number) = kind.zip(device).unwrap_or((noun, id));
    format!("{word} {number}")
}
