//! The two `bpf` commands that aya cannot give: loading a program for multi links, and linking it
//! to uprobes that have cookies and USDT semaphores.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::LazyLock;

use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd, bpf_insn, bpf_prog_type};
use perf_event::Builder;
use perf_event::events::Software;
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
    method: Method,
    log: &mut [u8],
) -> io::Result<OwnedFd> {
    let mut attr = zeroed();
    // SAFETY: the union is all zeros, which suits any of its members.
    let load = unsafe { &mut attr.__bindgen_anon_3 };
    load.prog_type = bpf_prog_type::BPF_PROG_TYPE_KPROBE as u32;
    load.insns = instructions.as_ptr() as u64;
    load.insn_cnt = instructions.len() as u32;
    load.license = license.as_ptr() as u64;
    for (letter, byte) in load.prog_name.iter_mut().zip(b"task_tracer") {
        *letter = *byte as _;
    }
    if method == Method::Multi {
        load.expected_attach_type = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;
    }
    if !log.is_empty() {
        (load.log_level, load.log_buf, load.log_size) =
            (1, log.as_mut_ptr() as u64, log.len() as u32);
    }
    // SAFETY: the instructions, the licence and the log outlive the call.
    unsafe { bpf(bpf_cmd::BPF_PROG_LOAD, &mut attr) }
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

        let mut attr = self.attr(bpf_attach_type::BPF_TRACE_UPROBE_MULTI);
        // SAFETY: this part of the union is all zeros, which suits any of its members.
        let multi = unsafe { &mut attr.link_create.__bindgen_anon_3.uprobe_multi };
        multi.path = self.path.as_ptr() as u64;
        multi.offsets = offsets.as_ptr() as u64;
        multi.ref_ctr_offsets = semaphores.as_ptr() as u64;
        multi.cookies = cookies.as_ptr() as u64;
        multi.cnt = uprobes.len() as u32;
        multi.pid = self.tid;
        // SAFETY: the path and the three arrays of `cnt` entries outlive the call.
        unsafe { bpf(bpf_cmd::BPF_LINK_CREATE, &mut attr) }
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

        let mut attr = self.attr(bpf_attach_type::BPF_PERF_EVENT);
        attr.link_create.__bindgen_anon_2.target_fd = event.as_raw_fd().cast_unsigned();
        attr.link_create.__bindgen_anon_3.perf_event.bpf_cookie = uprobe.cookie.pack();
        // SAFETY: `attr` holds no addresses. The link keeps the event alive by itself.
        unsafe { bpf(bpf_cmd::BPF_LINK_CREATE, &mut attr) }
    }

    fn attr(&self, attach_type: bpf_attach_type) -> bpf_attr {
        let mut attr = zeroed();
        attr.link_create.__bindgen_anon_1.prog_fd = self.program.as_raw_fd().cast_unsigned();
        attr.link_create.attach_type = attach_type as u32;
        attr
    }
}

fn zeroed() -> bpf_attr {
    // SAFETY: the union holds only integers, and the kernel wants its unused bytes to be zero.
    unsafe { std::mem::zeroed() }
}

/// Runs a command that returns a descriptor.
///
/// # Safety
///
/// Each address in `attr` must be valid for the length that `attr` gives it.
unsafe fn bpf(command: bpf_cmd, attr: &mut bpf_attr) -> io::Result<OwnedFd> {
    let (command, size) = (command as libc::c_int, size_of::<bpf_attr>());
    // SAFETY: `attr` has the stated size, and the caller answers for what it points to.
    let fd = unsafe { libc::syscall(libc::SYS_bpf, command, attr, size) };
    if fd < 0 {
        // nix would lose the kernel's internal codes, which tell of a refused instruction.
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the kernel has just made this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as libc::c_int) })
}
