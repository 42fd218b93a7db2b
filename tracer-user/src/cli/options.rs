//! The options that `attach` and `run` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;

use crate::kernel::Method;
use crate::plan::{Origin, Planner};
use crate::profile::{self, Detail, Probe, Profile};
use crate::record::{Demand, Settings, Survey};

const RING_SIZES: std::ops::RangeInclusive<u64> = 4 << 10..=1 << 30;

#[derive(clap::Args)]
#[command(next_help_heading = "What to record")]
pub struct Selection {
    /// A built-in profile or a TOML file [default: every runtime detected, unless probes are named]
    #[arg(long, value_name = "NAME|FILE")]
    profile: Vec<String>,

    /// How much of a runtime to record
    #[arg(long, default_value = "basic")]
    detail: Detail,

    /// Time a function from entry to exit. Globs and demangled names work
    #[arg(long, value_name = "[BINARY:]FUNCTION", value_parser = profile::span_probe)]
    span: Vec<Probe>,

    /// Record a function's calls with their arguments: i8 to i64, u8 to u64, ptr or str
    #[arg(long, value_name = "[BINARY:]FUNCTION(TYPE, ...)", value_parser = profile::call_probe)]
    call: Vec<Probe>,

    /// Record a USDT probe with all its arguments, or add (TYPE, ...) as for --call
    #[arg(long, value_name = "[BINARY:]PROVIDER:NAME", value_parser = profile::usdt_probe)]
    usdt: Vec<Probe>,

    /// Leave every probe on the instruction that it stands for, even a costly one
    #[arg(long)]
    no_move: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Recording")]
pub struct Recording {
    /// The trace file: %p is the pid, %h the host, %r the MPI rank. An earlier one becomes FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "tracer.trace")]
    pub output: PathBuf,

    /// Stop after this long, such as 500ms, 5s or 2m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,

    #[command(flatten)]
    probing: Probing,

    /// Print the probe plan, and record nothing
    #[arg(long)]
    pub dry_run: bool,

    /// Show no status line
    #[arg(short, long)]
    quiet: bool,
}

#[derive(clap::Args)]
pub struct Probing {
    /// The size of each ring buffer: a power of two, 4K or more
    #[arg(long, value_name = "SIZE", default_value = "8M", value_parser = ring_size)]
    ring_size: u32,

    /// How probes are attached [default: the first that works]
    #[arg(long, value_name = "METHOD")]
    attach_method: Option<Method>,
}

impl Selection {
    pub fn survey(self) -> anyhow::Result<Survey> {
        let mut profiles: Vec<Profile> = Vec::new();
        for name in &self.profile {
            let profile = Profile::load(name)?.at_detail(self.detail);
            let is_new = profiles.iter().all(|it| it.name != profile.name);
            ensure!(
                is_new,
                "two profiles are named `{}`: give each only once",
                profile.name
            );
            profiles.push(profile);
        }
        let mut demands: Vec<_> = (0..profiles.len()).map(Demand::Profile).collect();

        let probes = [self.span, self.call, self.usdt].concat();
        if !probes.is_empty() {
            demands.extend((0..probes.len()).map(|probe| {
                Demand::Probe(Origin {
                    profile: profiles.len(),
                    probe,
                })
            }));
            profiles.push(Profile {
                probes,
                ..Profile::default()
            });
        }
        if profiles.is_empty() {
            (profiles, demands) = (
                Profile::built_in()
                    .map(|it| it.at_detail(self.detail))
                    .collect(),
                vec![Demand::AnyRuntime],
            );
        }
        Ok(Survey::new(
            Planner {
                profiles,
                may_move: !self.no_move,
            },
            demands,
        ))
    }
}

impl Recording {
    pub fn settings(&self, is_launched: bool) -> Settings {
        Settings {
            duration: self.duration,
            is_quiet: self.quiet,
            is_launched,
            ..self.probing.settings()
        }
    }
}

impl Probing {
    pub fn settings(&self) -> Settings {
        Settings {
            ring_size: self.ring_size,
            method: self.attach_method,
            duration: None,
            is_quiet: true,
            is_launched: false,
        }
    }
}

/// A bare number is seconds, as for `sleep`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|it| Duration::try_from_secs_f64(it).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|it| !it.is_zero())
        .ok_or_else(|| "write a time above zero, such as 500ms, 5s or 2m".to_owned())
}

fn ring_size(text: &str) -> Result<u32, String> {
    let (digits, unit) = text.split_at(
        text.find(|it: char| !it.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let unit = match unit
        .trim()
        .to_ascii_uppercase()
        .trim_end_matches('B')
        .trim_end_matches('I')
    {
        "" => Some(1),
        "K" => Some(1 << 10),
        "M" => Some(1 << 20),
        "G" => Some(1 << 30),
        _ => None,
    };
    let size = digits
        .parse::<u64>()
        .ok()
        .zip(unit)
        .and_then(|(count, unit)| count.checked_mul(unit));
    let size = size.filter(|it| it.is_power_of_two() && RING_SIZES.contains(it));
    size.map(|it| it as u32)
        .ok_or_else(|| "write a power of two from 4K to 1G, such as 8M".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_are_read_as_people_write_them() {
        assert_eq!(
            ["4096", "64k", "8M", "8MiB", "1GB"].map(|it| ring_size(it).unwrap()),
            [4096, 64 << 10, 8 << 20, 8 << 20, 1 << 30]
        );
        assert!(
            ["3M", "2K", "2G", "M", "-8M", "99999999999999G"]
                .into_iter()
                .all(|it| ring_size(it).is_err())
        );
        assert_eq!(
            ["5", "0.5", "1.5s", "20ms", "2m"].map(|it| duration(it).unwrap().as_millis()),
            [5000, 500, 1500, 20, 120_000]
        );
        assert!(
            ["0", "-1", "nan", "soon"]
                .into_iter()
                .all(|it| duration(it).is_err())
        );
    }
}
