//! Streams a trace file.

mod error;
mod survey;

use std::fs::File;
use std::path::Path;

use indicatif::ProgressBar;
use trace_format::{Damage, DamageKind, Event, EventChunk, Item, Malformed, OpenError, Reader};

pub use error::ReadError;
pub use survey::Survey;

use crate::model::{Losses, Recording};

/// Shows `visit` each event in order, with the losses so far, and returns all else in the file.
pub fn read<E: From<ReadError>>(
    path: &Path,
    progress: &ProgressBar,
    mut visit: impl FnMut(&Event<'_>, &Losses) -> Result<(), E>,
) -> Result<Recording, E> {
    let failed = |cause: OpenError| ReadError::new(path, cause);
    let file = File::open(path).map_err(|cause| failed(cause.into()))?;
    let mut recording = Recording::new(path);
    for item in Reader::new(progress.wrap_read(file)).map_err(failed)? {
        match item.map_err(|cause| failed(cause.into()))? {
            Item::Definitions(all) => all.into_iter().for_each(|it| recording.define(it)),
            Item::Events(chunk) => match read_chunk(&chunk, &mut recording, &mut visit) {
                Ok(()) => {}
                Err(Stop::Visitor(error)) => return Err(error),
                Err(Stop::Malformed(cause)) => {
                    recording.note_damage(format_args!("at byte {}, {cause}", chunk.offset));
                }
            },
            Item::End(end) => recording.end = Some(end),
            Item::Damage(Damage {
                kind: DamageKind::CutShort,
                offset,
                ..
            }) => recording.note_damage(format_args!(
                "the file is cut short after byte {offset}: \
                 the tracer was killed or is still running, or this is a partial copy"
            )),
            Item::Damage(damage) => recording.note_damage(damage),
            _ => {}
        }
    }
    Ok(recording)
}

/// Why a chunk was left before its end.
enum Stop<E> {
    Malformed(Malformed),
    Visitor(E),
}

fn read_chunk<E>(
    chunk: &EventChunk,
    recording: &mut Recording,
    visit: &mut impl FnMut(&Event<'_>, &Losses) -> Result<(), E>,
) -> Result<(), Stop<E>> {
    let mut events = chunk.events().map_err(Stop::Malformed)?;
    while let Some(event) = events.next_event().map_err(Stop::Malformed)? {
        recording.count(&event);
        visit(&event, &recording.losses).map_err(Stop::Visitor)?;
    }
    Ok(())
}
