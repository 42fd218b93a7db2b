//! Reads the traces that `tracer` writes.

use std::io::Read;
use std::panic::resume_unwind;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use anyhow::{Context, Result};
use trace_format::{Batch, Damage, DamageKind, Event, EventChunk, Item, Malformed, Reader};

use super::{ReadError, input};
use crate::model::{Losses, Recording};

/// As many as a full chunk holds, so that the decoder seldom waits.
const BATCHES_AHEAD: usize = 32;

pub fn read(
    bytes: impl Read,
    recording: &mut Recording,
    mut visit: impl FnMut(&Event<'_>, &Losses) -> Result<()>,
) -> Result<()> {
    for item in Reader::new(bytes).map_err(ReadError::Open)? {
        let item = match item {
            Err(cause) if input::is_damage(&cause) => {
                recording.note_damage(cause);
                break;
            }
            item => item.map_err(ReadError::from)?,
        };
        match item {
            Item::Definitions(all) => all.into_iter().for_each(|it| recording.define(it)),
            Item::Events(chunk) => read_chunk(&chunk, recording, &mut visit)?,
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
    Ok(())
}

/// Decodes on a second thread while this one visits. A fault in the chunk is noted as damage.
fn read_chunk(
    chunk: &EventChunk,
    recording: &mut Recording,
    visit: &mut impl FnMut(&Event<'_>, &Losses) -> Result<()>,
) -> Result<()> {
    thread::scope(|scope| {
        let (sender, batches) = sync_channel(BATCHES_AHEAD);
        let decoder = (thread::Builder::new().spawn_scoped(scope, || decode(chunk, sender)))
            .context("cannot start a thread")?;
        for batch in batches {
            batch.try_for_each(|event| {
                recording.count(event);
                visit(event, &recording.losses)
            })?;
        }
        if let Err(cause) = decoder.join().unwrap_or_else(|it| resume_unwind(it)) {
            recording.note_damage(format_args!("at byte {}, {cause}", chunk.offset));
        }
        Ok(())
    })
}

/// Stops early if the visitor has.
fn decode<'c>(chunk: &'c EventChunk, batches: SyncSender<Batch<'c>>) -> Result<(), Malformed> {
    let mut events = chunk.events()?;
    loop {
        let (batch, has_more) = Batch::take(&mut events);
        if batches.send(batch).is_err() || !has_more? {
            return Ok(());
        }
    }
}
