//! Takes signals as events, so that none interrupts the tracer in the middle of a step.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

const STOPPING: [Signal; 4] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
];

const FOR_WINDOW: [Signal; 2] = [Signal::SIGUSR1, Signal::SIGUSR2];

pub struct Signals(SignalFd);

pub enum Request {
    Stop {
        signal: Signal,
        /// A terminal signals its whole foreground group, a launched command included.
        is_from_terminal: bool,
    },
    /// Of the flight recorder.
    Window,
}

impl Signals {
    /// Must come before any thread is started, so that they all inherit the mask.
    pub fn take_over(has_flight_recorder: bool) -> nix::Result<Self> {
        // Blocked, SIGXFSZ leaves an ordinary write error. SIGCHLD only has to end a wait.
        let mut mask = SigSet::from_iter([Signal::SIGXFSZ, Signal::SIGCHLD]);
        // A blocked signal is delivered even if it is ignored, which would undo `nohup`.
        let ignored = procfs::process::Process::myself()
            .and_then(|it| it.status())
            .map_or(0, |it| it.sigign);
        let is_wanted =
            |signal: &Signal| *signal != Signal::SIGHUP || ignored >> (*signal as u32 - 1) & 1 == 0;
        STOPPING
            .into_iter()
            .filter(is_wanted)
            .for_each(|it| mask.add(it));
        if has_flight_recorder {
            mask.extend(FOR_WINDOW);
        }
        mask.thread_block()?;
        SignalFd::with_flags(&mask, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC).map(Self)
    }

    /// Sleeps until a signal comes, one of `others` is readable, or `timeout` has passed.
    pub fn wait(
        &self,
        others: &[BorrowedFd<'_>],
        timeout: Option<Duration>,
    ) -> nix::Result<Option<Request>> {
        let all = others.iter().copied().chain([self.0.as_fd()]);
        let mut polled: Vec<_> = all.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        match ppoll(&mut polled, timeout.map(Into::into), None) {
            Ok(0) | Err(Errno::EINTR) => return Ok(None),
            ready => drop(ready?),
        }
        Ok(self.0.read_signal()?.and_then(|info| {
            let signal = Signal::try_from(info.ssi_signo.cast_signed()).ok()?;
            if FOR_WINDOW.contains(&signal) {
                return Some(Request::Window);
            }
            STOPPING.contains(&signal).then_some(Request::Stop {
                signal,
                is_from_terminal: info.ssi_code == libc::SI_KERNEL,
            })
        }))
    }
}
