//! Runs the binary on built traces whose answers were worked out on paper.

mod builder;
mod diff;
mod dump;
mod failures;
mod filters;
mod findings;
mod graphs;
mod html;
mod latency;
mod matrices;
mod merging;
mod text;
mod trust;
mod workers;
