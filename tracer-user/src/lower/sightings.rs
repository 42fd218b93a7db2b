//! Notes the first use of each name that stands for code, so that its source is looked up once.

use std::sync::Arc;

use foldhash::HashSet;
use tracer_plan::Binary;
use tracer_plan::source::Subject;

/// Later names of one image get no location. A program may give each task a name of its own.
const MAX_NAMES: usize = 1 << 14;

/// A name, and the code that it was first seen to stand for.
pub struct Sighting {
    pub name: String,
    pub binary: Arc<Binary>,
    /// It is the one that the binary states.
    pub address: u64,
    pub subject: Subject,
}

#[derive(Default)]
pub struct Sightings {
    /// These have yet to be looked up.
    pub fresh: Vec<Sighting>,
    names: HashSet<String>,
}

impl Sightings {
    /// `find` is asked only about a new name. If it finds nothing, it is asked again the next time.
    #[inline]
    pub fn note<'a>(
        &mut self,
        name: &str,
        subject: Subject,
        find: impl FnOnce() -> Option<(&'a Arc<Binary>, u64)>,
    ) {
        if self.names.len() < MAX_NAMES
            && !self.names.contains(name)
            && let Some((binary, address)) = find()
        {
            self.names.insert(name.to_owned());
            self.fresh.push(Sighting {
                name: name.to_owned(),
                binary: binary.clone(),
                address,
                subject,
            });
        }
    }
}
