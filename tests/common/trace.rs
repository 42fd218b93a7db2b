//! Reads a trace file as it was written, with no analysis in between.

use std::fs::File;
use std::path::Path;

use trace_format::definition::{End, Image};
use trace_format::{Arg, Definition, Definitions, Event, Item, Kind, Reader};

pub struct Trace {
    pub events: Vec<Line>,
    pub definitions: Definitions,
    pub end: End,
}

/// An event, with its kind and its main fields as text, such as `task_start 3`.
#[derive(Debug)]
pub struct Line {
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub text: String,
    pub is_kernel: bool,
}

/// Gives the image number and the content of each definition of one type.
macro_rules! defined {
    ($trace:expr, $type:ident) => {
        Vec::from_iter($trace.defined(|definition| match definition {
            trace_format::Definition::$type(content) => Some(content.clone()),
            _ => None,
        }))
    };
}

impl Trace {
    /// The file must be complete, and in time order.
    #[track_caller]
    pub fn read(path: &Path) -> Self {
        let (mut events, mut definitions, mut end) = (Vec::new(), Definitions::default(), None);
        for item in Reader::new(File::open(path).unwrap()).unwrap() {
            match item.unwrap() {
                Item::Definitions(chunk) => {
                    for definition in chunk {
                        definitions.define(definition);
                    }
                }
                Item::Events(chunk) => {
                    let mut cursor = chunk.events().unwrap();
                    while let Some(event) = cursor.next_event().unwrap() {
                        events.push(Line::of(&event));
                    }
                }
                Item::End(last) => end = Some(last),
                damage => panic!("{damage:?}"),
            }
        }
        assert!(events.is_sorted_by_key(|line| line.time_ns), "{events:#?}");
        Self {
            events,
            definitions,
            end: end.unwrap(),
        }
    }

    pub fn texts(&self) -> Vec<&str> {
        self.events.iter().map(|line| &*line.text).collect()
    }

    pub fn defined<T>(&self, pick: fn(&Definition) -> Option<T>) -> impl Iterator<Item = (u32, T)> {
        let numbered =
            move |(image, definition): (Image, _)| Some((image.number, pick(definition)?));
        self.definitions.iter().filter_map(numbered)
    }
}

impl Line {
    fn of(event: &Event<'_>) -> Self {
        let name = event.kind.name();
        let text = match event.kind {
            Kind::Loss {
                count: Some(count), ..
            } => format!("{count} lost in {:?}", event.loss_scope().unwrap()),
            Kind::Loss { .. } => format!("gap in {:?}", event.loss_scope().unwrap()),
            Kind::Instant { name, args } => match args {
                [Arg::Unsigned(number), ..] => format!("{name} {number}"),
                [Arg::Signed(number), ..] => format!("{name} {number}"),
                _ => name.to_owned(),
            },
            Kind::TaskStart {
                task,
                worker: Some(worker),
                ..
            } => format!("{name} {task} on {worker}"),
            Kind::TaskReady { task, .. } | Kind::TaskEnd { task } | Kind::TaskDone { task } => {
                format!("{name} {task}")
            }
            Kind::Dependency { before, after, .. } => format!("{after} awaits {before}"),
            Kind::ImageEnd { image } => format!("{name} {image}"),
            Kind::ThreadSleep {
                cause: Some(cause), ..
            } => format!("{name} {cause}"),
            Kind::ThreadWake { waker: Some(tid) } => format!("{name} by {tid}"),
            Kind::KernelLoss {
                count: Some(count), ..
            } => format!("{name} {count}"),
            _ => name.to_owned(),
        };
        Self {
            time_ns: event.time_ns,
            pid: event.source.pid,
            tid: event.source.tid,
            text,
            is_kernel: event.kind.is_kernel(),
        }
    }
}
