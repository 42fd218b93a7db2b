//! What the session and the drain tell each other.

use std::sync::Arc;
use std::sync::mpsc::Sender;

use trace_format::Definition;
use trace_format::definition::{Coverage, Exit, Probes};
use tracer_plan::plan::{RuntimeTable, Site, Switch};

use crate::process::AddressSpace;
use crate::sink::Trigger;

/// It is sent with a time, and takes effect then, or as soon after as the trace is still open.
pub enum Message {
    /// It goes into the trace as it is.
    Define(Definition),
    /// It is sent before the sites can be hit. Their ids follow those of the last such message.
    Sites { pid: u32, sites: Vec<Arc<Site>> },
    /// The hits of these probes count from now on.
    Live(Box<LiveProbes>),
    /// No hit on the process's sites so far counts any more.
    Retire { pid: u32 },
    /// The process is held at its exit until `done` is dropped.
    LastLook { pid: u32, done: Sender<()> },
    /// The process lost events: `count` of them on `site`, or any number while it had no probes.
    Loss {
        pid: u32,
        until_ns: u64,
        site: Option<u32>,
        count: Option<u64>,
    },
    /// The session has seen an exec, of which the engine may have told already.
    Replaced { pid: u32 },
    /// The process is gone, and its pid may come back.
    Exited(Exit),
    /// A flight recorder is to write its window.
    Trigger(Trigger),
    /// The recording ends, with all that has happened until now.
    Stop { reason: String },
}

/// Probes count only once all are in: they go in one by one, and a hit on the first while the
/// last is missing could pair with the wrong event.
#[derive(Default)]
pub struct LiveProbes {
    pub pid: u32,
    /// The drain fills in their `live_ns`, since it alone knows which hits it has passed over.
    pub probes: Vec<Probes>,
    /// Whether the process's earlier sites retire at the same instant.
    pub replaces: bool,
    pub space: Option<AddressSpace>,
    /// Each comes with the index of its profile.
    pub coverage: Vec<(usize, Coverage)>,
    /// They are read now that the probes are in, so that whatever a table lacks, a probe will see.
    pub tables: Vec<RuntimeTable>,
}

pub enum Notice {
    /// It is for the user.
    Warning(String),
    /// Their events are no longer made, so their probes can go.
    SwitchedOff { pid: u32, switches: Vec<Switch> },
}
