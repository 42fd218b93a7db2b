//! Loads and self-tests the program, and offers its rings, losses and sideband as an [`Engine`].

use anyhow::{Context, ensure};

use super::program::Program;
use super::self_test::{self, SelfTest};
use super::sideband::Sideband;
use crate::engine::interface::{Engine, Lifecycle};
use crate::sys::bpf::Method;
use crate::sys::{self, Losses, Ring, privilege};

pub struct Bpf {
    pub ring_size: u32,
    rings: Vec<Ring>,
    losses: Losses,
    /// It is empty if the kernel refuses it.
    sideband: Sideband,
}

/// Loads the program, and tries it on the tracer itself by `method`, or else the best that works.
pub fn load(ring_size: u32, method: Option<Method>) -> anyhow::Result<(Program, Bpf, SelfTest)> {
    ensure!(
        cfg!(target_arch = "x86_64"),
        "the tracer reads x86-64 code only; the analyzer runs anywhere"
    );
    privilege::check()?;
    let (mut program, mut rings, losses) = Program::load(ring_size)?;
    let mut attempt = |method| self_test::run(&mut program, &mut rings, method);
    let test = match method {
        Some(method) => attempt(method),
        None => attempt(Method::Multi).or_else(|_| attempt(Method::Perf)),
    };
    let engine = Bpf {
        ring_size,
        rings,
        losses,
        sideband: Sideband::open().unwrap_or_default(),
    };
    Ok((program, engine, test.context("cannot place a probe")?))
}

impl Engine for Bpf {
    fn now_ns(&self) -> u64 {
        sys::now_ns()
    }

    fn ring_count(&self) -> usize {
        self.rings.len()
    }

    fn read_ring(&mut self, ring: usize, take: impl FnMut(&[u64])) -> bool {
        self.rings[ring].drain(take)
    }

    fn read_lifecycles(&mut self, take: impl FnMut(u64, u32, Lifecycle)) {
        self.sideband.read(take);
    }

    fn take_loss_time(&mut self) -> Option<u64> {
        self.losses.take_time()
    }

    fn take_loss_count(&mut self, site: u32) -> u64 {
        self.losses.take_count(site)
    }
}
