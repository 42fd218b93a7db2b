//! The records of the kernel's view: what the scheduler does with a traced thread, and samples.
//!
//! Each is a [`Header`]. A sleep and a sample go on with the thread's [`Registers`], and then with
//! the top of its stack, unless the ring is too full for that.

use crate::PidNamespace;

/// The most of a stack that is copied.
pub const MAX_STACK: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "zerocopy", derive(zerocopy::FromBytes))]
#[cfg_attr(feature = "zerocopy", derive(zerocopy::IntoBytes, zerocopy::Immutable))]
#[repr(C)]
pub struct Header {
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    /// One of [`kind`], which says what `detail` is.
    pub kind: u16,
    pub flags: u16,
    pub detail: u32,
}

pub mod kind {
    /// The thread is on the CPU that `detail` numbers.
    pub const RUN: u16 = 1;
    pub const PREEMPT: u16 = 2;
    /// `detail` is the kernel's state of the thread.
    pub const SLEEP: u16 = 3;
    /// The traced thread `detail` has begun to wake it. It may not be asleep yet.
    pub const WAKING: u16 = 4;
    /// It has been woken. This never comes before the sleep that it ends.
    pub const WAKE: u16 = 5;
    /// `detail` is the period in nanoseconds.
    pub const SAMPLE: u16 = 6;
    /// The thread is ending. Its last switch has no record, since its process may be gone by then.
    pub const EXIT: u16 = 7;
}

pub mod flag {
    /// The thread is on its way out, and its end may have been reported already.
    pub const EXITING: u16 = 1;
    /// The sample interrupted the kernel.
    pub const IN_KERNEL: u16 = 2;
    /// The thread was woken before it could leave its CPU.
    pub const ON_CPU: u16 = 4;
}

/// The bits of a sleeping thread's state that say who stopped it.
pub mod state {
    pub const STOPPED: u32 = 4;
    pub const TRACED: u32 = 8;
}

/// The registers with which a thread left its own code.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "zerocopy", derive(zerocopy::FromBytes))]
#[cfg_attr(feature = "zerocopy", derive(zerocopy::IntoBytes, zerocopy::Immutable))]
#[repr(C)]
pub struct Registers {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
    pub flags: u64,
    /// The system call that it is in, or -1.
    pub call: i64,
    /// The first two of that call.
    pub arguments: [u64; 2],
}

/// Fixed at load.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "zerocopy", derive(zerocopy::IntoBytes, zerocopy::Immutable))]
#[repr(C)]
pub struct Settings {
    /// The number of rings, a power of two, less one.
    pub ring_mask: u32,
    /// A stack is copied only while its ring holds fewer bytes than this, so that stacks never
    /// crowd out switches, and a flood of sleeps does not become a flood of unwinding.
    pub sleep_stacks_below: u32,
    pub sample_stacks_below: u32,
    pub pid_namespace: PidNamespace,
    pub task: TaskOffsets,
    pub memory_to_stack_start: u32,
}

/// Where the kernel's `task_struct` has these fields.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "zerocopy", derive(zerocopy::IntoBytes, zerocopy::Immutable))]
#[repr(C)]
pub struct TaskOffsets {
    pub id: u32,
    pub leader: u32,
    pub state: u32,
    pub exit_state: u32,
    pub flags: u32,
    pub on_cpu: u32,
    pub memory: u32,
    pub thread_pointer: u32,
    pub policy: u32,
    /// Its time on CPUs so far, and as of when it last got one.
    pub runtime: u32,
    pub earlier_runtime: u32,
}
