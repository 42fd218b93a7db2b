//! The state of the thread that hit a probe.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_get_current_task};
use aya_ebpf::programs::ProbeContext;
use tracer_abi::{PidNamespace, Slots, slot};

use crate::common::{kernel, namespaced_id};

/// The thread's id in the tracer's pid namespace.
#[inline(always)]
pub fn id(tracer: &PidNamespace) -> u32 {
    let global = bpf_get_current_pid_tgid() as u32;
    if tracer.inode == 0 {
        return global;
    }
    // SAFETY: the helper takes no arguments.
    namespaced_id(unsafe { bpf_get_current_task() }, tracer).unwrap_or(global)
}

#[inline(always)]
pub fn load_registers<'s>(
    slots: &'s mut MaybeUninit<Slots>,
    context: &ProbeContext,
    thread_pointer_offset: u32,
) -> &'s mut Slots {
    // SAFETY: a uprobe's context is the thread's saved registers.
    let saved = unsafe { &*context.regs };
    let first = slots.as_mut_ptr().cast::<u64>();
    let mut filled = 0;
    // The writes are volatile because the compiler would otherwise clear the slots with a
    // `memset`, which BPF runs a byte at a time.
    let mut fill = |values: [u64; 3]| {
        for value in values {
            // SAFETY: the calls below fill exactly the length of `Slots`, as is asserted.
            unsafe { first.add(filled).write_volatile(value) };
            filled += 1;
        }
    };
    fill([saved.rax, saved.rcx, saved.rdx]);
    fill([saved.rbx, saved.rsp, saved.rbp]);
    fill([saved.rsi, saved.rdi, saved.r8]);
    fill([saved.r9, saved.r10, saved.r11]);
    fill([saved.r12, saved.r13, saved.r14]);
    fill([saved.r15, saved.rip, saved.eflags]);
    for _ in 0..7 {
        fill([0; 3]);
    }
    const { assert!(size_of::<Slots>() == (6 + 7) * size_of::<[u64; 3]>()) };
    // SAFETY: every slot has just been written.
    let slots = unsafe { slots.assume_init_mut() };
    if thread_pointer_offset != 0 {
        slots[usize::from(slot::THREAD_POINTER)] = task_field(thread_pointer_offset).unwrap_or(0);
    }
    slots
}

#[inline(always)]
pub fn task_field<T>(offset: u32) -> Option<T> {
    // SAFETY: the helper takes no arguments.
    kernel(unsafe { bpf_get_current_task() } + u64::from(offset))
}
