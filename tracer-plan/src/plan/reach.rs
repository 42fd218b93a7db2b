//! Follows a function to all the code in which it may return: its cold parts, and the functions
//! that it tail-calls, in any library. Each body is read once, however many functions lead to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Need;
use super::requests::Location;
use crate::arch::{self, Binary, Body, BranchTarget, ExitKind, Instruction};
use crate::elf::SymbolKind;
use crate::expr::Condition;
use crate::refusal::Result;

pub struct Reach<'b> {
    pub binaries: &'b [Arc<Binary>],
    /// The key is where each begins.
    pub bodies: BTreeMap<Location, ReachedBody<'b>>,
}

pub struct ReachedBody<'b> {
    pub body: Body<'b>,
    pub ways_out: Vec<(Instruction, WayOut)>,
    pub successors: Vec<Location>,
    /// These two add up what is wanted of the functions that may return here.
    pub need: Need,
    pub wants_result: bool,
}

pub enum WayOut {
    Return,
    /// The jump's target is unknown, so the jump has to stand for the return.
    Unfollowed(Option<Condition>),
    /// The jump leads to one of these.
    Followed(Vec<Location>),
}

impl<'b> Reach<'b> {
    /// Returns the bodies in which the function at `entry` may return.
    pub fn follow(&mut self, entry: Location) -> Result<BTreeSet<Location>> {
        let (index, symbols) = (entry.0, self.binaries[entry.0].symbols());
        let mut waiting = vec![self.start_of(entry)?];
        // A cold part that only a jump table or the unwinder leads to is known by its name alone.
        if let Some(function) = symbols.containing(entry.1) {
            let parts = symbols.cold_parts(function);
            waiting.extend(parts.flat_map(|part| self.start_of((index, part.address))));
        }
        let mut reached = BTreeSet::new();
        while let Some(start) = waiting.pop() {
            if reached.insert(start) {
                if !self.bodies.contains_key(&start) {
                    self.bodies.insert(start, self.read(start)?);
                }
                waiting.extend(&self.bodies[&start].successors);
            }
        }
        Ok(reached)
    }

    fn start_of(&self, (index, address): Location) -> Result<Location> {
        let body = Body::decode(&self.binaries[index], address)?;
        Ok((index, body.range.start))
    }

    fn read(&self, (index, start): Location) -> Result<ReachedBody<'b>> {
        let body = Body::decode(&self.binaries[index], start)?;
        let (mut ways_out, mut successors) = (Vec::new(), Vec::new());
        for (exit, kind) in arch::exits(&body) {
            let way_out = match kind {
                ExitKind::Return => WayOut::Return,
                ExitKind::Computed(leaves) => WayOut::Unfollowed(Some(leaves)),
                ExitKind::Jump => {
                    let targets = self.targets(index, &exit).unwrap_or_default();
                    let starts = targets.iter().map(|target| self.start_of(*target));
                    match starts.collect::<Result<Vec<_>>>() {
                        Ok(starts) if !starts.is_empty() => {
                            successors.extend(starts);
                            WayOut::Followed(targets)
                        }
                        _ => WayOut::Unfollowed(arch::taken(&exit)?),
                    }
                }
            };
            ways_out.push((exit, way_out));
        }
        let next = arch::runs_on_to(&body);
        successors.extend(next.and_then(|next| self.start_of((index, next)).ok()));
        Ok(ReachedBody {
            body,
            ways_out,
            successors,
            need: Need::never(),
            wants_result: false,
        })
    }

    /// Every definition of an import counts. Probes in one that the loader did not choose pair with
    /// nothing.
    pub fn targets(&self, index: usize, jump: &Instruction) -> Option<Vec<Location>> {
        let name = match arch::target(&self.binaries[index], jump)? {
            BranchTarget::Address(address) => return Some(vec![(index, address)]),
            BranchTarget::Import(name) => name,
        };
        let mut targets = Vec::new();
        for (index, binary) in self.binaries.iter().enumerate() {
            for symbol in binary.lookup(name).filter(|symbol| symbol.is_exported) {
                targets.push(
                    (symbol.kind == SymbolKind::Function).then_some((index, symbol.address))?,
                );
            }
        }
        Some(targets)
    }
}
