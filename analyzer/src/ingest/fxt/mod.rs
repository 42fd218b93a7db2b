//! Reads the FxT files of StarPU, in the layouts of 2009-2010, 1.3 and 1.4.

mod code;
mod decode;
mod records;
mod setup;

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use trace_analysis::model::limits::FXT_WINDOW;
use trace_analysis::model::{Recent, Recording};
use trace_format::{Arg, Kind};

pub use records::begins_fxt;

use super::error::ReadError;
use super::reorder::Reorder;
use super::sink::Sink;
use super::summary::Summary;
use code::State;
use decode::{Decoded, Decoder, STAND_IN};
use records::Records;
use setup::Setup;

const RUNTIME: &str = "starpu";

pub fn read(bytes: Box<dyn Read>, sink: &mut Sink<'_>) -> Result<()> {
    let mut records = Records::open(bytes)?;
    (sink.pid, sink.runtime) = (records.machine.pid, RUNTIME);
    let mut importer = Importer {
        decoder: Decoder::new(),
        spans: Recent::default(),
        bodies: Recent::default(),
        drowsy: Recent::default(),
        last_span: 0,
    };
    let (mut window, mut start_ns) = (Reorder::new(FXT_WINDOW), None);
    while let Some(record) = records.next()? {
        start_ns.get_or_insert(record.time_ns);
        if let Some(decoded) = importer.decoder.decode(&record)
            && let Some(earliest) = window.push(record.time_ns, decoded)
        {
            importer.send(earliest, sink)?;
        }
    }
    while let Some(earliest) = window.pop() {
        importer.send(earliest, sink)?;
    }
    sink.recording.excess.add(importer.decoder.names.excess());
    finish(&records, &importer.decoder.setup, start_ns, sink);
    Ok(())
}

pub fn summarize(
    path: &Path,
    bytes: Box<dyn Read>,
    summary: &mut Summary,
) -> Result<Recording, ReadError> {
    let (mut records, mut setup) = (Records::open(bytes)?, Setup::default());
    while let Some(record) = records.next()? {
        summary.time(record.time_ns);
        setup.note(&record);
        match record.code {
            code::POP => summary.tasks += 1,
            code::STEAL => summary.steals += 1,
            code::DATA_COPY => match [0, 1, 2].map(|index| record.get(index)) {
                [Some(src), Some(dst), Some(bytes)] => summary.copy(src, dst, bytes),
                _ => summary.vague_copies += 1,
            },
            _ => {}
        }
    }
    let mut recording = Recording::new(path);
    let ignore = &mut |_: &trace_format::Event<'_>, _| Ok(());
    let mut sink = Sink::new(&mut recording, ignore);
    (sink.pid, sink.runtime) = (records.machine.pid, RUNTIME);
    finish(
        &records,
        &setup,
        summary.times_ns.map(|(first_ns, _)| first_ns),
        &mut sink,
    );
    Ok(recording)
}

fn finish(records: &Records, setup: &Setup, start_ns: Option<u64>, sink: &mut Sink<'_>) {
    setup.define(&records.machine, start_ns.unwrap_or(0), sink);
    if let Some(damage) = &records.damage {
        sink.recording.note_damage(damage);
    }
}

/// Sends on the decoded records, once they are in order.
struct Importer {
    decoder: Decoder,
    /// The open span of each thread and state.
    spans: Recent<(u32, State), u64>,
    /// The thread that began each running task.
    bodies: Recent<u64, u32>,
    /// The threads whose sleep begins when their fetch ends.
    drowsy: Recent<u32, ()>,
    last_span: u64,
}

impl Importer {
    #[inline]
    fn send(
        &mut self,
        (time_ns, (tid, decoded)): (u64, (u32, Decoded)),
        sink: &mut Sink<'_>,
    ) -> Result<()> {
        sink.advance(time_ns);
        let name_of = |decoder: &Decoder, task| decoder.task_names.get(&task);
        let argument;
        let kind = match decoded {
            Decoded::Submit { task, priority } => Kind::TaskSubmit {
                task,
                name: name_of(&self.decoder, task).map(|name| &self.decoder.names[name]),
                priority,
            },
            Decoded::Ready { task, priority } => Kind::TaskReady {
                task: self.job_id(task),
                priority,
            },
            Decoded::Start { task, worker } => {
                // A worker that slept until its data came does not record that it woke.
                self.toggle(tid, State::Sleep, false, sink)?;
                if self.bodies.get(&task).is_some_and(|first| first != tid) {
                    return self.toggle(tid, State::ParallelTask, true, sink);
                }
                self.bodies.insert(task, tid);
                let (name, task) = (name_of(&self.decoder, task), self.job_id(task));
                let name = name.map(|name| &self.decoder.names[name]);
                Kind::TaskStart { task, name, worker }
            }
            Decoded::End { task } => {
                if self.spans.get(&(tid, State::ParallelTask)).is_some() {
                    return self.toggle(tid, State::ParallelTask, false, sink);
                }
                self.bodies.remove(&task);
                Kind::TaskEnd {
                    task: self.job_id(task),
                }
            }
            Decoded::Done { task } => {
                self.decoder.task_names.remove(&task);
                Kind::TaskDone { task }
            }
            Decoded::Steal { thief, victim } => Kind::Steal {
                thief,
                victim,
                task: (self.decoder.stolen.remove(&(thief, time_ns))).map(|task| self.job_id(task)),
            },
            Decoded::Toggle { state, begins } => return self.toggle(tid, state, begins, sink),
            Decoded::Instant { name, value } => {
                argument = value.map(Arg::Signed);
                Kind::Instant {
                    name: &self.decoder.names[name],
                    args: argument.as_slice(),
                }
            }
            Decoded::Counter { name, value } => Kind::Counter {
                name: &self.decoder.names[name],
                value: Some(value),
            },
            Decoded::Whole(kind) => kind,
        };
        sink.event(tid, kind)
    }

    /// A stand-in that was sent before its job id was known keeps its number.
    fn job_id(&mut self, task: u64) -> u64 {
        if task < STAND_IN {
            return task;
        }
        self.decoder.job_ids.get(&task).unwrap_or_else(|| {
            self.decoder.job_ids.insert(task, task);
            task
        })
    }

    /// StarPU sets and clears states, and often repeats itself.
    fn toggle(&mut self, tid: u32, state: State, begins: bool, sink: &mut Sink<'_>) -> Result<()> {
        if !begins {
            if let Some(span) = self.spans.remove(&(tid, state)) {
                sink.event(tid, Kind::SpanEnd { span })?;
            }
            let may_sleep = matches!(state, State::Fetch | State::Sleep);
            if may_sleep && self.drowsy.remove(&tid).is_some() && state == State::Fetch {
                self.toggle(tid, State::Sleep, true, sink)?;
            }
            return Ok(());
        }
        // A worker that polls or sleeps until its data arrive is fetching, as StarPU counts it.
        if matches!(state, State::Sleep | State::Progress)
            && self.spans.get(&(tid, State::Fetch)).is_some()
        {
            if state == State::Sleep {
                self.drowsy.insert(tid, ());
            }
            return Ok(());
        }
        if self.spans.get(&(tid, state)).is_some() {
            return Ok(());
        }
        if state == State::Deinit {
            // A worker that is told to stop does not record that it woke.
            for left in [State::Sleep, State::Progress] {
                self.toggle(tid, left, false, sink)?;
            }
        }
        self.last_span += 1;
        let (span, words) = (self.last_span, state.words());
        self.spans.insert((tid, state), span);
        let (state, name) = words;
        sink.event(tid, Kind::SpanBegin { span, state, name })
    }
}
