//! Makes a complete trace of what the flight recorder holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use trace_format::definition::{self, End, Overhead, Run};
use trace_format::{Definition, Event, Kind, Packed, Source, Writer};

use crate::record::OutputPath;
use crate::record::file::CLOSING_BYTES;
use crate::record::output::Scribe;
use crate::record::status::announce;
use crate::record::trace::Counts;
use crate::terminal;

/// All that happened from `start_ns` until the next slice.
pub struct Slice {
    pub start_ns: u64,
    /// The end of the latest gap that began in an earlier slice.
    gap_until_ns: u64,
    pub chunks: Vec<Packed>,
    pub counts: Counts,
    overheads: Vec<Overhead>,
}

impl Slice {
    pub fn new(start_ns: u64, gap_until_ns: u64) -> Self {
        Self {
            start_ns,
            gap_until_ns,
            chunks: Vec::new(),
            counts: Counts::default(),
            overheads: Vec::new(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.chunks.iter().map(Packed::bytes).sum()
    }

    /// Takes the growth of a process's running total as its own.
    pub fn charge(&mut self, before: &Overhead, now: &Overhead) {
        if now.hits > before.hits {
            self.overheads.push(Overhead {
                pid: now.pid,
                hits: now.hits - before.hits,
                estimated_ns: now.estimated_ns.saturating_sub(before.estimated_ns),
            });
        }
    }
}

pub struct Window {
    /// Those of the whole recording.
    pub definitions: Vec<Definition>,
    pub slices: Vec<Arc<Slice>>,
    pub end: End,
    pub cause: String,
}

impl Window {
    fn write(mut self, output: &OutputPath) -> io::Result<()> {
        let mut writer = Writer::new(output.new_file())?;
        let run = self.define_lasting(&mut writer);
        writer.flush(self.start_ns())?;
        if let Some(max_size) = output.max_size {
            self.shrink_to(max_size.saturating_sub(writer.bytes_if_finished() + CLOSING_BYTES));
        }

        let start_ns = self.start_ns();
        writer.define(Definition::Window(definition::Window {
            recording_start_ns: run.start_ns,
            cause: self.cause.clone(),
        }));
        writer.define(Definition::Run(Run { start_ns, ..run }));
        (self.overheads().into_values()).for_each(|it| writer.define(Definition::Overhead(it)));
        if let Some(gap) = self.opening_gap() {
            writer.event(&gap)?;
        }
        writer.flush(start_ns)?;
        let mut chunks = self.slices.iter().flat_map(|it| &it.chunks);
        chunks.try_for_each(|it| writer.append(it))?;
        writer.finish(&self.end)?.close()?;

        let seconds = (self.end.time_ns - start_ns) as f64 / 1e9;
        terminal::say(format_args!(
            "the last {seconds:.1} s were kept: {}",
            self.cause
        ));
        let total =
            |count: fn(&Counts) -> u64| self.slices.iter().map(|it| count(&it.counts)).sum();
        let counts = Counts {
            events: total(|it| it.events),
            lost: total(|it| it.lost),
        };
        announce(counts, 0, output.path());
        Ok(())
    }

    /// Defines what holds wherever the window begins, and returns the whole run.
    fn define_lasting(&mut self, writer: &mut Writer<impl io::Write>) -> Run {
        let start_ns = self.start_ns();
        let long_gone: BTreeSet<_> = (self.definitions.iter())
            .filter(|it| matches!(it, Definition::Exit(exit) if exit.time_ns < start_ns))
            .map(Definition::pid)
            .collect();
        let mut whole = Run::default();
        for definition in self.definitions.drain(..) {
            match definition {
                Definition::Run(run) => whole = run,
                Definition::Overhead(_) => {}
                it if long_gone.contains(&it.pid()) => {}
                it => writer.define(it),
            }
        }
        whole
    }

    fn start_ns(&self) -> u64 {
        let first = self.slices.first().map(|it| it.start_ns);
        first.unwrap_or(u64::MAX).min(self.end.time_ns)
    }

    fn shrink_to(&mut self, mut room: u64) {
        let fits = |slice: &&Arc<Slice>| {
            room.checked_sub(slice.bytes())
                .map(|it| room = it)
                .is_some()
        };
        let kept = self.slices.iter().rev().take_while(fits).count();
        self.slices.drain(..self.slices.len() - kept);
    }

    fn overheads(&self) -> BTreeMap<u32, Overhead> {
        let mut sums = BTreeMap::<_, Overhead>::new();
        for part in self.slices.iter().flat_map(|it| &it.overheads) {
            let sum = sums.entry(part.pid).or_default();
            sum.pid = part.pid;
            sum.hits += part.hits;
            sum.estimated_ns += part.estimated_ns;
        }
        sums
    }

    /// A gap may reach into the window. Nobody knows how many of its losses fell there.
    fn opening_gap(&self) -> Option<Event<'static>> {
        let first = (self.slices.first()).filter(|it| it.gap_until_ns > it.start_ns)?;
        Some(Event {
            time_ns: first.start_ns,
            source: Source::default(),
            kind: Kind::Loss {
                until_ns: first.gap_until_ns,
                site: None,
                count: None,
            },
        })
    }
}

/// Starts the thread that writes windows, each to the next file.
pub fn scribe(output: OutputPath) -> io::Result<Scribe<Window>> {
    // One may wait for a slow disk. After that the rings fill, and the loss is counted.
    Scribe::new(1, move |windows: Receiver<Window>| {
        (windows.iter().zip(1..)).try_for_each(|(window, number)| {
            let file = output.numbered(number);
            window.write(&file.map_err(|it| io::Error::other(format!("{it:#}")))?)
        })
    })
}
