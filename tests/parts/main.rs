//! Tests of the tracer's parts that stand alone. They need no root.

mod options;
mod process;
