//! coreprof's final dialect, with a thread for each lane and a tick for each nanosecond.
//!
//! The format has no names, so those of the application's ids go to a second file.

use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use foldhash::HashMap;
use trace_analysis::model::{Name, Names};
use trace_format::printable;

use super::item::{Item, Slice, Stage, Writer};
use super::stream::Stream;
use crate::files::{Reopened, Staging};
use crate::ingest::coreprof::dialect::{FINAL, FIRST_APPLICATION_ID, Phase, TASK};

pub struct Coreprof<'a> {
    staging: &'a Staging,
    out: Stream,
    legend_path: PathBuf,
    /// A thread's length comes before all events, so these wait in scratch files.
    threads: Vec<Option<BufWriter<Reopened>>>,
    ids: HashMap<(Name, Option<Name>), u32>,
    application_names: Vec<Name>,
}

impl<'a> Coreprof<'a> {
    pub fn create(path: &Path, staging: &'a Staging) -> io::Result<Self> {
        Ok(Self {
            staging,
            out: staging.create(path)?,
            legend_path: path.with_added_extension("events"),
            threads: Vec::new(),
            ids: HashMap::default(),
            application_names: Vec::new(),
        })
    }

    /// coreprof's own id for this name or state, or else one of the application's.
    fn id(&mut self, name: Name, state: Option<Name>, is_task: bool, names: &Names) -> u32 {
        let of_state = |state| {
            FINAL
                .iter()
                .find_map(|&(id, _, own)| (own == state).then_some(id))
        };
        if let Some(id) = is_task.then(|| of_state(TASK)).flatten() {
            return id;
        }
        *self.ids.entry((name, state)).or_insert_with(|| {
            let of_name = FINAL
                .iter()
                .find(|&&(_, own, state)| own == &names[name] && state != TASK);
            let state = state.map(|state| &names[state]);
            let shared = state.filter(|state| matches!(*state, "idle" | "allocate" | "reclaim"));
            (of_name.map(|&(id, ..)| id).or(shared.and_then(of_state))).unwrap_or_else(|| {
                self.application_names.push(name);
                FIRST_APPLICATION_ID + self.application_names.len() as u32 - 1
            })
        })
    }
}

impl Writer for Coreprof<'_> {
    fn write(&mut self, time_ns: u64, item: &Item<'_>, stage: &Stage) -> Result<()> {
        let (
            Slice {
                lane, name, state, ..
            },
            phase,
        ) = match *item {
            Item::Enter(slice) => (slice, Phase::Begin),
            Item::Leave { slice, .. } => (slice, Phase::End),
            Item::Instant { lane, name, .. } => (
                Slice {
                    lane,
                    id: 0,
                    name,
                    state: None,
                },
                Phase::Point,
            ),
            _ => return Ok(()),
        };
        let is_task = state.is_none() && phase != Phase::Point;
        let word = self.id(name, state, is_task, &stage.names) << 8 | phase as u32;
        self.threads.resize_with(stage.lanes.len(), || None);
        let thread = match &mut self.threads[lane] {
            Some(thread) => thread,
            empty => empty.insert(BufWriter::new(Reopened::new(self.staging.scratch()?))),
        };
        thread.write_all(&word.to_le_bytes())?;
        Ok(thread.write_all(&time_ns.to_le_bytes())?)
    }

    fn needs_tasks(&self) -> bool {
        false
    }

    fn finish(mut self: Box<Self>, stage: &Stage) -> Result<()> {
        self.threads.resize_with(stage.lanes.len(), || None);
        // Newest first. An idle worker keeps its place, so that the others keep their numbers.
        let lanes = stage.lanes.iter().zip(self.threads).rev();
        let kept = lanes.filter(|(lane, thread)| lane.worker().is_some() || thread.is_some());
        let mut threads = Vec::from_iter(kept.map(|(_, thread)| thread));
        threads.resize_with(threads.len().max(1), || None);
        self.out.write_all(&0_i32.to_le_bytes())?;
        self.out.write_all(&(threads.len() as u32).to_le_bytes())?;
        for thread in &mut threads {
            let bytes = thread.as_mut().map_or(Ok(0), |thread| {
                thread.flush().and(Ok(thread.get_ref().offset))
            })?;
            let words = i32::try_from(bytes / 4).context(
                "a thread has more events than coreprof can count. Use --from and --until",
            )?;
            self.out.write_all(&words.to_le_bytes())?;
        }
        for mut thread in threads.into_iter().flatten() {
            thread.get_mut().offset = 0;
            io::copy(
                &mut BufReader::with_capacity(1 << 20, thread.get_mut()),
                &mut self.out,
            )?;
        }
        self.out.flush()?;

        if !self.application_names.is_empty() {
            let mut legend = self.staging.create(&self.legend_path)?;
            for (&name, id) in self.application_names.iter().zip(FIRST_APPLICATION_ID..) {
                writeln!(legend, "{id:#x} {}", printable(&stage.names[name]))?;
            }
            legend.flush()?;
        }
        Ok(())
    }
}
