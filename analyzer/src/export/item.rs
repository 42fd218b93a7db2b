//! What a writer is shown: the events of the selected part of a run, paired up.

use anyhow::Result;
use trace_format::Arg;

use crate::model::{Name, Names, Owner};

/// Positions in the lists of [`Stage`].
pub type ProcessId = usize;
pub type LaneId = usize;

/// A row of a timeline.
pub struct Lane {
    pub process: ProcessId,
    pub place: Place,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Worker(u32),
    Thread(u32),
    Node(u32),
}

impl Lane {
    pub fn worker(&self) -> Option<u32> {
        match self.place {
            Place::Worker(id) => Some(id),
            _ => None,
        }
    }
}

/// What the ids in items stand for. Its lists only grow.
pub struct Stage {
    /// One for each runtime of each process of each file.
    pub processes: Vec<Owner>,
    pub lanes: Vec<Lane>,
    pub names: Names,
}

impl Stage {
    /// As in `starpu 42 on n1`.
    pub fn title(&self, process: ProcessId) -> String {
        let Owner { host, pid, runtime } = &self.processes[process];
        let runtime = if runtime.is_empty() {
            "process"
        } else {
            runtime
        };
        let pid = (*pid != 0).then(|| format!(" {pid}"));
        let host = host.as_ref().map(|host| format!(" on {host}"));
        format!(
            "{runtime}{}{}",
            pid.unwrap_or_default(),
            host.unwrap_or_default()
        )
    }
}

/// A span, or a stretch of a task's body. Those of a lane nest: one that outlives the slice around
/// it is left with that slice, and entered again.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub lane: LaneId,
    /// Of the task or the span, within its process.
    pub id: u64,
    pub name: Name,
    /// `None` for a task.
    pub state: Option<Name>,
}

#[derive(Clone, Debug, Default)]
pub struct Task {
    pub id: u64,
    pub process: ProcessId,
    pub name: Option<Name>,
    pub priority: Option<i64>,
    pub tag: Option<u64>,
    /// The tasks that it waits for.
    pub after: Vec<u64>,
    pub submit_ns: Option<u64>,
    pub ready_ns: Option<u64>,
    pub start_ns: Option<u64>,
    pub end_ns: Option<u64>,
    /// Less the time suspended. `None` if it did not end, or overlaps lost events.
    pub execution_ns: Option<u64>,
    /// Where it started.
    pub worker: Option<u32>,
    pub node: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cargo {
    Dependency,
    Steal,
    Copy,
    Message,
}

impl Cargo {
    pub fn word(self) -> &'static str {
        match self {
            Self::Dependency => "dependency",
            Self::Steal => "steal",
            Self::Copy => "copy",
            Self::Message => "message",
        }
    }
}

/// Something that passes between two workers, or two nodes.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// Unique in the export.
    pub number: u64,
    pub cargo: Cargo,
    pub process: ProcessId,
    /// The runtime's own numbers.
    pub ends: [Option<u32>; 2],
    /// `None` unless both ends are known.
    pub lanes: Option<[LaneId; 2]>,
    pub start_ns: u64,
    /// `None` until it arrives, and if that was not seen.
    pub end_ns: Option<u64>,
    pub bytes: Option<u64>,
    /// Of the stolen task, the copy or the message.
    pub id: Option<u64>,
}

pub enum Item<'a> {
    Enter(Slice),
    /// `is_final` unless the slice will be entered again.
    Leave {
        slice: Slice,
        is_final: bool,
    },
    /// A whole span, after its last `Leave`. It has no end if that was not seen, or not exactly.
    Span {
        slice: Slice,
        start_ns: u64,
        end_ns: Option<u64>,
    },
    /// A whole task, whether or not it had a body.
    Task(&'a Task),
    TagDependency {
        process: ProcessId,
        before: u64,
        after: u64,
    },
    Depart(&'a Transfer),
    /// Follows every `Depart`. A dependency has only this, when its second task starts.
    Arrive(&'a Transfer),
    Instant {
        lane: LaneId,
        name: Name,
        args: &'a [Arg<'a>],
    },
    Counter {
        process: ProcessId,
        name: Name,
        value: i64,
    },
}

/// Times count from the start of the earliest recording. Files come one after another, and each
/// one's items in time order.
pub trait Writer {
    fn write(&mut self, time_ns: u64, item: &Item<'_>, stage: &Stage) -> Result<()>;

    /// No later item is of a process that is on the stage by now.
    fn end_file(&mut self, _: &Stage) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>, stage: &Stage) -> Result<()>;

    /// Whether it shows dependencies between slices, for which ended tasks must be remembered.
    fn draws_dependencies(&self) -> bool {
        false
    }
}
