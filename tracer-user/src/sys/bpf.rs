//! The `bpf` commands that aya cannot give: loading a program for multi links, linking it to uprobes
//! that have cookies and USDT semaphores, and what the scheduler's programs need.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::LazyLock;

use aya_obj::generated::{
    BPF_F_TEST_RUN_ON_CPU, bpf_attach_type, bpf_attr, bpf_cmd, bpf_insn, bpf_prog_type,
};
use perf_event::events::Software;
use perf_event::{Builder, Counter};
use tracer_abi::Cookie;

static UPROBE_TYPE: LazyLock<Option<u32>> = LazyLock::new(|| {
    let number = std::fs::read_to_string("/sys/bus/event_source/devices/uprobe/type");
    number.ok()?.trim().parse().ok()
});

/// A way to attach probes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Method {
    /// One uprobe_multi link for each binary (Linux 6.10 and later)
    Multi,
    /// One perf event for each probe
    Perf,
}

/// What makes a program run.
#[derive(Clone, Copy)]
pub enum Hook {
    Uprobe(Method),
    Tracepoint {
        btf_id: u32,
    },
    Timer,
    /// See [`run_on`].
    OnDemand,
}

#[derive(Clone, Copy, Debug)]
pub struct Uprobe {
    pub file_offset: u64,
    /// The file offset of a USDT semaphore, which the kernel raises while the probe exists, or 0.
    pub semaphore_offset: u64,
    pub cookie: Cookie,
}

/// The verifier explains a refusal in `log`, unless that is empty.
pub fn load(
    instructions: &[bpf_insn],
    license: &CStr,
    hook: Hook,
    log: &mut [u8],
) -> io::Result<OwnedFd> {
    let mut attr = zeroed();
    // SAFETY: the union is all zeros, which suits any of its members.
    let load = unsafe { &mut attr.__bindgen_anon_3 };
    load.prog_type = match hook {
        Hook::Uprobe(_) => bpf_prog_type::BPF_PROG_TYPE_KPROBE,
        Hook::Tracepoint { .. } => bpf_prog_type::BPF_PROG_TYPE_TRACING,
        Hook::Timer => bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT,
        Hook::OnDemand => bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT,
    } as u32;
    load.insns = instructions.as_ptr() as u64;
    load.insn_cnt = instructions.len() as u32;
    load.license = license.as_ptr() as u64;
    for (letter, byte) in load.prog_name.iter_mut().zip(b"task_tracer") {
        *letter = *byte as _;
    }
    match hook {
        Hook::Uprobe(Method::Multi) => {
            load.expected_attach_type = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;
        }
        Hook::Tracepoint { btf_id } => {
            load.expected_attach_type = bpf_attach_type::BPF_TRACE_RAW_TP as u32;
            load.attach_btf_id = btf_id;
        }
        _ => {}
    }
    if !log.is_empty() {
        (load.log_level, load.log_buf, load.log_size) =
            (1, log.as_mut_ptr() as u64, log.len() as u32);
    }
    // SAFETY: the instructions, the licence and the log outlive the call.
    unsafe { open(bpf_cmd::BPF_PROG_LOAD, &mut attr) }
}

/// Links `program` to the file at `path`, as the process of thread `tid` has it mapped.
pub struct Linker<'a> {
    pub program: BorrowedFd<'a>,
    pub path: &'a CStr,
    pub tid: u32,
}

impl Linker<'_> {
    pub fn multi(&self, uprobes: &[Uprobe]) -> io::Result<OwnedFd> {
        let column = |field: fn(&Uprobe) -> u64| Vec::from_iter(uprobes.iter().map(field));
        let offsets = column(|uprobe| uprobe.file_offset);
        let semaphores = column(|uprobe| uprobe.semaphore_offset);
        let cookies = column(|uprobe| uprobe.cookie.pack());

        let mut attr = link_attr(self.program, bpf_attach_type::BPF_TRACE_UPROBE_MULTI);
        // SAFETY: this part of the union is all zeros, which suits any of its members.
        let multi = unsafe { &mut attr.link_create.__bindgen_anon_3.uprobe_multi };
        multi.path = self.path.as_ptr() as u64;
        multi.offsets = offsets.as_ptr() as u64;
        multi.ref_ctr_offsets = semaphores.as_ptr() as u64;
        multi.cookies = cookies.as_ptr() as u64;
        multi.cnt = uprobes.len() as u32;
        multi.pid = self.tid;
        // SAFETY: the path and the three arrays of `cnt` entries outlive the call.
        unsafe { open(bpf_cmd::BPF_LINK_CREATE, &mut attr) }
    }

    pub fn perf(&self, uprobe: &Uprobe) -> io::Result<OwnedFd> {
        const SEMAPHORE_SHIFT: u32 = 32;

        // The crate's own uprobe cannot be opened, so a blank event is made into one.
        let mut builder = Builder::new(Software::DUMMY);
        let event = builder.attrs_mut();
        event.type_ = UPROBE_TYPE.ok_or_else(|| {
            io::Error::other("the kernel lacks CONFIG_UPROBE_EVENTS, or /sys is not mounted")
        })?;
        event.config = uprobe.semaphore_offset << SEMAPHORE_SHIFT;
        event.uprobe_path = self.path.as_ptr() as u64;
        event.probe_offset = uprobe.file_offset;
        builder.observe_pid(self.tid.cast_signed()).enabled(true);
        let event = builder.include_kernel().include_hv().build()?;
        link_event(self.program, &event, uprobe.cookie.pack())
    }
}

/// The link keeps the event alive by itself.
pub fn link_event(program: BorrowedFd<'_>, event: &Counter, cookie: u64) -> io::Result<OwnedFd> {
    let mut attr = link_attr(program, bpf_attach_type::BPF_PERF_EVENT);
    attr.link_create.__bindgen_anon_2.target_fd = event.as_raw_fd().cast_unsigned();
    attr.link_create.__bindgen_anon_3.perf_event.bpf_cookie = cookie;
    // SAFETY: `attr` holds no addresses.
    unsafe { open(bpf_cmd::BPF_LINK_CREATE, &mut attr) }
}

/// Links `program` to the tracepoint for which it was loaded.
pub fn link_tracepoint(program: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    let mut attr = zeroed();
    attr.raw_tracepoint.prog_fd = program.as_raw_fd().cast_unsigned();
    // SAFETY: `attr` holds no addresses.
    unsafe { open(bpf_cmd::BPF_RAW_TRACEPOINT_OPEN, &mut attr) }
}

/// Interrupts `cpu` to run `program` there once.
pub fn run_on(program: BorrowedFd<'_>, cpu: u32) -> io::Result<()> {
    let mut attr = zeroed();
    attr.test.prog_fd = program.as_raw_fd().cast_unsigned();
    (attr.test.flags, attr.test.cpu) = (BPF_F_TEST_RUN_ON_CPU, cpu);
    // SAFETY: `attr` holds no addresses.
    unsafe { bpf(bpf_cmd::BPF_PROG_TEST_RUN, &mut attr) }.map(drop)
}

/// Sets or deletes what a task storage `map` of 32-bit values keeps for the process of `pidfd`.
pub fn store(map: BorrowedFd<'_>, pidfd: BorrowedFd<'_>, value: Option<u32>) -> io::Result<()> {
    let (mut attr, key) = (zeroed(), pidfd.as_raw_fd());
    attr.__bindgen_anon_2.map_fd = map.as_raw_fd().cast_unsigned();
    attr.__bindgen_anon_2.key = &raw const key as u64;
    let command = match &value {
        Some(value) => {
            attr.__bindgen_anon_2.__bindgen_anon_1.value = std::ptr::from_ref(value) as u64;
            bpf_cmd::BPF_MAP_UPDATE_ELEM
        }
        None => bpf_cmd::BPF_MAP_DELETE_ELEM,
    };
    // SAFETY: the key and the value outlive the call, which only reads them.
    unsafe { bpf(command, &mut attr) }.map(drop)
}

fn link_attr(program: BorrowedFd<'_>, attach_type: bpf_attach_type) -> bpf_attr {
    let mut attr = zeroed();
    attr.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd().cast_unsigned();
    attr.link_create.attach_type = attach_type as u32;
    attr
}

fn zeroed() -> bpf_attr {
    // SAFETY: the union holds only integers, and the kernel wants its unused bytes to be zero.
    unsafe { std::mem::zeroed() }
}

/// Runs a command that returns a descriptor.
///
/// # Safety
///
/// As for [`bpf`].
unsafe fn open(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<OwnedFd> {
    // SAFETY: the caller answers for `attr`. The descriptor is new, so nothing else owns it.
    unsafe { bpf(command, attr).map(|fd| OwnedFd::from_raw_fd(fd)) }
}

/// # Safety
///
/// Each address in `attr` must be valid for the length that `attr` gives it.
unsafe fn bpf(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<libc::c_int> {
    let (command, size) = (command as libc::c_int, size_of::<bpf_attr>());
    // SAFETY: `attr` has the stated size, and the caller answers for what it points to.
    match unsafe { libc::syscall(libc::SYS_bpf, command, attr, size) } {
        // nix would lose the kernel's internal codes, which tell of a refused instruction.
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as libc::c_int),
    }
}
