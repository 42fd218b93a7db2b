//! Numbers the planned sites of a process, and attaches their probes.
//!
//! The drain learns of the sites first, so that it knows every hit and every loss. Their hits
//! count only once the caller has told it that all of them are live.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use trace_format::definition::Probes;
use tracer_abi::Cookie;
use tracer_plan::plan::{Need, Site};

use super::recorder::Recorder;
use super::site_ids::SiteIds;
use crate::drain::{Message, slot_of};
use crate::engine::bpf::{Link, Program};
use crate::process::{Mapping, Process, check_mappings};
use crate::sys::bpf::{Method, Uprobe};

pub struct Attacher {
    pub program: Program,
    pub method: Method,
    pub ids: SiteIds,
    /// Whether all optional probes get links of their own, and so can be removed. The guarded ones
    /// always do.
    pub may_switch_off: bool,
}

/// Probes that are in the process, and whose hits do not count yet.
#[derive(Default)]
pub struct Attachment {
    pub links: Vec<(Need, Link)>,
    /// There is one for each binary, and together they describe the sites in order.
    pub probes: Vec<Probes>,
    /// The thread on whose life they depend, if they are perf events.
    pub anchor: Option<u32>,
}

impl Attacher {
    /// Attaches `sites`, which are ordered by binary, by way of thread `tid` or, if that ends, of
    /// another. Returns `None` if the whole process has ended.
    pub fn attach(
        &mut self,
        process: &Process,
        mappings: &[Mapping],
        tid: u32,
        sites: &[Arc<Site>],
        recorder: &Recorder,
    ) -> anyhow::Result<Option<Attachment>> {
        let mut thread = Some(tid);
        while let Some(tid) = thread {
            let attachment = self.attach_by_number(process.pid, mappings, tid, sites, recorder);
            // The kernel takes only the number, which an ended thread may have left to a stranger.
            if process.code_size(tid).is_some() {
                return attachment.map(Some);
            }
            thread = process.live_thread(None);
        }
        Ok(None)
    }

    /// A multi link looks for the address space through the main thread, so that must be alive.
    pub fn method_for(&self, pid: u32, tid: u32) -> Method {
        if tid == pid {
            self.method
        } else {
            Method::Perf
        }
    }

    fn attach_by_number(
        &mut self,
        pid: u32,
        mappings: &[Mapping],
        tid: u32,
        sites: &[Arc<Site>],
        recorder: &Recorder,
    ) -> anyhow::Result<Attachment> {
        let first_id = self.ids.take(pid, sites.len())?;
        let method = self.method_for(pid, tid);
        recorder.send(Message::Sites {
            pid,
            first_id,
            sites: sites.to_vec(),
        });
        let mut ids = first_id..;

        let mut attachment = Attachment {
            anchor: (method == Method::Perf && !sites.is_empty()).then_some(tid),
            ..Attachment::default()
        };
        for sites in sites.chunk_by(|a, b| Arc::ptr_eq(&a.binary, &b.binary)) {
            let binary = &sites[0].binary;
            let mut described = Vec::new();
            // Each need has links of its own: the index of each of its sites, and their uprobes.
            let mut groups = BTreeMap::<&Need, (Vec<usize>, Vec<Uprobe>)>::new();
            for (index, (site, id)) in sites.iter().zip(&mut ids).enumerate() {
                described.push(site.describe(id));
                if let Err(obstacle) = check_mappings(site, mappings) {
                    described[index].refused = Some(obstacle.explain(binary));
                    continue;
                }
                let semaphore = site
                    .semaphore
                    .and_then(|address| binary.file_offset(address));
                let recipe = self.program.recipe_id(&site.reading.recipe)?;
                let need = Some(&site.need).filter(|need| self.may_switch_off || need.is_guarded());
                let (indices, uprobes) = groups.entry(need.unwrap_or(&Need::Always)).or_default();
                indices.push(index);
                uprobes.push(Uprobe {
                    file_offset: described[index].file_offset,
                    semaphore_offset: semaphore.unwrap_or(0),
                    cookie: Cookie {
                        site: slot_of(id),
                        recipe,
                    },
                });
            }
            for (need, (indices, uprobes)) in groups {
                let attached = (self.program.attach(method, tid, binary.file(), &uprobes))
                    .with_context(|| format!("cannot probe {binary} in process {pid}"))?;
                for (at, error) in attached.refused {
                    let site = &mut described[indices[at]];
                    site.refused = Some(format!(
                        "the kernel refuses a probe on `{}` at {} ({error})",
                        site.instruction, site.location
                    ));
                }
                let links = attached.links.into_iter();
                (attachment.links).extend(links.map(|link| (need.clone(), link)));
            }
            attachment.probes.push(Probes {
                pid,
                path: binary.path().to_string_lossy().into_owned(),
                build_id: binary.build_id(),
                sites: described,
                ..Probes::default()
            });
        }
        Ok(attachment)
    }
}
