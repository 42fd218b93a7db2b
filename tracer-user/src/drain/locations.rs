//! Defines where each name's code is, as soon as that has been read.
//!
//! In a large binary the answer may come after the process has gone. It is then written behind the
//! marker of its own image, so the drain never waits for one until the recording is over.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use trace_format::Definition;
use trace_format::definition::{Code, Image, Location};

use super::processes::RecordedProcess;
use crate::lower::{Answer, Output, Sources};
use crate::terminal;

/// How long the end of a recording waits for what is still being read.
const LAST_WAIT: Duration = Duration::from_secs(10);

type Processes = BTreeMap<u32, RecordedProcess>;

#[derive(Default)]
pub struct Locations {
    awaited: Vec<(Image, String, Answer<Option<Location>>)>,
}

impl Locations {
    /// Looks up the names that `process` has just used for the first time.
    #[cold]
    pub fn ask(&mut self, process: &mut RecordedProcess, sources: &mut Sources) {
        for sighting in process.lowering.names.sightings.fresh.drain(..) {
            let name = sighting.name.clone();
            (self.awaited).push((process.image, name, sources.locate(sighting)));
        }
    }

    pub fn define_known(&mut self, processes: &Processes, output: &mut dyn Output) {
        let known = (self.awaited).extract_if(.., |(_, _, answer)| answer.wait(Duration::ZERO));
        for (image, name, answer) in known {
            let Answer::Final(Some(Some(location))) = answer else {
                continue;
            };
            let pid = image.pid;
            let latest = processes.get(&pid).map(RecordedProcess::latest_image);
            if latest != Some(image) {
                output.define(Definition::Image(image));
            }
            output.define(Definition::Code(Code {
                pid,
                name,
                location,
            }));
            if let Some(latest) = latest.filter(|latest| *latest != image) {
                output.define(Definition::Image(latest));
            }
        }
    }

    pub fn define_all(&mut self, processes: &Processes, output: &mut dyn Output) {
        let deadline = Instant::now() + LAST_WAIT;
        for (_, _, answer) in &mut self.awaited {
            answer.wait(deadline.saturating_duration_since(Instant::now()));
        }
        self.define_known(processes, output);
        if !self.awaited.is_empty() {
            terminal::warn(format!(
                "{} names have no source lines: their binaries were still being read after {} s",
                self.awaited.len(),
                LAST_WAIT.as_secs()
            ));
        }
    }
}
