//! Finds how much CPU time a process's control groups allow it, as a container's `--cpus` sets.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use procfs::process::{MountInfo, Process};
use trace_format::definition::Quota;

static MOUNTS: LazyLock<Vec<MountInfo>> = LazyLock::new(|| {
    let mounts = Process::myself().and_then(|myself| myself.mountinfo());
    let has_cpu = |mount: &MountInfo| match &*mount.fs_type {
        "cgroup" => mount.super_options.contains_key("cpu"),
        other => other == "cgroup2",
    };
    mounts.into_iter().flatten().filter(has_cpu).collect()
});

/// The tightest quota among the groups that the tracer can see.
pub fn cpu_quota(pid: u32) -> Option<Quota> {
    let groups = Process::new(pid.cast_signed()).ok()?.cgroups().ok()?.0;
    let directories = |mount: &MountInfo| {
        let group = groups.iter().find(|group| match &*mount.fs_type {
            "cgroup" => group.controllers.iter().any(|name| name == "cpu"),
            _ => group.hierarchy == 0,
        })?;
        let within = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
        let outwards = within.ancestors().map(|path| mount.mount_point.join(path));
        Some(Vec::from_iter(outwards))
    };
    tightest(MOUNTS.iter().filter_map(directories).flatten())
}

fn tightest(groups: impl Iterator<Item = PathBuf>) -> Option<Quota> {
    (groups.filter_map(|group| own_quota(&group))).min_by(|a, b| a.cpus.total_cmp(&b.cpus))
}

/// Version 2 writes `max` for no limit, and version 1 writes -1.
fn own_quota(group: &Path) -> Option<Quota> {
    let read = |name| std::fs::read_to_string(group.join(name)).ok();
    let text = read("cpu.max")
        .or_else(|| Some(read("cpu.cfs_quota_us")? + &read("cpu.cfs_period_us")?))?;
    let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok());
    let (quota, period) = (numbers.next()??, numbers.next()??);
    Some(Quota {
        group: group.metadata().ok()?.ino(),
        cpus: quota as f64 / period as f64,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_counts_in_either_version() {
        let group = |files: &[(&str, &str)]| {
            let group = tempfile::tempdir().unwrap();
            for (name, text) in files {
                std::fs::write(group.path().join(name), format!("{text}\n")).unwrap();
            }
            group
        };
        let groups = [
            group(&[("cpu.max", "max 100000")]),
            group(&[("cpu.cfs_quota_us", "-1"), ("cpu.cfs_period_us", "100000")]),
            group(&[("cpu.max", "250000 100000")]),
            group(&[
                ("cpu.cfs_quota_us", "25000"),
                ("cpu.cfs_period_us", "50000"),
            ]),
        ];
        let cpus = |count| {
            let paths = groups.iter().take(count).map(|it| it.path().to_owned());
            tightest(paths).map(|quota| quota.cpus)
        };
        assert_eq!([2, 3, 4].map(cpus), [None, Some(2.5), Some(0.5)]);
    }
}
