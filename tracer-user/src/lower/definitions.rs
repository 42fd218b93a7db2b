//! Defines workers and nodes from the fields of a hit or of a table's row, and decides whether the
//! scheduler in use lets steals be seen.

use std::borrow::Cow;

use trace_format::Definition;
use trace_format::definition::{Coverage, Node, Worker};
use tracer_plan::profile::{Field, Profile};

use super::context::Context;
use super::output::Output;

pub fn define_worker(cx: &mut Context<'_>, id: u32, tid: Option<u32>) {
    let (name, kind, device) = identity(cx, "worker", id);
    cx.output.define(Definition::Worker(Worker {
        pid: cx.pid,
        runtime: cx.profile.name.clone(),
        id,
        name,
        kind,
        device,
        node: cx.values.id(Field::Node),
        cpu: cx.values.id(Field::Cpu),
        tid,
    }));
}

/// Defines a worker that is known only as a thread.
pub fn define_thread(cx: &mut Context<'_>, id: u32) {
    let tid = cx.values.hit.tid;
    cx.output.define(Definition::Worker(Worker {
        pid: cx.pid,
        runtime: cx.profile.name.clone(),
        id,
        name: format!("thread {tid}"),
        tid: Some(tid),
        ..Worker::default()
    }));
}

pub fn define_node(cx: &mut Context<'_>, id: u32) {
    let (name, kind, device) = identity(cx, "node", id);
    cx.output.define(Definition::Node(Node {
        pid: cx.pid,
        runtime: cx.profile.name.clone(),
        id,
        name,
        kind,
        device,
    }));
}

/// The name, the kind and the device. Without a name of its own, it is called `CPU 0` or the like.
fn identity(cx: &mut Context<'_>, noun: &str, id: u32) -> (String, Option<String>, Option<u32>) {
    let kind = cx.text(Field::Kind).map(Cow::into_owned);
    let device = cx.values.id(Field::Device);
    let name = match (cx.text(Field::Name), kind.as_ref().zip(device)) {
        (Some(name), _) => name.into_owned(),
        (None, Some((kind, device))) => format!("{kind} {device}"),
        (None, None) => format!("{noun} {id}"),
    };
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
    pub fn plan(&mut self, profile: &Profile, coverage: Coverage, output: &mut dyn Output) {
        self.planned = Some(coverage);
        self.declare(profile, output);
    }

    pub fn see_scheduler(&mut self, profile: &Profile, name: &str, output: &mut dyn Output) {
        self.has_scheduler = true;
        if !profile.schedulers.iter().any(|known| known == name) {
            self.foreign_scheduler = Some(name.to_owned());
        }
        self.declare(profile, output);
    }

    fn declare(&self, profile: &Profile, output: &mut dyn Output) {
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
        output.define(Definition::Coverage(coverage));
    }
}
