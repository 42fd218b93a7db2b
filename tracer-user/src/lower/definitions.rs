//! Defines workers, nodes and the scheduler from the fields of a hit or of a table's row, and decides
//! whether that scheduler lets steals be seen.

use std::borrow::Cow;

use trace_format::Definition;
use trace_format::definition::{Coverage, Node, Setting, Worker, setting};
use tracer_plan::profile::{Field, Profile};

use super::context::Context;
use super::output::Output;

/// A runtime may have a scheduler for each of its contexts, and this many are named.
const MOST_SCHEDULERS: usize = 8;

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

/// The schedulers in use. A count of no steals is true only under those whose steals the probes
/// would have seen.
#[derive(Default)]
pub struct Schedulers {
    /// The coverage of steals that the probes alone allow.
    planned: Option<Coverage>,
    has_scheduler: bool,
    names: Vec<String>,
    foreign_scheduler: Option<String>,
}

impl Schedulers {
    pub fn plan(&mut self, profile: &Profile, coverage: Coverage, output: &mut dyn Output) {
        self.planned = Some(coverage);
        self.declare(profile, output);
    }

    pub fn see(&mut self, profile: &Profile, name: &str, output: &mut dyn Output) {
        self.has_scheduler = true;
        let is_new = !name.is_empty() && !self.names.iter().any(|seen| seen == name);
        if is_new && self.names.len() < MOST_SCHEDULERS {
            self.names.push(name.to_owned());
        }
        if !profile.schedulers.iter().any(|known| known == name) {
            self.foreign_scheduler = Some(name.to_owned());
        }
        self.declare(profile, output);
    }

    fn declare(&self, profile: &Profile, output: &mut dyn Output) {
        let Some(mut coverage) = self.planned.clone() else {
            return;
        };
        if self.has_scheduler || !profile.schedulers.is_empty() {
            output.define(Definition::Setting(Setting {
                pid: coverage.pid,
                runtime: coverage.runtime.clone(),
                name: setting::SCHEDULER.into(),
                value: (!self.names.is_empty()).then(|| self.names.join(", ")),
            }));
        }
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
