//! Places and removes uprobes.
//!
//! A probe lasts as long as the descriptor of its *link*, so none outlives the tracer. Closing a
//! link waits out a kernel grace period, which links that are closed together share.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::thread::JoinHandle;

use anyhow::bail;
use tracer_plan::descriptor::by_descriptor;

use super::program::Program;
use crate::sys::bpf::{Linker, Method, Uprobe};
use crate::sys::privilege::sudo_hint;

const CLOSING_THREADS: usize = 64;

/// The kernel's internal `ENOTSUPP`, which leaks out of the uprobe code. The C library has no words
/// for it.
const NOT_SUPPORTED: i32 = 524;

pub type Link = OwnedFd;

#[derive(Default)]
pub struct Attached {
    pub links: Vec<Link>,
    /// The index of each uprobe that the kernel refused, and why.
    pub refused: Vec<(usize, io::Error)>,
}

impl Program {
    /// Probes `file` in the process of thread `tid`. Perf events last only as long as that thread.
    pub fn attach(
        &mut self,
        method: Method,
        tid: u32,
        file: &File,
        uprobes: &[Uprobe],
    ) -> anyhow::Result<Attached> {
        // By its descriptor it is the mapped file, even if another has since taken its name.
        let path = &CString::new(by_descriptor(file).as_os_str().as_encoded_bytes())?;
        let program = self.fd(method)?;
        let linker = Linker { program, path, tid };
        let mut attached = Attached::default();
        let mut batches = match method {
            Method::Multi => vec![(0, uprobes)],
            Method::Perf => uprobes.chunks(1).enumerate().collect(),
        };
        while let Some((first, batch)) = batches.pop() {
            let link = match method {
                Method::Multi => linker.multi(batch),
                Method::Perf => linker.perf(&batch[0]),
            };
            let Err(error) = link.map(|link| attached.links.push(link)) else {
                continue;
            };
            match error.raw_os_error() {
                // One bad instruction fails a whole multi link, so halves are tried to find it.
                Some(code) if is_about_an_instruction(code) && batch.len() > 1 => {
                    let (left, right) = batch.split_at(batch.len() / 2);
                    batches.extend([(first, left), (first + left.len(), right)]);
                }
                Some(NOT_SUPPORTED) => {
                    let error = io::Error::other("it cannot step over such an instruction");
                    attached.refused.push((first, error));
                }
                Some(code) if is_about_an_instruction(code) => {
                    attached.refused.push((first, error));
                }
                Some(libc::EPERM | libc::EACCES) if method == Method::Perf => bail!(
                    "probes that are perf events need root or CAP_SYS_ADMIN. Run:\n  {}",
                    sudo_hint()
                ),
                _ => return Err(error.into()),
            }
        }
        Ok(attached)
    }
}

fn is_about_an_instruction(code: i32) -> bool {
    [NOT_SUPPORTED, libc::EOPNOTSUPP, libc::EINVAL, libc::ENOEXEC].contains(&code)
}

/// Closes links on threads of their own. Dropping it waits for them.
#[derive(Default)]
pub struct Removal(Vec<JoinHandle<()>>);

impl Removal {
    pub fn add(&mut self, mut links: Vec<Link>) {
        self.0.retain(|closer| !closer.is_finished());
        let share = links.len().div_ceil(CLOSING_THREADS);
        while !links.is_empty() {
            let some = links.split_off(links.len().saturating_sub(share));
            // If no thread can be had, the closure is dropped here, which closes them all the same.
            (self.0).extend(std::thread::Builder::new().spawn(move || drop(some)));
        }
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|closer| drop(closer.join()));
    }
}
