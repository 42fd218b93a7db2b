//! Everything that is asked of the kernel: the BPF program, its probes and rings, and the control
//! of a launched command. All of the tracer's `unsafe` code is here.

#![expect(
    unsafe_code,
    reason = "system calls, and memory shared with the kernel"
)]

mod btf;
mod links;
mod losses;
mod privilege;
mod program;
pub mod ptrace;
mod ring;
mod self_test;
pub mod sys;

use anyhow::{Context, bail};

pub use self::links::{Link, Method, Point, close_all};
pub use self::losses::Losses;
pub use self::privilege::{check_privilege, sudo_hint};
pub use self::program::Program;
pub use self::ring::Ring;
pub use self::self_test::HitCosts;

/// The loaded program, tried on the tracer itself.
pub struct Kernel {
    pub program: Program,
    pub rings: Vec<Ring>,
    pub losses: Losses,
    pub method: Method,
    pub costs: HitCosts,
    /// The self-test's. Closing a link takes long and holds up others, so it waits for the end.
    pub links: Vec<Link>,
}

impl Kernel {
    /// Uses `method`, or else the best one that works.
    pub fn load(ring_size: u32, method: Option<Method>) -> anyhow::Result<Self> {
        if !cfg!(target_arch = "x86_64") {
            bail!("the tracer reads x86-64 code only; the analyzer runs anywhere");
        }
        check_privilege()?;
        let (mut program, mut rings, losses) = Program::load(ring_size)?;
        let mut links = Vec::new();
        let mut attempt = |method| {
            self_test::run(&mut program, &mut rings, method, &mut links)
                .map(|costs| (method, costs))
        };
        let (method, costs) = match method {
            Some(method) => attempt(method),
            None => attempt(Method::Multi).or_else(|_| attempt(Method::Perf)),
        }
        .context("cannot place a probe")?;
        Ok(Self {
            program,
            rings,
            losses,
            method,
            costs,
            links,
        })
    }
}
