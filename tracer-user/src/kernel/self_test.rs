//! Probes the tracer itself, to learn whether a way of attaching works and what a hit costs.
//!
//! Distributions backport, so a kernel's version tells neither. The hits come from a second thread
//! because the first multi links dropped every thread of a process but one.

use std::time::Instant;

use anyhow::{Context, ensure};
use tracer_abi::{Cookie, Recipe};
use tracer_plan::arch::Cost;

use super::links::has_multi_links;
use super::{Link, Method, Point, Program, Ring};

/// Few enough that a round fits in the smallest ring.
const HITS_A_ROUND: u32 = 32;
const ROUNDS: usize = 4;

/// What one hit takes on this machine.
#[derive(Clone, Copy, Debug)]
pub struct HitCosts {
    emulated_ns: u64,
    stepped_ns: u64,
}

impl HitCosts {
    pub fn ns(self, cost: Cost) -> u64 {
        match cost {
            Cost::Emulated => self.emulated_ns,
            Cost::Stepped => self.stepped_ns,
        }
    }
}

// SAFETY: each function keeps to the C ABI: it returns with the stack and `rbx` as they were.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
extern "C" fn emulated() {
    std::arch::naked_asm!("push rbx", "pop rbx", "ret")
}

// SAFETY: as above.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
extern "C" fn stepped() {
    std::arch::naked_asm!("xor eax, eax", "ret")
}

/// Elsewhere the tracer only builds, so that it can say why it does not record.
const FUNCTIONS: Option<[extern "C" fn(); 2]> = cfg_select! {
    target_arch = "x86_64" => Some([emulated, stepped]),
    _ => None,
};

pub fn run(
    program: &mut Program,
    rings: &mut [Ring],
    method: Method,
    links: &mut Vec<Link>,
) -> anyhow::Result<HitCosts> {
    ensure!(
        method == Method::Perf || has_multi_links(),
        "this kernel has no multi links: use --attach-method perf"
    );
    let functions = FUNCTIONS.context("the self-test is x86-64 code")?;
    let cookie = Cookie {
        site: 0,
        recipe: program.recipe_id(&Recipe::default())?,
    };
    let maps = procfs::process::Process::myself()?.maps()?;
    let point = |function| {
        let address = function as usize as u64;
        let map = maps
            .iter()
            .find(|it| (it.address.0..it.address.1).contains(&address))?;
        Some(Point {
            file_offset: address - map.address.0 + map.offset,
            semaphore_offset: 0,
            cookie,
        })
    };
    let points: Option<Vec<_>> = functions.into_iter().map(point).collect();
    let points = points.context("the tracer's own code is not mapped")?;

    let mut own_links = Vec::new();
    let file = std::fs::File::open("/proc/self/exe")?;
    if let Some((_, error)) = program
        .attach(method, std::process::id(), &file, &points, &mut own_links)?
        .pop()
    {
        return Err(error.into());
    }
    let measure = || functions.map(|function| cheapest_round(function, rings));
    let costs = std::thread::scope(|scope| scope.spawn(measure).join())
        .ok()
        .context("the self-test failed")?;
    let [emulated_ns, stepped_ns] = costs.map(Option::unwrap_or_default);
    ensure!(
        costs.iter().all(Option::is_some),
        "the probes miss the hits of other threads"
    );
    links.append(&mut own_links);
    Ok(HitCosts {
        emulated_ns,
        stepped_ns,
    })
}

/// The time of one call, or `None` if some hit did not arrive.
fn cheapest_round(function: extern "C" fn(), rings: &mut [Ring]) -> Option<u64> {
    let round = |_| {
        let start = Instant::now();
        (0..HITS_A_ROUND).for_each(|_| function());
        let each = start.elapsed() / HITS_A_ROUND;
        let mut arrived = 0;
        for ring in &mut *rings {
            ring.drain(|_| arrived += 1);
        }
        (arrived == HITS_A_ROUND).then_some(each.as_nanos() as u64)
    };
    // `None` is less than any time.
    (0..ROUNDS).map(round).min().flatten()
}
