//! What to probe in a runtime, and what each probe means. `docs/profiles.md` is the reference.
//!
//! A [`Profile`] is a list of probes. Each [`Probe`] names a point in the code, the event that a
//! hit there stands for, and a [`Value`] for each of the event's fields. Those values still speak
//! of arguments, symbols and layouts, so one profile serves every build of its runtime. The flags
//! `--span`, `--call` and `--usdt` make probes of the same kind.

mod command_line;
mod document;
mod event;
mod expression;
mod frames;
mod load;
mod model;
mod pattern;
mod schema;
mod template;
mod value;

pub use self::command_line::{call_probe, span_probe, usdt_probe};
pub use self::event::{EventKind, Field};
pub use self::expression::MAX_ARGS;
pub use self::frames::{Frames, Purpose};
pub use self::load::THREADS;
pub use self::model::{Construct, Detail, Layout, Probe, ProbePoint, Profile};
pub use self::pattern::Pattern;
pub use self::value::{Text, Usage, Value};
pub use crate::expr::NumberFormat;
