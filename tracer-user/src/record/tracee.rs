//! The probes of one process.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use anyhow::{Context, ensure};
use trace_format::Definition;
use trace_format::definition::Probes;
use tracer_abi::{Cookie, MAX_SITES};
use tracer_plan::plan::{Need, Site, Switch, Switches};

use super::Subject;
use super::recorder::{Message, Recorder};
use super::sites::Term;
use crate::kernel::{Link, Method, Point, Program, sys};
use crate::target::Process;

pub struct Tracee {
    pub subject: Subject,
    pub sites: Vec<Arc<Site>>,
    /// What [`Process::code_size`] was when the mappings were last read.
    pub code_size: Option<String>,
    /// The thread on whose life perf events depend, and when it was last seen alive.
    pub anchor: Option<(u32, u64)>,
    pub off: Switches,
    terms: Vec<Arc<Term>>,
    links: Vec<(Need, Link)>,
}

/// Numbers sites and places their probes.
pub struct Attacher {
    pub program: Program,
    pub method: Method,
    /// Site 0 is the self-test's.
    pub last_site: u32,
    /// Whether optional probes get links of their own, and so can be removed.
    pub may_switch_off: bool,
}

/// Probes that are in place, and whose hits do not count yet.
pub struct Placed {
    term: Arc<Term>,
    links: Vec<(Need, Link)>,
    definitions: Vec<Probes>,
    anchor: Option<u32>,
    /// Each site, and the reason if the kernel refused it.
    pub sites: Vec<(Arc<Site>, Option<String>)>,
}

impl Attacher {
    /// Places `sites`, which are ordered by binary, by way of thread `tid` or, if that ends, of
    /// another. Returns `None` if the whole process has ended.
    pub fn place(
        &mut self,
        process: &Process,
        mut tid: u32,
        sites: &[Arc<Site>],
        recorder: &Recorder,
    ) -> anyhow::Result<Option<Placed>> {
        loop {
            let placed = self.place_by_number(process.pid, tid, sites, recorder);
            // The kernel takes only the number, which an ended thread may have left to a stranger.
            if process.code_size(tid).is_some() {
                return placed.map(Some);
            }
            match process.live_thread(None) {
                Some(other) => tid = other,
                None => return Ok(None),
            }
        }
    }

    fn place_by_number(
        &mut self,
        pid: u32,
        tid: u32,
        sites: &[Arc<Site>],
        recorder: &Recorder,
    ) -> anyhow::Result<Placed> {
        ensure!(
            self.last_site as usize + sites.len() < MAX_SITES,
            "one recording has at most {MAX_SITES} probes over all its processes: narrow the globs, or use --no-follow"
        );
        // A multi link looks for the address space through the main thread, so it must be alive.
        let method = if tid == pid {
            self.method
        } else {
            Method::Perf
        };
        let mut placed = Placed {
            term: Arc::new(Term::shut()),
            links: Vec::new(),
            definitions: Vec::new(),
            anchor: (method == Method::Perf).then_some(tid),
            sites: Vec::new(),
        };
        recorder.send(Message::Sites {
            pid,
            sites: sites.to_vec(),
            term: placed.term.clone(),
        });
        let mut ids = self.last_site + 1..;
        self.last_site += sites.len() as u32;

        for sites in sites.chunk_by(|a, b| Arc::ptr_eq(&a.binary, &b.binary)) {
            let binary = &sites[0].binary;
            let mut described: Vec<_> = sites
                .iter()
                .zip(&mut ids)
                .map(|(site, id)| site.describe(id))
                .collect();
            let points = sites.iter().zip(&described).map(|(site, described)| {
                Ok(Point {
                    file_offset: described.file_offset,
                    semaphore_offset: site
                        .semaphore
                        .and_then(|it| binary.file_offset(it))
                        .unwrap_or(0),
                    cookie: Cookie {
                        site: described.id,
                        recipe: self.program.recipe_id(&site.reading.recipe)?,
                    },
                })
            });
            let points = points.collect::<anyhow::Result<Vec<_>>>()?;
            let refused = self.attach(method, tid, sites, &points, &mut placed.links);
            for (index, error) in
                refused.with_context(|| format!("cannot probe {binary} in process {pid}"))?
            {
                let site = &mut described[index];
                site.refused = Some(format!(
                    "the kernel refuses a probe on `{}` at {} ({error})",
                    site.instruction, site.location
                ));
            }
            placed.sites.extend(
                sites
                    .iter()
                    .cloned()
                    .zip(described.iter().map(|it| it.refused.clone())),
            );
            let path = binary.path().to_string_lossy().into_owned();
            placed.definitions.push(Probes {
                pid,
                path,
                build_id: binary.build_id(),
                sites: described,
                ..Probes::default()
            });
        }
        Ok(placed)
    }

    /// Attaches the `points` of `sites` in one binary, with links of their own for each need.
    fn attach(
        &mut self,
        method: Method,
        tid: u32,
        sites: &[Arc<Site>],
        points: &[Point],
        links: &mut Vec<(Need, Link)>,
    ) -> anyhow::Result<Vec<(usize, io::Error)>> {
        let mut groups = BTreeMap::<&Need, Vec<usize>>::new();
        for (index, site) in sites.iter().enumerate() {
            let need = if self.may_switch_off {
                &site.need
            } else {
                &Need::Always
            };
            groups.entry(need).or_default().push(index);
        }
        let mut refused = Vec::new();
        for (need, indices) in groups {
            let own_points: Vec<_> = indices.iter().map(|it| points[*it]).collect();
            let (file, mut own_links) = (sites[0].binary.file(), Vec::new());
            let errors = (self.program).attach(method, tid, file, &own_points, &mut own_links)?;
            refused.extend(errors.into_iter().map(|(at, error)| (indices[at], error)));
            links.extend(own_links.into_iter().map(|it| (need.clone(), it)));
        }
        Ok(refused)
    }
}

impl Tracee {
    pub fn new(process: Process) -> Self {
        Self {
            subject: Subject::new(process),
            sites: Vec::new(),
            code_size: None,
            anchor: None,
            off: Switches::new(),
            terms: Vec::new(),
            links: Vec::new(),
        }
    }

    /// Makes the hits of `placed` count from `live_ns` on.
    pub fn go_live(&mut self, placed: Placed, live_ns: u64, from_start: bool, recorder: &Recorder) {
        placed.term.open(live_ns);
        for probes in placed.definitions {
            recorder.define(Definition::Probes(Probes {
                live_ns,
                from_start,
                ..probes
            }));
        }
        self.sites.extend(
            placed
                .sites
                .into_iter()
                .filter(|(_, refusal)| refusal.is_none())
                .map(|(site, _)| site),
        );
        self.anchor = self
            .anchor
            .or(placed.anchor.map(|tid| (tid, sys::now_ns())));
        self.terms.push(placed.term);
        self.links.extend(placed.links);
    }

    /// Makes no hit count after `time_ns`, and returns the links for closing.
    pub fn retire_probes(&mut self, time_ns: u64) -> Vec<Link> {
        self.terms.drain(..).for_each(|it| it.close(time_ns));
        self.sites.clear();
        self.anchor = None;
        self.links.drain(..).map(|(_, link)| link).collect()
    }

    /// Returns the links that only `switches` needed, for closing.
    pub fn switch_off(&mut self, switches: Vec<Switch>) -> Vec<Link> {
        self.off.extend(switches);
        let spare = self
            .links
            .extract_if(.., |(need, _)| need.is_over(&self.off));
        spare.map(|(_, link)| link).collect()
    }

    /// Those of `sites` that are not switched off.
    pub fn needed(&self, sites: impl Iterator<Item = Arc<Site>>) -> Vec<Arc<Site>> {
        sites.filter(|it| !it.need.is_over(&self.off)).collect()
    }
}
