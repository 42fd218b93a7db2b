//! Follows the parallel regions that each thread is in, and the loop that it shares in each.
//!
//! OpenMP lets a thread be in only one worksharing construct of a region. So a second beginning is
//! one entry point of the runtime that calls another, and an end with no beginning is one of the
//! several places at which a loop may be seen to be over. Neither makes an event.

use foldhash::HashMap;
use tracer_plan::plan::Switches;

use super::spans::OpenSpan;

/// Bounds the regions that one thread has begun and not ended.
const MAX_DEPTH: usize = 1024;

/// What a new task is the child of.
#[derive(Clone, Copy)]
pub enum Parent {
    Task(u64),
    /// A thread's part of a region, by its span.
    Region(u64),
    /// The thread is in nothing whose beginning was recorded.
    Unseen {
        tid: u32,
    },
}

impl Parent {
    /// A number that no other parent has.
    pub fn key(self) -> u64 {
        match self {
            Self::Task(task) => task << 2,
            Self::Region(span) => span << 2 | 1,
            Self::Unseen { tid } => u64::from(tid) << 2 | 2,
        }
    }
}

#[derive(Default)]
pub struct Nesting(HashMap<u32, Thread>);

#[derive(Default)]
struct Thread {
    /// The loop that is in no recorded region.
    outer_loop: Option<OpenSpan>,
    /// The innermost is last.
    regions: Vec<Region>,
}

struct Region {
    open: OpenSpan,
    /// The task that the thread was running when it began the region.
    task: Option<u64>,
    open_loop: Option<OpenSpan>,
}

impl Nesting {
    pub fn begin_region(&mut self, open: OpenSpan, task: Option<u64>) {
        let regions = &mut self.0.entry(open.tid).or_default().regions;
        if regions.len() == MAX_DEPTH {
            regions.drain(..MAX_DEPTH / 2);
        }
        regions.push(Region {
            open,
            task,
            open_loop: None,
        });
    }

    /// If `span` is a region of the thread, leaves it and returns the loop that ends with it.
    pub fn end_region(&mut self, tid: u32, span: u64) -> Option<OpenSpan> {
        let regions = &mut self.0.get_mut(&tid)?.regions;
        let depth = regions
            .iter()
            .rposition(|region| region.open.span == span)?;
        regions.drain(depth..).next()?.open_loop
    }

    /// The place for the loop of the thread's innermost region.
    pub fn open_loop(&mut self, tid: u32) -> &mut Option<OpenSpan> {
        let thread = self.0.entry(tid).or_default();
        match thread.regions.last_mut() {
            Some(region) => &mut region.open_loop,
            None => &mut thread.outer_loop,
        }
    }

    /// The inner of the thread's innermost region and the `task` that it is running.
    pub fn parent(&self, tid: u32, task: Option<u64>) -> Parent {
        match (
            self.0.get(&tid).and_then(|thread| thread.regions.last()),
            task,
        ) {
            (Some(region), _) if region.task == task => Parent::Region(region.open.span),
            (_, Some(task)) => Parent::Task(task),
            (_, None) => Parent::Unseen { tid },
        }
    }

    pub fn end_thread(&mut self, tid: u32) {
        self.0.remove(&tid);
    }

    /// Takes out what is switched off, and returns the loops. A region's span is kept elsewhere.
    pub fn abandon(&mut self, off: &Switches) -> Vec<OpenSpan> {
        let mut loops = Vec::new();
        for thread in self.0.values_mut() {
            loops.extend(thread.outer_loop.take_if(|open| open.is_off(off)));
            thread.regions.retain_mut(|region| {
                let is_off = region.open.is_off(off);
                loops.extend(region.open_loop.take_if(|open| is_off || open.is_off(off)));
                !is_off
            });
        }
        loops
    }
}
