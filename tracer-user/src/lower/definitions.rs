//! Workers, nodes, and whether the scheduler in use lets steals be seen.

use std::borrow::Cow;

use trace_format::Definition;
use trace_format::definition::{Coverage, Node, Worker};
use tracer_plan::profile::{Field, Profile};

use super::Sink;
use super::context::Context;

pub fn define_worker(cx: &mut Context<'_, impl Sink>, id: u32, tid: Option<u32>) {
    let (name, kind, device) = identity(cx, "worker", id);
    let (node, cpu) = (cx.values.id(Field::Node), cx.values.id(Field::Cpu));
    let runtime = cx.profile.name.clone();
    cx.sink.define(Definition::Worker(Worker {
        pid: cx.pid,
        runtime,
        id,
        name,
        kind,
        device,
        node,
        cpu,
        tid,
    }));
}

/// A worker that is known only as a thread.
pub fn define_thread(cx: &mut Context<'_, impl Sink>, id: u32) {
    let tid = cx.values.hit.tid;
    let (runtime, name) = (cx.profile.name.clone(), format!("thread {tid}"));
    cx.sink.define(Definition::Worker(Worker {
        pid: cx.pid,
        runtime,
        id,
        name,
        tid: Some(tid),
        ..Worker::default()
    }));
}

pub fn define_node(cx: &mut Context<'_, impl Sink>, id: u32) {
    let (name, kind, device) = identity(cx, "node", id);
    cx.sink.define(Definition::Node(Node {
        pid: cx.pid,
        runtime: cx.profile.name.clone(),
        id,
        name,
        kind,
        device,
    }));
}

/// The name, the kind and the device. Without a name of its own, it is called `CPU 0` or the like.
fn identity(
    cx: &mut Context<'_, impl Sink>,
    noun: &str,
    id: u32,
) -> (String, Option<String>, Option<u32>) {
    let (kind, device) = (
        cx.text(Field::Kind).map(Cow::into_owned),
        cx.values.id(Field::Device),
    );
    let name = cx
        .text(Field::Name)
        .map(Cow::into_owned)
        .unwrap_or_else(|| match kind.as_ref().zip(device) {
            Some((kind, device)) => format!("{kind} {device}"),
            None => format!("{noun} {id}"),
        });
    (name, kind, device)
}

/// A count of no steals is true only under a scheduler whose steals the probes would have seen.
#[derive(Default)]
pub struct StealCoverage {
    /// What the probes alone allow.
    planned: Option<Coverage>,
    has_scheduler: bool,
    foreign_scheduler: Option<String>,
}

impl StealCoverage {
    pub fn plan(&mut self, profile: &Profile, coverage: Coverage, sink: &mut impl Sink) {
        self.planned = Some(coverage);
        self.declare(profile, sink);
    }

    pub fn see_scheduler(&mut self, profile: &Profile, name: &str, sink: &mut impl Sink) {
        self.has_scheduler = true;
        if !profile.schedulers.iter().any(|it| it == name) {
            self.foreign_scheduler = Some(name.to_owned());
        }
        self.declare(profile, sink);
    }

    fn declare(&self, profile: &Profile, sink: &mut impl Sink) {
        let Some(mut coverage) = self.planned.clone() else {
            return;
        };
        if !profile.schedulers.is_empty() && coverage.not_observable.is_none() {
            coverage.not_observable = match &self.foreign_scheduler {
                Some(name) => Some(format!(
                    "the scheduler `{name}` may steal where no probe sees it"
                )),
                None => {
                    (!self.has_scheduler).then(|| "the scheduler in use was not seen".to_owned())
                }
            };
        }
        sink.define(Definition::Coverage(coverage));
    }
}
