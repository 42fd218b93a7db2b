//! Stands in for the parallel regions that were open before the probes were.
//!
//! A program may spend all its life in one region, and show only its barriers, or the small regions
//! inside it. The runtime's count of levels gives it away; otherwise its time would pass for idling.

use foldhash::HashMap;
use trace_format::Kind;

use super::context::Context;
use super::spans::Spans;

const NAME: &str = "(already open)";

#[derive(Default)]
pub struct EarlierRegions {
    threads: HashMap<u32, Standing>,
}

#[derive(Clone, Copy)]
enum Standing {
    /// The thread was seen outside all regions, so each that it is in now has its own span.
    Seen,
    /// This span stands for the region that it was found in.
    Inside(u64),
}

impl EarlierRegions {
    /// The thread is in `level` regions, apart from any that it is about to begin.
    pub fn see_level(&mut self, level: Option<i64>, spans: &mut Spans, cx: &mut Context<'_>) {
        let tid = cx.values.hit.tid;
        match level {
            Some(..=0) => {
                if let Some(Standing::Inside(span)) = self.threads.insert(tid, Standing::Seen) {
                    cx.emit(Kind::SpanAbandoned { span });
                }
            }
            Some(_) if !self.threads.contains_key(&tid) => {
                // An end with no beginning says that the thread was not idle up to here.
                cx.emit(self.end_unseen(tid, spans));
                let (span, state, name) = (spans.fresh_id(), "region", NAME);
                cx.emit(Kind::SpanBegin { span, state, name });
                self.threads.insert(tid, Standing::Inside(span));
            }
            _ => {}
        }
    }

    /// The event for the end of a span whose beginning was not seen. It never yields a duration.
    pub fn end_unseen(&mut self, tid: u32, spans: &mut Spans) -> Kind<'static> {
        if let Some(&Standing::Inside(span)) = self.threads.get(&tid) {
            self.threads.remove(&tid);
            return Kind::SpanAbandoned { span };
        }
        let span = spans.fresh_id();
        Kind::SpanEnd { span }
    }

    pub fn end_thread(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }
}
