//! Runs the binary on built traces whose answers were worked out on paper.

mod bombs;
mod builder;
mod coreprof;
mod diff;
mod dump;
mod exports;
mod failures;
mod filters;
mod findings;
mod fxt;
mod golden;
mod graphs;
mod guards;
mod html;
mod latency;
mod matrices;
mod memory;
mod merging;
mod outside;
mod pairing;
mod projections;
mod samples;
mod text;
mod trust;
mod workers;
