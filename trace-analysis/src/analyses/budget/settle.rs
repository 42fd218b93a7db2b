//! Turns the ledgers of one team into parts, now that the whole run is known.

use super::clocks::{Clocks, Lull};
use super::kinds::split_on_cpu;
use super::ledger::{Ledger, Stance};
use super::part::{Estimate, Part};
use super::sight::Sight;
use super::team::Team;
use crate::model::{Activity, Use};

/// The time of a thread, or of a vacant place, before idleness beside a ready task is judged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Draft {
    pub parts: Estimate,
    /// The part of each that is in no task or region.
    pub outside: Estimate,
    /// The time beside a ready task, by the part that it is in if that task was this worker's to take.
    beside_ready: Estimate,
    /// The part of its useful time in which no other thread worked.
    pub alone_ns: f64,
}

pub struct Settlement<'a> {
    pub team: &'a Team,
    pub sight: &'a Sight,
}

impl Settlement<'_> {
    /// The tasks of a worker that `drives_device` run elsewhere, whatever its thread does meanwhile.
    pub fn draft(&self, ledger: &Ledger, drives_device: bool) -> Draft {
        let mut draft = Draft {
            parts: Estimate::from_fn(|part| ledger.parts[part] as f64),
            outside: Estimate::from_fn(|part| ledger.parts_outside[part] as f64),
            ..Draft::default()
        };
        if drives_device {
            for part in [Part::Blocked, Part::Preempted, Part::Lock] {
                let in_tasks_ns = draft.parts[part] - draft.outside[part];
                draft.parts.shift(part, Part::Useful, in_tasks_ns);
            }
        } else {
            split_on_cpu(&mut draft.parts, &ledger.samples_in_work);
        }
        // With neither spans nor samples of its barriers, a region's work cannot be told from a spin.
        if self.sight.lost_states && self.sight.saw(Use::Region) && !self.sight.has_samples {
            draft.parts.shift(Part::Useful, Part::Unknown, f64::MAX);
        }
        for stance in Stance::ALL {
            let mut clocks = ledger.idle(stance);
            draft.add_outside(Part::Unknown, std::mem::take(&mut clocks[Lull::Gap]) as f64);
            self.take_work(ledger, stance, &mut clocks, &mut draft);
            self.add_idle(ledger.is_first, stance, clocks, &mut draft);
        }
        draft
    }

    /// Takes out of `clocks` what samples show, or the runtime's ways imply, not to have been idle.
    fn take_work(&self, ledger: &Ledger, stance: Stance, clocks: &mut Clocks, draft: &mut Draft) {
        let (samples, own) = match stance {
            Stance::Running => (&ledger.samples_outside, Part::Useful),
            Stance::Runnable => (&ledger.samples_outside, Part::Preempted),
            Stance::Spinning => (&ledger.samples_spinning, Part::Useful),
            Stance::AtBarrier | Stance::Asleep => return,
        };
        let all_ns = clocks.total_ns() as f64;
        let part_of_all = |activity| Some((all_ns * samples.share(activity)?).round() as u64);
        let own_ns = part_of_all(Activity::Own).unwrap_or_else(|| {
            if stance == Stance::Running && !self.sight.has_samples {
                let unseen = clocks.take(self.unseen_ns(ledger));
                draft.add_outside(Part::Unknown, unseen.total_ns() as f64);
            }
            // Under a runtime that forks and joins, the first thread runs the serial code.
            let forks = self.sight.saw(Use::Region) || self.sight.saw(Use::Waiting);
            match stance {
                Stance::Spinning => 0,
                _ if self.sight.lost_regions => 0,
                _ if ledger.is_first && forks => clocks[Lull::Serial],
                _ if ledger.has_worked || ledger.was_in_runtime => 0,
                _ if self.sight.has_work() && !ledger.is_first => 0,
                _ if self.sight.has_scheduling => u64::MAX,
                _ => 0,
            }
        });
        let work = clocks.take(own_ns);
        draft.add_outside(own, work.total_ns() as f64);
        if own == Part::Useful && !self.sight.lost_regions {
            draft.alone_ns += work[Lull::Serial] as f64;
            if self.peers() == Part::Serial {
                draft.alone_ns += work[Lull::Peers] as f64;
            }
        }
        let locked = clocks.take(part_of_all(Activity::Lock).unwrap_or(0));
        draft.add_outside(Part::Lock, locked.total_ns() as f64);
    }

    /// How much of a thread's time outside any task may have been in one that began before we looked.
    fn unseen_ns(&self, ledger: &Ledger) -> u64 {
        match ledger.unseen_ns {
            Some(ns) => ns,
            None if !ledger.has_worked && self.may_hide_work() && self.sight.has_work() => u64::MAX,
            None => 0,
        }
    }

    /// Work that was under way at an attach shows when it ends, which it has if its program has.
    fn may_hide_work(&self) -> bool {
        self.sight.began_late && self.sight.facts.exit_ns.is_none() && !self.sight.has_samples
    }

    /// Where all tasks and regions were seen, any other work is serial code.
    fn peers(&self) -> Part {
        match self.sight.has_work() && !self.sight.began_late && !self.sight.lost_states {
            true => Part::Serial,
            false => Part::Imbalance,
        }
    }

    fn add_idle(&self, is_first: bool, stance: Stance, clocks: Clocks, draft: &mut Draft) {
        let (sight, has_work) = (self.sight, self.sight.has_work());
        for lull in Lull::ALL {
            let mut ns = clocks[lull] as f64;
            let part = match lull {
                // The serial code is this thread's, so here it is in the runtime.
                Lull::Serial if is_first && stance == Stance::Running && sight.has_samples => {
                    Part::Runtime
                }
                Lull::Peers if stance == Stance::Asleep && !has_work => Part::Dependencies,
                Lull::Serial if stance == Stance::AtBarrier && !has_work => Part::Imbalance,
                Lull::Serial => {
                    let doubted_ns = ns * self.doubted_share();
                    draft.add_outside(Part::Unknown, doubted_ns);
                    ns -= doubted_ns;
                    Part::Serial
                }
                Lull::Peers => self.peers(),
                Lull::Handover => Part::Runtime,
                Lull::Imbalance => Part::Imbalance,
                Lull::Starved => Part::Preempted,
                Lull::Held => Part::Tracer,
                Lull::Gap => Part::Unknown,
                Lull::Dependencies | Lull::Ready if !sight.knows_ready => Part::Unknown,
                Lull::Dependencies => Part::Dependencies,
                Lull::Ready => {
                    // Where the runtime marks its idle time, the unmarked time is spent finding a task.
                    let is_seeking = stance == Stance::Running && sight.saw(Use::Idle);
                    draft.beside_ready[match stance {
                        Stance::Runnable => Part::Preempted,
                        _ if is_seeking => Part::Runtime,
                        _ => Part::Scheduling,
                    }] += ns;
                    continue;
                }
            };
            draft.parts[part] += ns;
            // A wait for a thread that cannot run is no kind's fault.
            if matches!(part, Part::Preempted | Part::Tracer) {
                draft.outside[part] += ns;
            }
        }
    }

    /// The share of the time with no work in which there may have been some, begun or ready.
    fn doubted_share(&self) -> f64 {
        let Self { team, sight } = self;
        if sight.lost_regions {
            return 1.0;
        }
        if sight.has_samples {
            return 0.0;
        }
        let mut doubted_ns = team.unseen_work_ns.unwrap_or(0);
        if !sight.knows_ready && sight.saw(Use::Executing) {
            let last_ns = (team.last_work).map_or(0, |(_, clocks)| clocks[Lull::Serial]);
            let amid_ns = last_ns.saturating_sub(team.first_work_ns.unwrap_or(0));
            doubted_ns = doubted_ns.saturating_add(amid_ns);
        }
        (doubted_ns as f64 / team.clocks[Lull::Serial].max(1) as f64).min(1.0)
    }

    /// The time of a worker that has no ledger.
    pub fn silent(&self) -> Draft {
        let mut draft = Draft::default();
        match self.may_hide_work() {
            true => draft.add_outside(Part::Unknown, self.team.clocks.total_ns() as f64),
            false => self.add_idle(false, Stance::Asleep, self.team.clocks, &mut draft),
        }
        draft
    }

    /// The time of the places that were empty, of `width`, while the `workers` lived.
    pub fn vacant(&self, width: usize, workers: &[Clocks]) -> Draft {
        let (mut clocks, mut whole) = (Clocks::default(), Draft::default());
        for lull in Lull::ALL {
            let filled_ns = workers.iter().map(|life| u128::from(life[lull])).sum();
            let all_ns = width as u128 * u128::from(self.team.clocks[lull]);
            clocks[lull] = u64::try_from(all_ns.saturating_sub(filled_ns)).unwrap_or(u64::MAX);
        }
        // A place is empty beside working threads because its own has finished first.
        let peers_ns = std::mem::take(&mut clocks[Lull::Peers]);
        whole.parts[self.peers()] += peers_ns as f64;
        self.add_idle(false, Stance::Asleep, clocks, &mut whole);
        whole
    }

    /// One ready task is the missed chance of one worker, and not of all that are idle. The others
    /// have no task ready.
    pub fn judge_ready(&self, width: usize, drafts: &mut [&mut Draft]) {
        let beside_ns =
            |draft: &&mut Draft| draft.beside_ready.iter().map(|(_, ns)| ns).sum::<f64>();
        let all_ns: f64 = drafts.iter().map(beside_ns).sum();
        let missed = (self.team.fillable_ns(width) / all_ns).min(1.0);
        for draft in drafts {
            for (part, ns) in std::mem::take(&mut draft.beside_ready).iter() {
                draft.parts[part] += ns * missed;
                draft.parts[Part::Dependencies] += ns * (1.0 - missed);
            }
        }
    }
}

impl Draft {
    pub fn add_outside(&mut self, part: Part, ns: f64) {
        self.parts[part] += ns;
        self.outside[part] += ns;
    }

    /// Moves the cost of probes, in work and outside it, out of the parts that it swelled.
    pub fn charge_tracer(&mut self, [in_work_ns, idle_ns]: [f64; 2]) {
        use Part::*;
        let takers: [(f64, &[Part]); 2] = [
            (in_work_ns, &[Runtime, Useful, Transfer, Lock]),
            (
                idle_ns,
                &[Runtime, Scheduling, Dependencies, Imbalance, Serial, Useful],
            ),
        ];
        for (mut ns, parts) in takers {
            for &part in parts {
                ns -= self.parts.shift(part, Tracer, ns);
            }
        }
    }
}
