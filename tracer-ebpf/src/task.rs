//! The kernel's `task_struct`, and whether it is that of a traced thread.
//!
//! The tracer marks a process through its pidfd, and the kernel keeps the mark with the main
//! thread's task. So it holds in any pid namespace, and does not pass to the pid's next owner.

use core::ffi::c_void;
use core::ptr;

use aya_ebpf::bindings::bpf_map_type::BPF_MAP_TYPE_TASK_STORAGE;
use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, pt_regs};
use aya_ebpf::helpers::generated::{
    bpf_get_current_task_btf, bpf_task_pt_regs, bpf_task_storage_get,
};
use aya_ebpf::macros::btf_map;
use aya_ebpf::programs::BtfTracePointContext;
use tracer_abi::kernel::{Header, Registers, Settings, flag};

use crate::common::{kernel, namespaced_id};

const PF_EXITING: u32 = 4;

/// `SCHED_NORMAL`, `SCHED_BATCH` and `SCHED_IDLE`.
const FAIR_POLICIES: u32 = 1 | 1 << 3 | 1 << 5;

/// The size of a thread's stack in the kernel, at whose top its saved registers lie.
const KERNEL_STACK: u64 = 16 << 10;

#[unsafe(no_mangle)]
// SAFETY: it is made of integers, which the loader replaces.
static SETTINGS: Settings = unsafe { core::mem::zeroed() };

/// Each traced process has its pid here. aya has no type for such a map, which BTF describes so.
#[repr(C)]
struct TaskStorage {
    r#type: *const [i32; BPF_MAP_TYPE_TASK_STORAGE as usize],
    key: *const i32,
    value: *const u32,
    max_entries: *const [i32; 0],
    map_flags: *const [i32; BPF_F_NO_PREALLOC as usize],
}

// SAFETY: the pointers only carry types, and are never followed.
unsafe impl Sync for TaskStorage {}

#[btf_map]
// SAFETY: null is a value of each pointer.
static TRACED: TaskStorage = unsafe { core::mem::zeroed() };

/// The compiler must not see through it, or it would take the settings for zeros.
#[inline(always)]
pub fn settings() -> &'static Settings {
    core::hint::black_box(&SETTINGS)
}

/// The verifier knows its type, and so lets its fields be read without a helper.
#[derive(Clone, Copy)]
pub struct Task(*mut u8);

/// A traced thread, by its ids in the tracer's pid namespace.
pub struct Thread {
    pid: u32,
    pub tid: u32,
    is_exiting: bool,
}

impl Task {
    #[inline(always)]
    pub fn argument(context: &BtfTracePointContext, index: usize) -> Self {
        Self(context.arg::<*const u8>(index).cast_mut())
    }

    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the helper takes no arguments.
        Self(unsafe { bpf_get_current_task_btf() }.cast())
    }

    #[inline(always)]
    pub fn traced(self) -> Option<Thread> {
        let (offsets, namespace) = (&settings().task, &settings().pid_namespace);
        // The leader of a thread that has ended may have been freed.
        if self.field::<u32>(offsets.exit_state) != 0 {
            return None;
        }
        let map = (&raw const TRACED).cast_mut().cast();
        // SAFETY: the helper gives the leader's value in the map, or null.
        let pid = *unsafe {
            let mark = bpf_task_storage_get(map, self.field(offsets.leader), ptr::null_mut(), 0);
            mark.cast::<u32>().as_ref()?
        };
        let tid = match namespace.inode {
            0 => self.field(offsets.id),
            _ => namespaced_id(self.0 as u64, namespace)?,
        };
        let is_exiting = self.field::<u32>(offsets.flags) & PF_EXITING != 0;
        Some(Thread {
            pid,
            tid,
            is_exiting,
        })
    }

    /// It is 0 for a thread that is runnable.
    #[inline(always)]
    pub fn state(self) -> u32 {
        self.field(settings().task.state)
    }

    /// For how long a thread that is leaving its CPU has had it. Only the fair scheduler keeps that.
    #[inline(always)]
    pub fn turn_ns(self) -> Option<u64> {
        let offsets = &settings().task;
        let is_fair = FAIR_POLICIES >> (self.field::<u32>(offsets.policy) % 32) & 1 != 0;
        let total_ns: u64 = self.field(offsets.runtime);
        is_fair.then_some(total_ns.saturating_sub(self.field(offsets.earlier_runtime)))
    }

    /// The field's width varies with the kernel, and its first byte tells.
    #[inline(always)]
    pub fn is_on_cpu(self) -> bool {
        self.field::<u8>(settings().task.on_cpu) != 0
    }

    /// Whether the code whose stack holds `local` runs for a system call of this thread, and is
    /// no interrupt that borrows it. One that interrupts the kernel moves to a stack of its own.
    #[inline(always)]
    pub fn is_calling(self, local: *mut c_void) -> bool {
        let saved = self.saved();
        let depth = core::hint::black_box((saved as u64).wrapping_sub(local as u64));
        // SAFETY: the verifier checks the read.
        depth < KERNEL_STACK && unsafe { (*saved).orig_rax }.cast_signed() >= 0
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        // SAFETY: the verifier checks the reads.
        let saved = unsafe { &*self.saved() };
        Registers {
            ip: saved.rip,
            sp: saved.rsp,
            bp: saved.rbp,
            flags: saved.eflags,
            call: saved.orig_rax.cast_signed(),
            arguments: [saved.rdi, saved.rsi],
        }
    }

    /// No more than this of the user's stack lies above `sp`. A C library puts a thread's control
    /// block just above its stack, and the kernel knows where the main thread's began.
    #[inline(always)]
    pub fn stack_depth(self, sp: u64) -> usize {
        let (offsets, task) = (&settings().task, self.0 as u64);
        let start = kernel::<u64>(task + u64::from(offsets.memory))
            .and_then(|memory| kernel(memory + u64::from(settings().memory_to_stack_start)));
        let ends = [start.unwrap_or(0), self.field(offsets.thread_pointer)];
        let [a, b] = ends.map(|end: u64| end.wrapping_sub(sp));
        a.min(b) as usize
    }

    #[inline(always)]
    fn saved(self) -> *const pt_regs {
        // SAFETY: the verifier checks that this is a task.
        unsafe { bpf_task_pt_regs(self.0.cast()) as *const pt_regs }
    }

    #[inline(always)]
    fn field<T>(self, offset: u32) -> T {
        // SAFETY: the verifier checks the read against the kernel's BTF.
        unsafe { self.0.add(offset as usize).cast::<T>().read_volatile() }
    }
}

impl Thread {
    #[inline(always)]
    pub fn header(&self, time_ns: u64, kind: u16, detail: u32) -> Header {
        Header {
            time_ns,
            pid: self.pid,
            tid: self.tid,
            kind,
            flags: if self.is_exiting { flag::EXITING } else { 0 },
            detail,
        }
    }
}
