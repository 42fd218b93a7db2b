//! Where an importer puts what it reads.

use anyhow::Result;
use trace_analysis::model::Recording;
use trace_format::definition::Coverage;
use trace_format::{Definition, Event, Kind, Source};

pub type Visit<'a> = dyn FnMut(&Event<'_>, Option<u64>) -> Result<()> + 'a;

/// Every imported file is of one runtime in one process.
pub struct Intake<'a> {
    pub recording: &'a mut Recording,
    /// 0 if the format does not say.
    pub pid: u32,
    pub runtime: &'static str,
    visit: &'a mut Visit<'a>,
    now_ns: u64,
}

impl<'a> Intake<'a> {
    pub fn new(recording: &'a mut Recording, visit: &'a mut Visit<'a>) -> Self {
        Self {
            recording,
            pid: 0,
            runtime: "",
            visit,
            now_ns: 0,
        }
    }

    /// Sets the time of the next events. It never goes back: a record that comes too late is moved,
    /// and counted.
    #[inline]
    pub fn advance(&mut self, time_ns: u64) {
        if time_ns < self.now_ns {
            self.recording.note_late(self.now_ns);
        }
        self.now_ns = self.now_ns.max(time_ns);
    }

    #[inline]
    pub fn event(&mut self, tid: u32, kind: Kind<'_>) -> Result<()> {
        let (pid, runtime) = (self.pid, self.runtime);
        let event = Event {
            time_ns: self.now_ns,
            source: Source { pid, tid, runtime },
            kind,
        };
        self.recording.count(&event);
        (self.visit)(&event, self.recording.losses.damaged_ns)
    }

    /// A record that belongs here could not be read, which spoils what is open.
    pub fn doubt(&mut self) {
        self.recording.losses.damaged_ns = Some(self.now_ns);
    }

    /// The program switched its recording off from now until then.
    pub fn gap(&mut self, until_ns: u64) -> Result<()> {
        let loss = Kind::Loss {
            until_ns: until_ns.max(self.now_ns),
            site: None,
            count: None,
        };
        self.event(0, loss)
    }

    pub fn cover(&mut self, subjects: &[&str], not_observable: Option<&str>) {
        for &subject in subjects {
            self.recording.define(Definition::Coverage(Coverage {
                pid: self.pid,
                runtime: self.runtime.into(),
                subject: subject.into(),
                not_observable: not_observable.map(String::from),
            }));
        }
    }
}
