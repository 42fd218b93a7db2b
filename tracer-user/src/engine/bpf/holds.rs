//! The maps behind the probes that hold a thread.

use anyhow::Context;
use aya::Ebpf;
use aya::maps::{Array, MapData};
use tracer_abi::{Cookie, HOLD_SIGNAL, HoldOffsets};

use super::btf;

/// The kernel's `k_sigaction` is a handler, flags, a restorer and a mask.
const ACTION_BYTES: u32 = 32;

type OffsetBytes = [u8; size_of::<HoldOffsets>()];

pub struct Holds {
    offsets: Array<MapData, OffsetBytes>,
    unheld: Array<MapData, [u64; 2]>,
    is_possible: Option<bool>,
}

impl Holds {
    pub(super) fn new(maps: &mut Ebpf) -> anyhow::Result<Self> {
        let mut take = |name| maps.take_map(name).context("no map for holds");
        Ok(Self {
            offsets: take("HOLD_OFFSETS")?.try_into()?,
            unheld: take("UNHELD")?.try_into()?,
            is_possible: None,
        })
    }

    /// Must come before such a probe is placed. Returns whether this kernel allows them.
    pub fn prepare(&mut self) -> bool {
        *self.is_possible.get_or_insert_with(|| {
            offsets().is_ok_and(|offsets| {
                let bytes: OffsetBytes = zerocopy::transmute!(offsets);
                self.offsets.set(0, bytes, 0).is_ok()
            })
        })
    }

    /// Whether the main thread of `pid`, and whether any other, may have passed such a probe unheld
    /// after `since_ns`.
    pub fn failures(&self, pid: u32, since_ns: u64) -> [bool; 2] {
        let unheld_ns = self.unheld.get(&Cookie::to_hold(pid).site, 0);
        unheld_ns.map_or([true; 2], |times| times.map(|time_ns| time_ns > since_ns))
    }
}

fn offsets() -> anyhow::Result<HoldOffsets> {
    let in_task = |member| btf::offset("task_struct", &[member]);
    let actions = btf::offset("sighand_struct", &["action"])?;
    Ok(HoldOffsets {
        task_to_ptrace: in_task("ptrace")?,
        task_to_blocked: in_task("blocked")?,
        task_to_handlers: in_task("sighand")?,
        handlers_to_handler: actions + (HOLD_SIGNAL - 1) * ACTION_BYTES,
    })
}
