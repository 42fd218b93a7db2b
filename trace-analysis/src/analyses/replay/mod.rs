//! Turns a recorded run into a program that can be run again, on other workers or faster tasks.
//!
//! The task graph alone says too little. A task cannot start before it is submitted, and whoever
//! submits it may first compute, or wait for earlier tasks. So the code of each task, and the main
//! code outside all tasks, is followed as a *strand*, which is cut into *pieces* wherever it submits
//! or waits. A piece has a fixed length, and edges to what needs it:
//!
//! ```text
//! main    [serial]--[ ]--[ ]-------------[serial]--[ ]---
//!                 \    \                 / /     \
//! tasks            \    [ b ]-----------' /       [ c ]
//!                   [ a ]----------------'
//! ```
//!
//! No dependency leads from `a` or `b` to `c`, yet they never overlap. A wait has no length of its
//! own, and lasts as long as a schedule makes it.

mod program;
mod schedule;
mod strand;
mod tally;

pub use program::{Conditions, Program};
pub use schedule::{Order, Outcome};
pub use tally::Tally;
