//! Runs the binary on built traces whose answers were worked out on paper.

mod builder;
mod dump;
mod failures;
mod latency;
mod matrices;
mod text;
mod trust;
