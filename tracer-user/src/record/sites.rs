//! The drain thread's table of probed instructions, by id.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tracer_plan::plan::Site;

/// When a set of probes counts. They go in one by one, and a hit on the first while the last is
/// missing could pair with the wrong event.
pub struct Term {
    from_ns: AtomicU64,
    until_ns: AtomicU64,
}

impl Term {
    pub fn shut() -> Self {
        Self {
            from_ns: u64::MAX.into(),
            until_ns: u64::MAX.into(),
        }
    }

    pub fn open(&self, time_ns: u64) {
        self.from_ns.store(time_ns, Ordering::SeqCst);
    }

    pub fn close(&self, time_ns: u64) {
        self.until_ns.store(time_ns, Ordering::SeqCst);
    }

    pub fn contains(&self, time_ns: u64) -> bool {
        (self.from_ns.load(Ordering::SeqCst)..self.until_ns.load(Ordering::SeqCst))
            .contains(&time_ns)
    }
}

pub struct LiveSite {
    pub pid: u32,
    pub site: Arc<Site>,
    pub term: Arc<Term>,
}

/// Each site's process and, until that is gone, the site.
pub struct Sites(Vec<(u32, Option<LiveSite>)>);

impl Default for Sites {
    /// The first is the self-test's.
    fn default() -> Self {
        Self(vec![(0, None)])
    }
}

impl Sites {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn add(&mut self, pid: u32, sites: Vec<Arc<Site>>, term: &Arc<Term>) {
        self.0.extend(sites.into_iter().map(|site| {
            let term = term.clone();
            (pid, Some(LiveSite { pid, site, term }))
        }));
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<&LiveSite> {
        self.0.get(id as usize)?.1.as_ref()
    }

    pub fn pid(&self, id: u32) -> u32 {
        self.0[id as usize].0
    }

    pub fn forget(&mut self, pid: u32) {
        for (_, site) in self.0.iter_mut().filter(|(owner, _)| *owner == pid) {
            *site = None;
        }
    }
}
