//! Reads the traces that `tracer` writes.

use std::io::Read;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use anyhow::{Context, Result};
use trace_format::{Batch, Damage, DamageKind, Event, EventChunk, Item, Malformed, Reader};

use super::{ReadError, input};
use crate::model::{Losses, Recording};

/// Chunks are gathered up to this size for one decoding thread, so that few are started.
const GROUP_BYTES: usize = 8 << 20;

/// Lets either thread go on for a time slice while the other has no core.
const BATCHES_AHEAD: usize = 64;

/// The next events, or else what is wrong with the rest of the chunk at an offset.
type Decoded<'c> = Result<Batch<'c>, (u64, Malformed)>;

pub fn read(
    bytes: impl Read,
    recording: &mut Recording,
    mut visit: impl FnMut(&Event<'_>, &Losses) -> Result<()>,
) -> Result<()> {
    let mut items = Reader::new(bytes).map_err(ReadError::Open)?.peekable();
    while let Some(item) = items.next() {
        let item = match item {
            Err(cause) if input::is_damage(&cause) => {
                recording.note_damage(cause);
                break;
            }
            item => item.map_err(ReadError::from)?,
        };
        match item {
            Item::Definitions(all) => all.into_iter().for_each(|it| recording.define(it)),
            Item::Events(first) => {
                let (mut size, mut group) = (first.size(), vec![first]);
                while size < GROUP_BYTES
                    && let Some(Ok(Item::Events(next))) =
                        items.next_if(|it| matches!(it, Ok(Item::Events(_))))
                {
                    size += next.size();
                    group.push(next);
                }
                read_chunks(&group, recording, &mut visit)?;
            }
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

/// Decodes on a second thread while this one visits.
fn read_chunks(
    chunks: &[EventChunk],
    recording: &mut Recording,
    visit: &mut impl FnMut(&Event<'_>, &Losses) -> Result<()>,
) -> Result<()> {
    thread::scope(|scope| {
        let (sender, receiver) = sync_channel(BATCHES_AHEAD);
        let decode_all = move || chunks.iter().try_for_each(|it| decode(it, &sender));
        (thread::Builder::new().spawn_scoped(scope, decode_all))
            .context("cannot start a thread")?;
        for decoded in receiver {
            match decoded {
                Ok(batch) => batch.try_for_each(|event| {
                    recording.count(event);
                    visit(event, &recording.losses)
                })?,
                Err((offset, cause)) => {
                    recording.note_damage(format_args!("at byte {offset}, {cause}"));
                }
            }
        }
        Ok(())
    })
}

/// `None` if the visitor has stopped.
fn decode<'c>(chunk: &'c EventChunk, sender: &SyncSender<Decoded<'c>>) -> Option<()> {
    let fault = |cause| sender.send(Err((chunk.offset, cause))).ok();
    let mut events = match chunk.events() {
        Ok(events) => events,
        Err(cause) => return fault(cause),
    };
    loop {
        let (batch, has_more) = Batch::take(&mut events);
        sender.send(Ok(batch)).ok()?;
        match has_more {
            Ok(true) => {}
            Ok(false) => return Some(()),
            Err(cause) => return fault(cause),
        }
    }
}
