//! Finds where functions return, without touching a return address.
//!
//! A jump out of a function is followed, into its cold part or into a function that it tail-calls,
//! in any library. Whichever `ret` finally runs has the stack address that the entry had, and the
//! lowering pairs them by that. So a probe on a `ret` belongs to no one function.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use iced_x86::{FlowControl, Instruction, Mnemonic};

use super::requests::{Requests, awaits_return};
use super::{Action, Diagnostic, Location, Need, Role};
use crate::arch::x86_64::{self, Body, Exit, RAX, RSP, Target};
use crate::elf::{Binary, FunctionPart, SymbolKind};
use crate::expr::{Atom, Condition, Expr, Int};
use crate::profile::{Field, NumberFormat, Value};

/// A probe on the way out of a function.
pub struct Leave {
    pub action: Action,
    /// The code around a `ret` from which the probe may be moved.
    pub movable_in: Option<Arc<Body>>,
}

/// A function or a cold part, and where it leads.
struct Piece {
    body: Arc<Body>,
    returns: Vec<u64>,
    /// Jumps whose target is unknown. They have to stand for the return.
    dead_ends: Vec<(u64, Option<Condition>)>,
    /// Jumps that are followed, each with the addresses that it may reach.
    jumps: Vec<(Instruction, Vec<Location>)>,
    successors: Vec<Location>,
    /// That of the functions which may return here.
    need: Need,
}

struct Walk<'a> {
    binaries: &'a [Arc<Binary>],
    /// By where each begins.
    pieces: BTreeMap<Location, Piece>,
}

/// Also gives each entry that needs one its `Enter` action. The first `planned` binaries have
/// their probes already.
pub fn find(
    binaries: &[Arc<Binary>],
    planned: usize,
    requests: &mut Requests,
) -> BTreeMap<Location, Leave> {
    let mut walk = Walk {
        binaries,
        pieces: BTreeMap::new(),
    };
    let mut leaves = BTreeMap::new();
    let mut wants_result = BTreeSet::new();
    for (&entry, request) in &mut requests.entries {
        let binary = &binaries[entry.0];
        if request.awaits_return() {
            let awaiting = || request.actions.iter().filter(|it| awaits_return(it));
            let origins = || awaiting().filter_map(Action::origin);
            match walk.reach(entry) {
                Ok(reached) => {
                    if reached
                        .iter()
                        .any(|it| !walk.pieces[it].dead_ends.is_empty())
                    {
                        requests.diagnostics.extend(
                            origins().map(|it| {
                                Diagnostic::UnfollowedTailCall(it, request.label.clone())
                            }),
                        );
                    }
                    let need = Need::of_all(awaiting().map(|it| &it.need));
                    for start in &reached {
                        (walk.pieces.entry(*start)).and_modify(|it| it.need.add(&need));
                    }
                    if request.actions.iter().any(uses_result) {
                        wants_result.extend(reached);
                    }
                }
                Err(reason) => {
                    let reason =
                        format!("the exits of `{}` cannot be found: {reason}", request.label);
                    requests
                        .diagnostics
                        .extend(origins().map(|it| Diagnostic::Refused(it, reason.clone().into())));
                    request.actions.retain(|it| !awaits_return(it));
                }
            }
        }
        if request.actions.is_empty() {
            continue;
        }
        let loops = loops_to_entry(binary, entry.1);
        let (awaits_return, need) = (
            request.awaits_return(),
            Action::need_of_all(&request.actions),
        );
        if awaits_return || !loops.is_empty() {
            let role = Role::Enter {
                events: request.actions.len(),
                awaits_return,
            };
            request
                .actions
                .insert(0, frame_action(role, &need, None, false));
        }
        leaves.extend(loops.iter().filter_map(|jump| {
            Some(((entry.0, jump.ip()), on_jump(Role::LoopBack, &need, jump)?))
        }));
    }
    requests
        .entries
        .retain(|_, request| !request.actions.is_empty());

    // Without notice of a jump there, an `Enter` takes the jumper for unwound.
    let may_enter = |target: &Location| {
        let is_enter = |it: &Action| matches!(it.role, Role::Enter { .. });
        target.0 < planned
            || requests
                .entries
                .get(target)
                .is_some_and(|it| it.actions.iter().any(is_enter))
    };
    // A table in one piece may lead into the middle of the next.
    let after_computed_jump: BTreeSet<_> = (walk.pieces.values())
        .filter(|it| it.body.has_computed_jump())
        .flat_map(|it| it.successors.iter().copied())
        .collect();
    for (start, piece) in &walk.pieces {
        let movable_in = (!after_computed_jump.contains(start)).then(|| piece.body.clone());
        for &address in &piece.returns {
            let action = frame_action(
                Role::Return,
                &piece.need,
                None,
                wants_result.contains(start),
            );
            leaves.insert(
                (start.0, address),
                Leave {
                    action,
                    movable_in: movable_in.clone(),
                },
            );
        }
        for (address, when) in &piece.dead_ends {
            let action = frame_action(Role::Return, &piece.need, when.clone(), false);
            leaves.insert(
                (start.0, *address),
                Leave {
                    action,
                    movable_in: None,
                },
            );
        }
        for (jump, targets) in &piece.jumps {
            if targets.iter().any(may_enter)
                && let Some(leave) = on_jump(Role::TailCall, &piece.need, jump)
            {
                leaves.entry((start.0, jump.ip())).or_insert(leave);
            }
        }
    }
    leaves
}

impl Walk<'_> {
    /// The pieces in which the function at `entry` may return.
    fn reach(&mut self, entry: Location) -> Result<BTreeSet<Location>, String> {
        let mut waiting = vec![self.start_of(entry)?];
        waiting.extend(self.cold_parts(entry));
        let mut reached = BTreeSet::new();
        while let Some(start) = waiting.pop() {
            if reached.insert(start) {
                if !self.pieces.contains_key(&start) {
                    let piece = self.read_piece(start)?;
                    self.pieces.insert(start, piece);
                }
                waiting.extend(&self.pieces[&start].successors);
            }
        }
        Ok(reached)
    }

    fn start_of(&self, (index, address): Location) -> Result<Location, String> {
        Ok((
            index,
            Body::decode(&self.binaries[index], address)?.range.start,
        ))
    }

    /// A cold part that only a jump table or the unwinder leads to is known by its name alone.
    fn cold_parts(&self, (index, address): Location) -> Vec<Location> {
        let symbols = self.binaries[index].symbols();
        let parts = symbols
            .containing(address)
            .into_iter()
            .flat_map(|it| symbols.cold_parts(it));
        parts
            .filter_map(|it| self.start_of((index, it.address)).ok())
            .collect()
    }

    fn read_piece(&self, (index, start): Location) -> Result<Piece, String> {
        let binary = &self.binaries[index];
        let body = Arc::new(Body::decode(binary, start)?);
        let mut piece = Piece {
            body: body.clone(),
            returns: Vec::new(),
            dead_ends: Vec::new(),
            jumps: Vec::new(),
            successors: Vec::new(),
            need: Need::never(),
        };
        for (instruction, exit) in body.exits(binary) {
            match exit {
                Exit::Return => piece.returns.push(instruction.ip()),
                Exit::Computed(leaves) => piece.dead_ends.push((instruction.ip(), Some(leaves))),
                Exit::Jump => {
                    let targets = self.targets(index, &instruction);
                    match targets
                        .iter()
                        .map(|it| self.start_of(*it))
                        .collect::<Result<Vec<_>, _>>()
                    {
                        Ok(starts) if !starts.is_empty() => {
                            piece.successors.extend(starts);
                            piece.jumps.push((instruction, targets));
                        }
                        _ => piece
                            .dead_ends
                            .push((instruction.ip(), x86_64::taken(&instruction)?)),
                    }
                }
            }
        }
        piece.successors.extend(self.run_on(index, &body));
        Ok(piece)
    }

    /// The function into which one written in assembly runs on, with no jump.
    fn run_on(&self, index: usize, body: &Body) -> Option<Location> {
        let is_padding = |it: &Instruction| it.mnemonic() == Mnemonic::Nop;
        let last = body.instructions.iter().rfind(|it| !is_padding(it))?;
        let goes_on = matches!(
            last.flow_control(),
            FlowControl::Next | FlowControl::ConditionalBranch
        );
        let next = self.binaries[index]
            .instructions(body.range.end)
            .find(|it| !is_padding(it));
        self.start_of((index, next.filter(|_| goes_on)?.ip())).ok()
    }

    /// Empty if unknown. Probes in a definition that the loader did not choose pair with nothing.
    fn targets(&self, index: usize, jump: &Instruction) -> Vec<Location> {
        match self.binaries[index].target(jump) {
            Target::Address(address) => vec![(index, address)],
            Target::Unknown => Vec::new(),
            Target::Import(name) => {
                let definitions = self
                    .binaries
                    .iter()
                    .enumerate()
                    .flat_map(|(index, binary)| {
                        let exported = binary.lookup(name).filter(|it| it.is_exported);
                        exported.map(move |it| {
                            (it.kind == SymbolKind::Function).then_some((index, it.address))
                        })
                    });
                definitions.collect::<Option<_>>().unwrap_or_default()
            }
        }
    }
}

/// The function's own jumps to its first instruction.
fn loops_to_entry(binary: &Binary, entry: u64) -> Vec<Instruction> {
    let own = binary.function_range(entry).unwrap_or_default();
    let symbols = binary.symbols();
    let stem = |address| symbols.containing(address).map(|it| it.name());
    let is_own = |address: &u64| {
        own.contains(address)
            || stem(*address)
                .zip(stem(entry))
                .is_some_and(|(it, own)| it.part == FunctionPart::Cold && it.stem == own.stem)
    };
    let branches = binary
        .branches()
        .sources(entry)
        .filter(is_own)
        .filter_map(|it| binary.instruction_at(it));
    branches.filter(|it| !it.is_call_near()).collect()
}

fn on_jump(role: Role, need: &Need, jump: &Instruction) -> Option<Leave> {
    let fields = vec![number(Field::Stack, Expr::register(RSP))];
    let action = Action {
        role,
        need: need.clone(),
        when: Vec::from_iter(x86_64::taken(jump).ok()?),
        fields,
    };
    Some(Leave {
        action,
        movable_in: None,
    })
}

/// The return address tells a call from an earlier one that was unwound at the same depth.
fn frame_action(role: Role, need: &Need, when: Option<Condition>, with_result: bool) -> Action {
    let stack = Expr::register(RSP);
    let mut fields = vec![
        number(Field::Stack, stack.clone()),
        number(Field::ReturnAddress, stack.load(Int::U64)),
    ];
    fields.extend(with_result.then(|| number(Field::Result, Expr::register(RAX))));
    Action {
        role,
        need: need.clone(),
        when: Vec::from_iter(when),
        fields,
    }
}

fn number(field: Field, value: Expr) -> (Field, Value) {
    (field, Value::Number(value, NumberFormat::Address))
}

fn uses_result(action: &Action) -> bool {
    action
        .try_map(&mut |expr, _| {
            if expr.contains(|it| *it == Atom::Result) {
                Err(())
            } else {
                Ok(())
            }
        })
        .is_err()
}
