//! Keeps each process probed, as it loads libraries and loses threads.

use std::sync::Arc;

use super::Session;
use crate::kernel::sys;
use crate::record::recorder::Message;
use crate::record::tracee::Tracee;
use crate::target::AddressSpace;

impl Session {
    /// Probes what `pid` has mapped since the last time. `is_fresh` if none of that has run.
    pub fn probe(&mut self, pid: u32, is_fresh: bool) -> anyhow::Result<()> {
        let Some(tracee) = self.tracees.get_mut(&pid) else {
            return Ok(());
        };
        let anchor = tracee.anchor.map(|(tid, _)| tid);
        let Some(tid) = anchor.or_else(|| tracee.subject.process.live_thread(None)) else {
            return Ok(());
        };
        tracee.code_size = tracee.subject.process.code_size(tid);
        let plan = self.survey.plan(&mut tracee.subject)?;
        if plan.sites.is_empty() && tracee.sites.is_empty() {
            return Ok(());
        }
        if let Some(space) = AddressSpace::of_live(&tracee.subject.process, &tracee.subject.images)
        {
            self.recorder.send(Message::AddressSpace { pid, space });
        }

        let sites = tracee.needed(plan.sites.into_iter().map(Arc::new));
        let process = &tracee.subject.process;
        let Some(placed) = self.attacher.place(process, tid, &sites, &self.recorder)? else {
            return Ok(());
        };
        for (site, refusal) in &placed.sites {
            self.survey
                .settle(&mut tracee.subject, site, refusal.as_deref());
        }
        let coverage = tracee
            .subject
            .findings
            .coverage(pid, &self.survey.planner.profiles);
        let refusals = placed
            .sites
            .iter()
            .filter_map(|(_, refusal)| refusal.clone());
        let failures = (tracee.subject.findings).warnings(&self.survey.planner.profiles);
        refusals.chain(failures).for_each(|it| self.status.warn(it));
        tracee.go_live(placed, sys::now_ns(), is_fresh, &self.recorder);
        self.recorder.send(Message::Coverage { pid, coverage });
        // After the probes, so that whatever a table lacks, a probe will see.
        self.recorder.send(Message::Tables {
            pid,
            tables: plan.tables,
        });
        self.name_process(pid);
        Ok(())
    }

    /// Perf events stop with their thread, so they move to another while `tid` is still there.
    pub fn thread_is_leaving(&mut self, tid: u32) -> anyhow::Result<()> {
        let is_anchor =
            |(_, tracee): &(&u32, &Tracee)| tracee.anchor.is_some_and(|(anchor, _)| anchor == tid);
        match self.tracees.iter().find(is_anchor) {
            Some((&pid, _)) => self.move_anchor(pid, tid).map(drop),
            None => Ok(()),
        }
    }

    /// Looks for new code, and for the end of the thread that perf events hang on.
    pub(super) fn check(&mut self, pid: u32, now_ns: u64) -> anyhow::Result<()> {
        let Some(tracee) = self.tracees.get_mut(&pid) else {
            return Ok(());
        };
        let process = &tracee.subject.process;
        let own_size = process.code_size(tracee.anchor.map_or(pid, |(tid, _)| tid));
        let size = own_size
            .clone()
            .or_else(|| process.code_size(process.live_thread(None)?));
        let has_grown = size.is_some() && size != tracee.code_size;
        match &mut tracee.anchor {
            Some((_, seen_ns)) if own_size.is_some() => *seen_ns = now_ns,
            &mut Some((tid, since_ns)) => {
                if let Some(until_ns) = self.move_anchor(pid, tid)? {
                    self.recorder.send(Message::Blind {
                        pid,
                        since_ns,
                        until_ns,
                    });
                }
            }
            None => {}
        }
        if has_grown {
            self.probe(pid, false)
        } else {
            Ok(())
        }
    }

    /// Returns when the new probes took over, unless the whole process is ending.
    fn move_anchor(&mut self, pid: u32, from: u32) -> anyhow::Result<Option<u64>> {
        let Some(tracee) = self.tracees.get_mut(&pid) else {
            return Ok(None);
        };
        let Some(tid) = tracee.subject.process.live_thread(Some(from)) else {
            return Ok(None);
        };
        let sites = tracee.needed(tracee.sites.iter().cloned());
        let process = &tracee.subject.process;
        let Some(placed) = self.attacher.place(process, tid, &sites, &self.recorder)? else {
            return Ok(None);
        };
        let time_ns = sys::now_ns();
        let old_links = tracee.retire_probes(time_ns);
        tracee.go_live(placed, time_ns, true, &self.recorder);
        self.removal.add(old_links);
        Ok(Some(time_ns))
    }
}
