//! Projections, version 11: a PE for each worker or thread, and an entry method for each task name.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use foldhash::HashMap;
use trace_analysis::model::{Name, Names, Place, Recent};
use trace_format::printable;

use super::item::{Arrow, ArrowKind, Item, LaneId, ProcessId, Slice, Stage, Writer};
use crate::files::{Reopened, Staging};

/// The type of a message to a plain chare.
const FOR_CHARE: u8 = 4;

/// The PE that made a message, that PE's event number, and the size.
type Envelope = (usize, u32, u64);

struct Pe {
    number: usize,
    log: BufWriter<Reopened>,
    records: u64,
    last_event: u32,
    /// Entry methods cannot nest, so only the last of these is running.
    tasks: Vec<(usize, Envelope)>,
    /// What the next task to start here came in.
    arrived: Option<Envelope>,
}

impl Pe {
    fn record(&mut self, fields: std::fmt::Arguments<'_>) -> io::Result<()> {
        self.records += 1;
        writeln!(self.log, "{fields}")
    }

    fn event(&mut self) -> u32 {
        self.last_event = (self.last_event + 1) & i32::MAX as u32;
        self.last_event
    }

    /// Its count is padded, to be written again at the end.
    fn header(&mut self) -> io::Result<()> {
        writeln!(self.log, "PROJECTIONS-RECORD {:<20}", self.records)
    }

    fn begin_innermost(&mut self, us: u64) -> io::Result<()> {
        self.tasks
            .last()
            .copied()
            .map_or(Ok(()), |(entry, (src, event, bytes))| {
                self.record(format_args!(
                    "2 {FOR_CHARE} {entry} {us} {event} {src} {bytes} 0 0 0 0 0 0"
                ))
            })
    }

    fn end_innermost(&mut self, us: u64) -> io::Result<()> {
        self.tasks
            .last()
            .copied()
            .map_or(Ok(()), |(entry, (src, event, _))| {
                self.record(format_args!("3 0 {entry} {us} {event} {src} 0 0"))
            })
    }
}

/// Numbers names from 1. Entry 0 is Charm++'s own.
#[derive(Default)]
struct Registry {
    numbers: HashMap<Name, usize>,
    names: Vec<Name>,
}

impl Registry {
    fn number(&mut self, name: Name) -> usize {
        *self.numbers.entry(name).or_insert_with(|| {
            self.names.push(name);
            self.names.len()
        })
    }
}

pub fn is_sts(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "sts")
}

pub struct Projections<'a> {
    staging: &'a Staging,
    sts_path: PathBuf,
    pes: Vec<Pe>,
    /// For each lane. A memory node is no PE.
    pe_of_lane: Vec<Option<usize>>,
    entries: Registry,
    events: Registry,
    statistics: Registry,
    /// A task that resumes repeats its envelope.
    suspended: Recent<(ProcessId, u64), Envelope>,
    under_way: Recent<u64, Envelope>,
    last_us: u64,
}

impl<'a> Projections<'a> {
    /// `path` is the `.sts` file, or a folder for it.
    pub fn new(path: &Path, staging: &'a Staging) -> Self {
        Self {
            staging,
            sts_path: if is_sts(path) {
                path.into()
            } else {
                path.join("trace.sts")
            },
            pes: Vec::new(),
            pe_of_lane: Vec::new(),
            entries: Registry::default(),
            events: Registry::default(),
            statistics: Registry::default(),
            suspended: Recent::default(),
            under_way: Recent::default(),
            last_us: 0,
        }
    }

    fn add_pe(&mut self) -> io::Result<usize> {
        let number = self.pes.len();
        let path = self.sts_path.with_extension(format!("{number}.log"));
        let mut pe = Pe {
            number,
            log: BufWriter::new(Reopened::new(self.staging.draft(&path)?)),
            records: 0,
            last_event: 0,
            tasks: Vec::new(),
            arrived: None,
        };
        pe.header()?;
        pe.record(format_args!("6 0"))?;
        self.pes.push(pe);
        Ok(number)
    }

    fn add_new_lanes(&mut self, stage: &Stage) -> io::Result<()> {
        for lane in &stage.lanes[self.pe_of_lane.len()..] {
            let is_pe = !matches!(lane.place, Place::Node(_));
            let pe = is_pe.then(|| self.add_pe()).transpose()?;
            self.pe_of_lane.push(pe);
        }
        Ok(())
    }

    fn pe(&mut self, lane: LaneId) -> &mut Pe {
        &mut self.pes[self.pe_of_lane[lane].expect("only copies have a node's lane")]
    }

    fn span(&mut self, us: u64, slice: Slice, state: &str, is_end: bool) -> io::Result<()> {
        let own = [("idle", 14), ("pack", 16), ("unpack", 18)];
        if let Some((_, code)) = own.into_iter().find(|&(name, _)| name == state) {
            let pe = self.pe(slice.lane);
            let (code, number) = (code + u8::from(is_end), pe.number);
            return pe.record(format_args!("{code} {us} {number}"));
        }
        let (code, id) = (98 + u8::from(is_end), self.events.number(slice.name));
        let pe = self.pe(slice.lane);
        let (event, number, nesting) = (pe.event(), pe.number, slice.id & i32::MAX as u64);
        pe.record(format_args!("{code} {id} {us} {event} {number} {nesting}"))
    }

    fn enter_task(&mut self, us: u64, slice: Slice, process: ProcessId) -> io::Result<()> {
        let entry = self.entries.number(slice.name);
        let resumed = self.suspended.remove(&(process, slice.id));
        let pe = self.pe(slice.lane);
        let envelope = resumed.or_else(|| pe.arrived.take());
        let envelope = envelope.unwrap_or_else(|| (pe.number, pe.event(), 0));
        pe.end_innermost(us)?;
        pe.tasks.push((entry, envelope));
        pe.begin_innermost(us)
    }

    fn send(&mut self, us: u64, message: &Arrow, from: LaneId) -> io::Result<()> {
        let pe = self.pe(from);
        let envelope @ (src, event, bytes) = (pe.number, pe.event(), message.bytes.unwrap_or(0));
        pe.record(format_args!("1 {FOR_CHARE} 0 {us} {event} {src} {bytes} 0"))?;
        self.under_way.insert(message.number, envelope);
        Ok(())
    }

    fn write_sts(&self, names: &Names) -> io::Result<()> {
        let mut out = self.staging.create(&self.sts_path)?;
        let [entries, events, statistics] =
            [&self.entries, &self.events, &self.statistics].map(|registry| &registry.names);
        let numbered = |list: &[Name]| {
            Vec::from_iter((1..).zip(list.iter().map(|&name| printable(&names[name]))))
        };
        writeln!(
            out,
            "PROJECTIONS_ID \nVERSION 11.0\nTOTAL_PHASES 1\nMACHINE \"unknown\"\nPROCESSORS {}\n\
             TOTAL_CHARES 2\nTOTAL_EPS {}\nTOTAL_MSGS 1\nTOTAL_PSEUDOS 0\nTOTAL_EVENTS {}\n\
             CHARE 0 \"dummy_thread_chare\" -1\nCHARE 1 \"tasks\" -1\n\
             ENTRY CHARE 0 \"dummy_thread_ep\" 0 0",
            self.pes.len(),
            entries.len() + 1,
            events.len(),
        )?;
        for (id, name) in numbered(entries) {
            // The format has no escape for a quote.
            writeln!(out, "ENTRY CHARE {id} \"{}\" 1 0", name.replace('"', "'"))?;
        }
        writeln!(out, "MESSAGE 0 0\nTOTAL_STATS {}", statistics.len())?;
        for (keyword, list) in [("EVENT", events), ("STAT", statistics)] {
            for (id, name) in numbered(list) {
                writeln!(out, "{keyword} {id} {name}")?;
            }
        }
        writeln!(out, "END")?;
        out.flush()
    }
}

impl Writer for Projections<'_> {
    fn write(&mut self, time_ns: u64, item: &Item<'_>, stage: &Stage) -> Result<()> {
        self.add_new_lanes(stage)?;
        let us = time_ns / 1000;
        self.last_us = self.last_us.max(us);
        match *item {
            Item::Enter(slice) => match slice.state {
                Some(state) => self.span(us, slice, &stage.names[state], false)?,
                None => self.enter_task(us, slice, stage.lanes[slice.lane].process)?,
            },
            Item::Leave {
                slice: slice @ Slice {
                    state: Some(state), ..
                },
                ..
            } => {
                self.span(us, slice, &stage.names[state], true)?;
            }
            Item::Leave { slice, is_final } => {
                let pe = self.pe(slice.lane);
                pe.end_innermost(us)?;
                let left = pe.tasks.pop();
                pe.begin_innermost(us)?;
                if let Some((_, envelope)) = left.filter(|_| !is_final) {
                    (self.suspended).insert((stage.lanes[slice.lane].process, slice.id), envelope);
                }
            }
            Item::Instant { lane, name, .. } => {
                let id = self.events.number(name);
                let pe = self.pe(lane);
                let (event, number) = (pe.event(), pe.number);
                pe.record(format_args!("13 {id} {us} {event} {number}"))?;
            }
            Item::Counter {
                process,
                name,
                value,
            } => {
                let mut lanes = stage.lanes.iter().zip(&self.pe_of_lane);
                if let Some(pe) =
                    lanes.find_map(|(lane, pe)| pe.filter(|_| lane.process == process))
                {
                    let id = self.statistics.number(name);
                    self.pes[pe].record(format_args!("32 {us} -1 {value} {pe} {id}"))?;
                }
            }
            Item::Depart(
                message @ &Arrow {
                    kind: ArrowKind::Message,
                    lanes: Some([from, _]),
                    ..
                },
            ) => {
                self.send(us, message, from)?;
            }
            Item::Arrive(&Arrow {
                kind: ArrowKind::Message,
                lanes: Some([_, to]),
                number,
                ..
            }) => {
                self.pe(to).arrived = self.under_way.remove(&number);
            }
            _ => {}
        }
        Ok(())
    }

    fn needs_tasks(&self) -> bool {
        false
    }

    fn finish(mut self: Box<Self>, stage: &Stage) -> Result<()> {
        self.add_new_lanes(stage)?;
        if self.pes.is_empty() {
            self.add_pe()?;
        }
        let last_us = self.last_us;
        for pe in &mut self.pes {
            pe.record(format_args!("7 {last_us}"))?;
            pe.log.flush()?;
            pe.log.get_mut().offset = 0;
            pe.header()?;
            pe.log.flush()?;
        }
        let limits = format!("RC_GLOBAL_START_TIME 0\nRC_GLOBAL_END_TIME {last_us}\n");
        fs::write(
            self.staging
                .draft(&self.sts_path.with_extension("projrc"))?,
            limits,
        )?;
        Ok(self.write_sts(&stage.names)?)
    }
}
