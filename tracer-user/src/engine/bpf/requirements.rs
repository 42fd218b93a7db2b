//! Tries the smallest programs, so that a kernel which cannot run ours is told what it lacks.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::bail;
use aya_obj::generated::{BPF_ALU64, BPF_CALL, BPF_JMP, bpf_insn};
use tracer_abi::Cookie;

use crate::sys::bpf::{self, Hook, Linker, Method, Uprobe};

const BPF_MOV: u32 = 0xb0;
const BPF_EXIT: u32 = 0x90;

/// `bpf_get_attach_cookie`, which is the youngest of the features that the program uses.
const COOKIE_HELPER: i32 = 174;

pub fn check() -> anyhow::Result<()> {
    let ask_for_cookie = instruction(BPF_JMP | BPF_CALL, COOKIE_HELPER);
    if load(&[ask_for_cookie], Method::Perf).is_ok() {
        return Ok(());
    }
    match load(&[], Method::Perf) {
        Ok(_) => bail!(
            "this kernel ({}) lacks BPF attach cookies: the tracer needs Linux 5.15 or later",
            nix::sys::utsname::uname()?.release().display()
        ),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => bail!(
            "the kernel forbids BPF here, as it does in a rootless container or under a seccomp filter: trace from the host"
        ),
        Err(error) => bail!(
            "this kernel cannot run BPF on probes ({error}): the tracer needs CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS"
        ),
    }
}

/// Asks for a link that cannot be made, which a kernel without multi links does not even understand.
/// That spares its verifier the real program.
pub fn has_multi_links() -> bool {
    load(&[], Method::Multi).is_ok_and(|program| {
        let linker = Linker {
            program: program.as_fd(),
            path: c"/",
            tid: std::process::id(),
        };
        let link = linker.multi(&[Uprobe {
            file_offset: 0,
            semaphore_offset: 0,
            cookie: Cookie { site: 0, recipe: 0 },
        }]);
        !link.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
    })
}

/// From Linux 5.19 until a fix, reading a user's memory could take a lock that an interrupt or the
/// scheduler must not wait for. No test of that is safe, so here the version must tell.
pub fn can_copy_stacks() -> bool {
    nix::sys::utsname::uname().is_ok_and(|system| {
        let [release, build] = [system.release(), system.version()].map(OsStr::to_string_lossy);
        !may_hang(&release, &build)
    })
}

/// Debian's `release` ends in 0 whatever it has fixed, and its `build` gives the true number.
fn may_hang(release: &str, build: &str) -> bool {
    let debians = build.split_once("Debian ").map(|(_, version)| version);
    let numbers = debians
        .unwrap_or(release)
        .split(|c: char| !c.is_ascii_digit());
    let mut numbers = numbers.map(|number| number.parse().unwrap_or(0));
    let version: [u32; 3] = std::array::from_fn(|_| numbers.next().unwrap_or(0));
    ([5, 19, 0]..[6, 1, 38]).contains(&version) || ([6, 2, 0]..[6, 4, 0]).contains(&version)
}

/// Loads a program that runs `body` and returns 0.
fn load(body: &[bpf_insn], method: Method) -> io::Result<OwnedFd> {
    let end = [BPF_ALU64 | BPF_MOV, BPF_JMP | BPF_EXIT].map(|code| instruction(code, 0));
    bpf::load(
        &[body, &end].concat(),
        c"GPL",
        Hook::Uprobe(method),
        &mut [],
    )
}

/// Both of its registers are `r0`.
fn instruction(code: u32, imm: i32) -> bpf_insn {
    bpf_insn {
        code: code as u8,
        _bitfield_align_1: [],
        _bitfield_1: bpf_insn::new_bitfield_1(0, 0),
        off: 0,
        imm,
    }
}

#[cfg(test)]
mod tests {
    use super::may_hang;

    #[test]
    fn the_kernels_that_may_hang_are_known_by_their_true_versions() {
        assert!(may_hang("6.1.25-37.amzn2023", "#1 SMP"));
        assert!(may_hang("6.2.0-39-generic", "#40~22.04.1-Ubuntu SMP"));
        assert!(may_hang("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1"));
        assert!(!may_hang("6.1.0-37-amd64", "#1 SMP Debian 6.1.140-1"));
        assert!(!may_hang("5.15.0-91-generic", "#101-Ubuntu SMP"));
        assert!(!may_hang("6.4", ""));
    }
}
