//! Marks a runtime's events for the tracer, which finds them with no profile.
//!
//! A mark is a USDT probe of the provider `tracer`: a 1-byte `nop`, and a note that says where its
//! arguments are. Off x86-64 Linux there is not even the `nop`.
//!
//! A *task* is any number that no other unfinished task has, such as its address. *Workers* and
//! *nodes* are numbered from 0. A string is read at the mark, so it need not outlive the call.
//!
//! ```
//! let (task, worker) = (1, 0);
//! tracer_sdk::task_ready(task);
//! tracer_sdk::task_start(task, Some(c"resize"), worker);
//! {
//!     let _decoding = tracer_sdk::Region::begin(c"decode");
//!     tracer_sdk::counter(c"pixels", 640 * 480);
//! }
//! tracer_sdk::task_end(task);
//! ```

#![no_std]
#![warn(missing_docs)]

#[macro_use]
mod note;

use core::ffi::{CStr, c_char};
use core::marker::PhantomData;

/// The calling thread is worker `id`: number `device` of its `kind`, such as "CPU", working on
/// memory `node` and bound to `cpu`.
#[inline(always)]
pub fn worker_start(
    id: u32,
    name: Option<&CStr>,
    kind: Option<&CStr>,
    device: Option<u32>,
    node: Option<u32>,
    cpu: Option<u32>,
) {
    mark!(
        "worker_start",
        id = u64::from(id),
        name = text(name),
        kind = text(kind),
        device = number(device),
        node = number(node),
        cpu = number(cpu)
    );
}

/// Defines memory node `id`: number `device` of its `kind`, such as "RAM".
#[inline(always)]
pub fn node(id: u32, name: Option<&CStr>, kind: Option<&CStr>, device: Option<u32>) {
    mark!(
        "node",
        id = u64::from(id),
        name = text(name),
        kind = text(kind),
        device = number(device)
    );
}

/// The application has handed `task` to the runtime.
#[inline(always)]
pub fn task_submit(task: u64, name: Option<&CStr>, priority: i64) {
    mark!(
        "task_submit",
        task = task,
        name = text(name),
        priority = priority
    );
}

/// `task` is about to enter a queue. Its wait runs from here.
#[inline(always)]
pub fn task_ready(task: u64) {
    mark!("task_ready", task = task);
}

/// The body of `task` begins on this thread. Tasks may nest.
#[inline(always)]
pub fn task_start(task: u64, name: Option<&CStr>, worker: u32) {
    mark!(
        "task_start",
        task = task,
        name = text(name),
        worker = u64::from(worker)
    );
}

/// The body of `task` gives up its worker.
#[inline(always)]
pub fn task_suspend(task: u64) {
    mark!("task_suspend", task = task);
}

/// A suspended body goes on, on this thread.
#[inline(always)]
pub fn task_resume(task: u64, worker: u32) {
    mark!("task_resume", task = task, worker = u64::from(worker));
}

/// The body of `task` has finished.
#[inline(always)]
pub fn task_end(task: u64) {
    mark!("task_end", task = task);
}

/// The runtime has retired `task`.
#[inline(always)]
pub fn task_done(task: u64) {
    mark!("task_done", task = task);
}

/// Task `after`, which has not started, waits for task `before`. It is `implicit` if their data
/// imply it.
#[inline(always)]
pub fn dependency(before: u64, after: u64, implicit: bool) {
    mark!(
        "dependency",
        before = before,
        after = after,
        implicit = u64::from(implicit)
    );
}

/// `task`, which has not started, carries the application's `tag`.
#[inline(always)]
pub fn tag(tag: u64, task: u64) {
    mark!("tag", tag = tag, task = task);
}

/// Tag `after` waits for tag `before`.
#[inline(always)]
pub fn tag_dependency(before: u64, after: u64) {
    mark!("tag_dependency", before = before, after = after);
}

/// `tag` was released.
#[inline(always)]
pub fn tag_done(tag: u64) {
    mark!("tag_done", tag = tag);
}

/// Worker `thief` has taken `task` from the queue of worker `victim`.
#[inline(always)]
pub fn steal(thief: u32, victim: Option<u32>, task: u64) {
    mark!(
        "steal",
        thief = u64::from(thief),
        victim = number(victim),
        task = task
    );
}

/// A copy between memory nodes, which is counted but not timed.
#[inline(always)]
pub fn copy(src: u32, dst: u32, bytes: u64) {
    mark!(
        "copy",
        src = u64::from(src),
        dst = u64::from(dst),
        bytes = bytes
    );
}

/// A timed copy between memory nodes begins. No other unfinished copy has this `id`.
#[inline(always)]
pub fn copy_begin(src: u32, dst: u32, bytes: u64, id: u64) {
    mark!(
        "copy_begin",
        src = u64::from(src),
        dst = u64::from(dst),
        bytes = bytes,
        id = id
    );
}

/// The copy with this `id` has finished, on any thread.
#[inline(always)]
pub fn copy_end(id: u64) {
    mark!("copy_end", id = id);
}

/// A message between workers, which is counted but not timed.
#[inline(always)]
pub fn message(src: u32, dst: u32, bytes: u64) {
    mark!(
        "message",
        src = u64::from(src),
        dst = u64::from(dst),
        bytes = bytes
    );
}

/// A timed message between workers is sent. No other one on its way has this `id`.
#[inline(always)]
pub fn message_send(src: u32, dst: u32, bytes: u64, id: u64) {
    mark!(
        "message_send",
        src = u64::from(src),
        dst = u64::from(dst),
        bytes = bytes,
        id = id
    );
}

/// The message with this `id` has arrived.
#[inline(always)]
pub fn message_receive(id: u64) {
    mark!("message_receive", id = id);
}

/// This thread enters a state of the runtime, such as "idle" or "fetch".
#[inline(always)]
pub fn state_begin(state: &CStr) {
    mark!("state_begin", state = state.as_ptr());
}

/// This thread leaves the state.
#[inline(always)]
pub fn state_end(state: &CStr) {
    mark!("state_end", state = state.as_ptr());
}

/// This thread enters a region of the application. Regions may nest.
#[inline(always)]
pub fn region_begin(name: &CStr) {
    mark!("region_begin", name = name.as_ptr());
}

/// This thread leaves its innermost region of that name.
#[inline(always)]
pub fn region_end(name: &CStr) {
    mark!("region_end", name = name.as_ptr());
}

/// A named moment, with a number of your choice.
#[inline(always)]
pub fn event(name: &CStr, value: i64) {
    mark!("event", name = name.as_ptr(), value = value);
}

/// The quantity `name` is now `value`.
#[inline(always)]
pub fn counter(name: &CStr, value: i64) {
    mark!("counter", name = name.as_ptr(), value = value);
}

/// A region that ends when this is dropped, even by a panic.
///
/// It cannot be sent to another thread, where its end would not find its beginning.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Region<'a> {
    name: &'a CStr,
    stays_on_thread: PhantomData<*const ()>,
}

impl<'a> Region<'a> {
    /// Calls [`region_begin`] now, and [`region_end`] when the result is dropped.
    #[inline(always)]
    pub fn begin(name: &'a CStr) -> Self {
        region_begin(name);
        Self {
            name,
            stays_on_thread: PhantomData,
        }
    }
}

impl Drop for Region<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        region_end(self.name);
    }
}

#[inline(always)]
fn number(known: Option<u32>) -> i64 {
    known.map_or(-1, i64::from)
}

#[inline(always)]
fn text(known: Option<&CStr>) -> *const c_char {
    known.map_or(core::ptr::null(), CStr::as_ptr)
}
