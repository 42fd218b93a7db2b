//! The one BPF program behind every probe: cookie, recipe, values, ring.
//!
//! A uprobe's program can be preempted by another on the same CPU, so all scratch space is on the
//! stack and none is in a per-CPU map.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "core has no atomic add for this target")]

mod common;
mod hold;
mod output;
mod thread;

use core::mem::MaybeUninit;

use aya_ebpf::btf_maps::Array;
use aya_ebpf::helpers::{bpf_get_attach_cookie, bpf_ktime_get_ns};
use aya_ebpf::macros::{btf_map, uprobe};
use aya_ebpf::programs::ProbeContext;
use aya_ebpf::{EbpfContext, Global};
use aya_log_ebpf::error;
use tracer_abi::{Cookie, Header, MAX_RECIPES, Outcome, PidNamespace, Recipe, Settings};

use crate::output::Output;

#[unsafe(no_mangle)]
static SETTINGS: Global<Settings> = Global::new(Settings {
    ring_mask: 0,
    pid_namespace: PidNamespace {
        inode: 0,
        task_to_pid: 0,
        pid_to_numbers: 0,
        namespace_to_inode: 0,
    },
});

#[btf_map]
static RECIPES: Array<Recipe, MAX_RECIPES> = Array::new();

#[uprobe]
pub fn hit(context: ProbeContext) -> u32 {
    // SAFETY: the helpers need only the context, which is the kernel's own.
    let (time_ns, cookie) =
        unsafe { (bpf_ktime_get_ns(), bpf_get_attach_cookie(context.as_ptr())) };
    let cookie = Cookie::unpack(cookie);
    let settings = SETTINGS.load();
    let header = Header {
        time_ns,
        site: cookie.site,
        tid: thread::id(&settings.pid_namespace),
        ..Header::default()
    };
    // One thread always uses one ring, which keeps its events in order.
    let output = Output::new(header, header.tid & settings.ring_mask);
    let (Some(recipe), Some(mut output)) = (RECIPES.get(cookie.recipe), output) else {
        if cookie.recipe == Cookie::HOLD_RECIPE {
            hold::this_thread(cookie.site, time_ns);
        } else {
            error!(&context, "a site has no recipe or no ring");
            output::count_loss(&header);
        }
        return 0;
    };

    let mut slots = MaybeUninit::uninit();
    let slots = thread::load_registers(&mut slots, &context, recipe.thread_pointer_offset);
    let is_lost = match recipe.run(slots, &mut output) {
        Outcome::Record { unreadable } => !output.hit(slots, recipe.len, unreadable),
        Outcome::Filtered => {
            output.sample_filtered();
            false
        }
        Outcome::Lost => true,
    };
    if is_lost {
        output::count_loss(&header);
    }
    0
}
