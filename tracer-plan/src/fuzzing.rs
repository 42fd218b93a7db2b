//! What the targets in `fuzz/` call. Each function takes its input as far as it can go without a
//! process, and may refuse it, but must not panic.

use std::hint::black_box;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use crate::arch::{self, Binary, Body, Registers, ShadowStack, Step, TrackedArgument};
use crate::elf::{SymbolName, usdt};
use crate::expr::{Atom, Compiler, Expr};
use crate::plan::Planner;
use crate::profile::{Probe, Profile, Usage, call_probe, span_probe, usdt_probe};
use crate::source::{self, Function, Module, Rules, Subject};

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
    frames(binary);
}

/// Asks of the start of its code all that a stack or a task's name would. Returns how many lines
/// that finds.
pub fn frames(binary: Arc<Binary>) -> usize {
    static RULES: LazyLock<Arc<Rules>> = LazyLock::new(|| Rules::new(&[]).into());
    let module = Module::new(binary.clone(), RULES.clone());
    module.read_tables();
    let code = binary.code_segments().map(|code| code.addresses.clone());
    for address in code.flatten().take(1 << 12).step_by(3) {
        let callee = arch::call_before(&binary, address);
        black_box((
            callee.and_then(|callee| module.name_of(callee)),
            arch::is_spinning_at(&binary, address),
            Step::at(&binary, address).map(|step| step.take(Registers::default(), 0, &[1; 64])),
        ));
    }
    let symbols = binary.symbols().all().iter().map(|symbol| symbol.address);
    let mut lines = 0;
    for address in symbols.chain(binary.code_address(0)).take(32) {
        let function = binary.function_range(address);
        let function = function.map(|addresses| Function::read(&module, addresses));
        black_box((function.map(|it| it.scopes_at(address)), binary.weight()));
        for address in [address, address.wrapping_add(1)] {
            let location = source::locate(&module, address, Subject::Code, "");
            lines += usize::from(location.is_some_and(|location| location.line.is_some()));
        }
    }
    lines
}
