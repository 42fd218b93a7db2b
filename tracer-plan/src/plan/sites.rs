//! Puts each request on its cheapest safe instruction, and compiles what is read there.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use tracer_abi::slot;

use super::exits::Leave;
use super::requests::{Request, Requests};
use super::{Action, Diagnostic, Location, Operand, Plan, Planner, Reading, Role, Site};
use crate::arch::x86_64::{self, Cost, Placement};
use crate::elf::Binary;
use crate::expr::{Atom, Compiler, Expr, Int};
use crate::profile::Usage;

type Placer = fn(&Binary, u64, &[Expr], bool) -> Result<Placement, String>;

pub fn lay_out(
    planner: &Planner,
    binaries: &[Arc<Binary>],
    requests: Requests,
    leaves: BTreeMap<Location, Leave>,
) -> Plan {
    let Requests {
        entries,
        marks,
        tables,
        mut diagnostics,
    } = requests;
    let mut refuse = |request: &Request, reason: String| {
        let reason = format!("`{}` cannot be probed: {reason}", request.label);
        let origins = request.actions.iter().filter_map(Action::origin);
        diagnostics
            .extend(origins.map(|origin| Diagnostic::Refused(origin, reason.clone().into())));
    };

    // Actions that share an instruction run in the order added: a call's entry before its exit.
    let mut placed = BTreeMap::<Location, Request>::new();
    let entries = entries
        .into_iter()
        .map(|it| (it, x86_64::place_entry as Placer));
    for (((index, address), request), place) in entries.chain(
        marks
            .into_iter()
            .map(|it| (it, x86_64::place_mark as Placer)),
    ) {
        match place(
            &binaries[index],
            address,
            &operands(&request.actions),
            planner.may_move,
        ) {
            Err(reason) => refuse(&request, reason),
            Ok(placement) => {
                let site = placed.entry((index, placement.address)).or_default();
                site.actions
                    .extend(with_operands(&request.actions, placement));
                site.semaphore = site.semaphore.or(request.semaphore);
                site.label = request.label;
            }
        }
    }
    for ((index, address), leave) in leaves {
        let actions = [leave.action];
        let wanted = operands(&actions);
        let placement = match leave.movable_in.filter(|_| planner.may_move) {
            Some(body) => x86_64::place_exit(&binaries[index], &body, address, &wanted),
            None => Placement::unmoved(address, &wanted),
        };
        let site = placed.entry((index, placement.address)).or_default();
        site.actions.extend(with_operands(&actions, placement));
    }

    let mut sites = Vec::new();
    for ((index, address), request) in placed {
        let binary = binaries[index].clone();
        match compile(address, &request.actions) {
            Err(reason) => refuse(&request, reason),
            Ok(reading) => sites.push(Site {
                cost: Cost::of(&binary, address),
                purpose: purpose(planner, &request),
                need: Action::need_of_all(&request.actions),
                semaphore: request.semaphore,
                binary,
                address,
                reading,
            }),
        }
    }
    Plan {
        sites,
        tables,
        diagnostics,
    }
}

/// Compiles the actions of the instruction at `address` into one recipe.
pub fn compile(address: u64, actions: &[Action]) -> Result<Reading, String> {
    // Counting from the instruction pointer makes one recipe right for every process.
    let load_bias = Expr::register(slot::IP) - address.into();
    let absolute =
        |expr: &Expr| expr.replace(|it| (*it == Atom::LoadBias).then(|| load_bias.clone()));
    let is_known_later = |expr: &Expr| expr.evaluate(0).is_some();

    let mut compiler = Compiler::default();
    // Where actions share a hit, one's condition must not drop it for the others.
    if let [only] = actions {
        for when in only.when.iter().filter(|it| !is_known_later(&it.value)) {
            let Ok(when) = when.try_map::<_, Infallible>(|it| Ok(absolute(it)));
            compiler.filter(&when)?;
        }
    }
    let mut operand = |expr: &Expr, usage| match usage {
        Usage::String { is_fallback } => compiler
            .text(&absolute(expr), is_fallback)
            .map(Operand::Step),
        Usage::Number if is_known_later(expr) => Ok(Operand::Computed(expr.clone())),
        Usage::Number => compiler.value(&absolute(expr)).map(Operand::Step),
    };
    let actions = actions
        .iter()
        .map(|it| it.try_map(&mut operand))
        .collect::<Result<_, _>>()?;
    Ok(Reading {
        recipe: compiler.finish(),
        actions,
    })
}

/// What a move must leave readable: each operand, and after them the characters of each string.
fn operands(actions: &[Action]) -> Vec<Expr> {
    let (mut all, mut characters) = (Vec::new(), Vec::new());
    for action in actions {
        let Ok(_) = action.try_map::<_, Infallible>(&mut |expr, usage| {
            all.push(expr.clone());
            if usage != Usage::Number {
                let anywhere = expr.clone() + Atom::Opaque(0).into();
                characters.push(anywhere.load(Int::unsigned(1)));
            }
            Ok(())
        });
    }
    [all, characters].concat()
}

/// Puts back, as they are at their new place, the values that [`operands`] listed.
fn with_operands(actions: &[Action], placement: Placement) -> Vec<Action> {
    let mut values = placement.values.into_iter();
    let moved = |action: &Action| {
        let action = action
            .try_map(&mut |_, _| values.next().ok_or(()))
            .expect("a value for each operand");
        action.only_when(placement.condition.clone())
    };
    actions.iter().map(moved).collect()
}

fn purpose(planner: &Planner, request: &Request) -> String {
    let describe = |action: &Action| match action.role {
        Role::Event { origin, kind, .. } => Some(match &*planner.profiles[origin.profile].name {
            "" => format!("{kind} {}", request.label),
            runtime => format!(
                "{runtime} {}",
                planner.profiles[origin.profile].probes[origin.probe].describe()
            ),
        }),
        Role::Enter { .. } => None,
        Role::Return => Some("return".to_owned()),
        Role::LoopBack => Some("loop to the entry".to_owned()),
        Role::TailCall => Some("tail call".to_owned()),
    };
    let mut purposes: Vec<_> = request.actions.iter().filter_map(describe).collect();
    purposes.dedup();
    purposes.join(", ")
}
