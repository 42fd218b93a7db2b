//! Places and removes uprobes. A probe lasts as long as its descriptor, so none outlives the tracer.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use anyhow::bail;
use aya_obj::generated::{bpf_attach_type, bpf_cmd};
use tracer_abi::Cookie;
use tracer_plan::descriptor::by_descriptor;

use super::program::requirements;
use super::{Program, sudo_hint, sys};

/// Closing a link waits out a kernel grace period, which links closed together share.
const CLOSING_THREADS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Method {
    /// One uprobe_multi link for each binary (Linux 6.10 and later)
    Multi,
    /// One perf event for each probe
    Perf,
}

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub file_offset: u64,
    /// The file offset of a USDT semaphore, which the kernel raises while the probe exists, or 0.
    pub semaphore_offset: u64,
    pub cookie: Cookie,
}

pub struct Link(#[expect(dead_code, reason = "it is only ever closed")] OwnedFd);

impl Program {
    /// Probes `points` of `file` in the process of thread `tid`, and returns the index and the
    /// error of each point that the kernel refused. Perf events last only as long as that thread.
    pub fn attach(
        &mut self,
        method: Method,
        tid: u32,
        file: &File,
        points: &[Point],
        links: &mut Vec<Link>,
    ) -> anyhow::Result<Vec<(usize, io::Error)>> {
        // The path of the open file, so that it is the mapped one even if it was since replaced.
        let path = CString::new(by_descriptor(file).as_os_str().as_encoded_bytes())?;
        let target = Target {
            program: self.fd(method)?,
            path: &path,
            tid,
        };
        let mut refused = Vec::new();
        let mut batches = match method {
            Method::Multi => vec![(0, points)],
            Method::Perf => points.chunks(1).enumerate().collect(),
        };
        while let Some((first, batch)) = batches.pop() {
            let link = match (method, batch) {
                (Method::Perf, [point]) => target.perf(point),
                _ => target.multi(batch),
            };
            match link {
                Ok(link) => links.push(Link(link)),
                // One bad instruction fails a whole multi link, so halves are tried to find it.
                Err(error) if batch.len() > 1 && is_about_an_instruction(&error) => {
                    let (left, right) = batch.split_at(batch.len() / 2);
                    batches.extend([(first, left), (first + left.len(), right)]);
                }
                Err(error) if is_about_an_instruction(&error) => {
                    refused.push((first, in_words(error)));
                }
                Err(error)
                    if method == Method::Perf
                        && error.kind() == io::ErrorKind::PermissionDenied =>
                {
                    bail!(
                        "probes that are perf events need root or CAP_SYS_ADMIN. Run:\n  {}",
                        sudo_hint()
                    )
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(refused)
    }
}

/// Asks for a link that cannot be made, which a kernel without multi links does not even understand.
/// That spares its verifier the real program.
pub(super) fn has_multi_links() -> bool {
    requirements::load(&[], Method::Multi).is_ok_and(|program| {
        let target = Target {
            program: program.as_fd(),
            path: c"/",
            tid: std::process::id(),
        };
        let point = Point {
            file_offset: 0,
            semaphore_offset: 0,
            cookie: Cookie { site: 0, recipe: 0 },
        };
        target
            .multi(&[point])
            .err()
            .and_then(|it| it.raw_os_error())
            != Some(libc::EINVAL)
    })
}

/// The kernel's internal `ENOTSUPP`, which leaks out of the uprobe code.
const NOT_SUPPORTED: i32 = 524;

/// The C library has no words for [`NOT_SUPPORTED`].
fn in_words(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(NOT_SUPPORTED) => io::Error::other("it cannot step over such an instruction"),
        _ => error,
    }
}

fn is_about_an_instruction(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(NOT_SUPPORTED | libc::EOPNOTSUPP | libc::EINVAL | libc::ENOEXEC)
    )
}

struct Target<'a> {
    program: BorrowedFd<'a>,
    path: &'a CStr,
    tid: u32,
}

impl Target<'_> {
    fn multi(&self, points: &[Point]) -> io::Result<OwnedFd> {
        let column = |field: fn(&Point) -> u64| points.iter().map(field).collect::<Vec<_>>();
        let offsets = column(|it| it.file_offset);
        let semaphores = column(|it| it.semaphore_offset);
        let cookies = column(|it| it.cookie.pack());

        let mut attr = sys::zeroed_bpf_attr();
        attr.link_create.__bindgen_anon_1.prog_fd = self.program.as_raw_fd().cast_unsigned();
        attr.link_create.attach_type = bpf_attach_type::BPF_TRACE_UPROBE_MULTI as u32;
        // SAFETY: this part of the union is all zeros, which suits any of its members.
        let multi = unsafe { &mut attr.link_create.__bindgen_anon_3.uprobe_multi };
        multi.path = self.path.as_ptr() as u64;
        multi.offsets = offsets.as_ptr() as u64;
        multi.ref_ctr_offsets = semaphores.as_ptr() as u64;
        multi.cookies = cookies.as_ptr() as u64;
        multi.cnt = points.len() as u32;
        multi.pid = self.tid;
        // SAFETY: the path and the three arrays of `cnt` entries outlive the call.
        unsafe { sys::bpf(bpf_cmd::BPF_LINK_CREATE, &mut attr) }
    }

    fn perf(&self, point: &Point) -> io::Result<OwnedFd> {
        let event = sys::open_uprobe(
            self.path,
            point.file_offset,
            point.semaphore_offset,
            self.tid,
        )?;
        let mut attr = sys::zeroed_bpf_attr();
        attr.link_create.__bindgen_anon_1.prog_fd = self.program.as_raw_fd().cast_unsigned();
        attr.link_create.__bindgen_anon_2.target_fd = event.as_raw_fd().cast_unsigned();
        attr.link_create.attach_type = bpf_attach_type::BPF_PERF_EVENT as u32;
        attr.link_create.__bindgen_anon_3.perf_event.bpf_cookie = point.cookie.pack();
        // SAFETY: `attr` holds no addresses. The link keeps the event alive by itself.
        unsafe { sys::bpf(bpf_cmd::BPF_LINK_CREATE, &mut attr) }
    }
}

pub fn close_all(mut links: Vec<Link>) {
    let share = links.len().div_ceil(CLOSING_THREADS);
    std::thread::scope(|scope| {
        while !links.is_empty() {
            let some = links.split_off(links.len().saturating_sub(share));
            // If no thread can be had, the closure is dropped here, which closes them all the same.
            drop(std::thread::Builder::new().spawn_scoped(scope, move || drop(some)));
        }
    });
}
