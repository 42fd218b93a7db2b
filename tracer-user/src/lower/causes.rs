//! Says what a thread sleeps on, from its state in the kernel and the system call that it is in.

use trace_format::stack::cause::{FAULT, FUTEX, IO, OTHER, SLEEP, TRACER};
use tracer_abi::kernel::{Registers, state};

/// `None` if only the registers could tell, and they are not known.
pub fn cause(state: u32, registers: Option<&Registers>) -> Option<&'static str> {
    if state & state::TRACED != 0 {
        Some(TRACER)
    } else if state & state::STOPPED != 0 {
        Some(OTHER)
    } else {
        registers.map(of_call)
    }
}

/// The numbers are x86-64's, on whatever machine the tracer was built.
fn of_call(registers: &Registers) -> &'static str {
    let [first, second] = registers.arguments.map(|argument| argument as u32);
    match registers.call {
        // The kernel's own helper threads, such as io_uring's, have no registers.
        _ if registers.ip == 0 => OTHER,
        -1 => FAULT,
        // futex, futex_waitv, futex_wait
        202 | 449 | 455 => FUTEX,
        // pause, nanosleep, clock_nanosleep
        34 | 35 | 230 => SLEEP,
        // select and pselect6, or poll and ppoll, on no descriptor
        23 | 270 if first == 0 => SLEEP,
        7 | 271 if second == 0 => SLEEP,
        // read to poll; ioctl to access; select; msync; sendfile; connect to recvmsg
        0..=7 | 16..=21 | 23 | 26 | 40 | 42..=47 => IO,
        // fcntl to getdents; rename to readlink; sync; readahead; io_getevents, io_submit
        72..=78 | 82..=89 | 162 | 187 | 208 | 209 => IO,
        // getdents64; epoll_wait; openat to ppoll; splice to vmsplice; epoll_pwait; fallocate
        217 | 232 | 257..=271 | 275..=278 | 281 | 285 => IO,
        // accept4; preadv, pwritev; recvmmsg; syncfs, sendmmsg; renameat2
        288 | 295 | 296 | 299 | 306 | 307 | 316 => IO,
        // copy_file_range to pwritev2; statx, io_pgetevents; io_uring_enter; openat2; epoll_pwait2
        326..=328 | 332 | 333 | 426 | 437 | 441 => IO,
        _ => OTHER,
    }
}
