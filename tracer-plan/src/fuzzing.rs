//! What the targets in `fuzz/` call. Each function takes its input as far as it can go without a
//! process, and may refuse it, but must not panic.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use crate::arch::{self, Binary, Body, ShadowStack, TrackedArgument};
use crate::elf::{SymbolName, usdt};
use crate::expr::{Atom, Compiler, Expr};
use crate::plan::Planner;
use crate::profile::{Probe, Profile, Usage, call_probe, span_probe, usdt_probe};

pub fn usdt_note(content: &[u8]) {
    let locate = |name: &str| match name {
        "stats" => Ok(Expr::from(0x4000) + Expr::register(tracer_abi::slot::FLAGS)),
        "local" => Ok(Expr::register(tracer_abi::slot::THREAD_POINTER) - 16.into()),
        _ => Err(name.into()),
    };
    let note = usdt::parse_note(content, Some(0x2000));
    let mut compiler = Compiler::default();
    for operand in note.iter().flat_map(|note| &note.operands) {
        _ = arch::usdt_argument(operand, &locate).and_then(|(expr, _)| compiler.value(&expr));
    }
    black_box(compiler.finish());
}

pub fn profile(text: &str) {
    if let Ok(profile) = Profile::parse("fuzzed", text) {
        profile.probes.iter().for_each(compile);
    }
}

pub fn probe_flags(text: &str) {
    let probes = [span_probe(text), call_probe(text), usdt_probe(text)];
    probes.iter().flatten().for_each(compile);
}

fn compile(probe: &Probe) {
    let bind = |expr: &Expr| {
        expr.replace(|atom| match atom {
            Atom::Arg(n) => Some(arch::argument(*n)),
            Atom::Row | Atom::Symbol(_) | Atom::Layout(..) => Some(Expr::register(0)),
            _ => None,
        })
    };
    let mut compiler = Compiler::default();
    for condition in &probe.when {
        _ = compiler.filter(&bind(&condition.value), condition.wants_zero);
    }
    for (_, value) in &probe.fields {
        _ = value.try_map(&mut |expr, usage| match usage {
            Usage::Number => compiler.value(&bind(expr)),
            Usage::String { is_fallback } => compiler.text(&bind(expr), is_fallback),
        });
    }
    black_box((compiler.finish(), probe.describe(), probe.point.to_string()));
}

pub fn symbol_name(linker_name: &str) {
    let name = SymbolName::new(linker_name);
    black_box((name.readable(), name.with_parameters()));
}

pub fn binary(path: &Path) {
    let Ok(binary) = Binary::open(path).map(Arc::new) else {
        return;
    };
    let probes = [
        span_probe("*"),
        call_probe("*(str, i32)"),
        usdt_probe("*:*"),
    ];
    let profiles = vec![Profile {
        probes: probes.into_iter().flatten().collect(),
        ..Profile::default()
    }];
    let planner = Planner {
        profiles,
        may_move: true,
    };
    for site in planner
        .plan(std::slice::from_ref(&binary), 1, ShadowStack::AtRisk)
        .sites
    {
        black_box((site.describe(0), binary.describe_body(site.address)));
    }
    // This is what the runtimes ask of the functions that they know by name.
    for symbol in binary.symbols().all().iter().take(8) {
        black_box((
            binary.accessor(symbol.address),
            symbol.name().with_parameters(),
        ));
        black_box(binary.calls_of(&symbol.linker_name));
        if let Ok(body) = Body::decode(&binary, symbol.address) {
            for call in TrackedArgument::follow(&body, 0).calls() {
                black_box(body.lead_up(call));
            }
        }
    }
    black_box((
        binary.build_id(),
        binary.code_address(0),
        binary.uses_of_string("%"),
    ));
}
