//! Where lowering puts its results.

use trace_format::{Definition, Event};

/// Nothing here fails, so that no hit is left half lowered. An output that cannot write keeps its
/// error until it is next flushed.
pub trait Output {
    fn define(&mut self, definition: Definition);

    /// Events come in time order.
    fn event(&mut self, event: &Event<'_>);
}
