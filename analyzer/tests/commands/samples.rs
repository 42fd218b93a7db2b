//! Files of other formats, against the answers of other tools.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::read_to_string;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::builder::{columns, dumped, run_in};
use crate::golden;
use crate::outside::{skip, tool};

/// The project's own samples of a format, and the larger ones that lie beside the checkout.
fn samples(format: &str) -> Vec<PathBuf> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/data");
    let own = golden::samples().join(format).read_dir().unwrap();
    let larger = (shared.join(format).read_dir().ok()).or_else(|| skip("../shared/data"));
    let folders = own.chain(larger.into_iter().flatten());
    folders.map(|folder| folder.unwrap().path()).collect()
}

fn numbers(text: &str) -> Vec<u64> {
    (text
        .split(|it: char| !it.is_ascii_digit())
        .filter_map(|it| it.parse().ok()))
    .collect()
}

/// The numbers from `label` to the next brace.
fn listed(text: &str, label: &str) -> Vec<u64> {
    numbers(text.split_once(label).unwrap().1.split('}').next().unwrap())
}

fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[test]
fn fxt_gives_its_recorded_counts() {
    for sample in samples("fxt") {
        let text = |name| fs::read_to_string(sample.join(name)).unwrap();
        assert_eq!(
            run_in(&sample, "stats -i trace.fxt.gz").stdout,
            text("fxt_stats.txt")
        );

        let counts = text("exact_counts.txt");
        let report = run_in(&sample, "report trace.fxt.gz --format json --strict").json();
        for (matrix, keys, label) in [
            ("steals", "thief victim count", "(thief,victim)"),
            ("copies", "src dst bytes", "copy_bytes"),
            ("copies", "src dst count", "copy_count"),
        ] {
            let cells = columns(&report[matrix]["matrix"], keys);
            assert_eq!(
                numbers(&cells.to_string()),
                listed(&counts, label),
                "{sample:?}"
            );
        }
        let dump = run_in(&sample, "dump trace.fxt.gz --format json").stdout;
        let count = |kind| rows(&dumped(&dump, kind, "task")).len() as u64;
        assert_eq!(report["tasks"], listed(&counts, "body_start")[0]);
        assert_eq!(count("task_ready"), listed(&counts, "job_push")[0]);
        assert_eq!(count("task_done"), listed(&counts, "task_done")[0]);
        assert_eq!(
            count("dependency"),
            listed(&counts, "deps").iter().sum::<u64>()
        );
        for (state, label) in [
            ("idle", "sleep_start"),
            ("reclaim", "memreclaim"),
            ("allocate", "alloc"),
        ] {
            let name = format!("\"name\":\"{state}\"");
            let begun = dump
                .lines()
                .filter(|it| it.contains(&name) && it.contains("span_begin"));
            assert_eq!(
                begun.count() as u64,
                listed(&counts, label)[0],
                "{state} {sample:?}"
            );
        }
    }
}

/// The fields of each task that ran, by its id.
fn records(text: &str) -> BTreeMap<&str, BTreeMap<&str, &str>> {
    let fields = text
        .split("\n\n")
        .map(|it| BTreeMap::from_iter(it.lines().filter_map(|it| it.split_once(": "))));
    (fields.filter(|it| it.contains_key("StartTime")))
        .map(|it| (it["JobId"], it))
        .collect()
}

#[test]
fn fxt_tasks_agree_with_starpus_records() {
    for sample in samples("fxt") {
        let folder = TempDir::new().unwrap();
        fs::copy(
            sample.join("trace.fxt.gz"),
            folder.path().join("tracer.trace"),
        )
        .unwrap();
        run_in(folder.path(), "export --to rec -o rec");
        let ours = fs::read_to_string(folder.path().join("rec")).unwrap();
        let theirs = File::open(sample.join("tasks.rec.gz")).unwrap();
        let theirs = read_to_string(flate2::read::GzDecoder::new(theirs)).unwrap();
        let (ours, theirs) = (records(&ours), records(&theirs));
        assert!(ours.keys().eq(theirs.keys()), "{sample:?}");
        for (id, ours) in &ours {
            for key in "Name Priority DependsOn WorkerId MemoryNode SubmitTime StartTime EndTime"
                .split(' ')
            {
                assert_eq!(
                    ours.get(key),
                    theirs[id].get(key),
                    "{key} of {id} in {sample:?}"
                );
            }
        }

        run_in(folder.path(), "export --to paje -o paje");
        if let Some(dump) = tool(folder.path(), "pj_dump", &["paje"]) {
            let steals = listed(
                &fs::read_to_string(sample.join("exact_counts.txt")).unwrap(),
                "steals",
            )[0];
            assert_eq!(dump.matches(", Steal, ").count() as u64, steals);
        }
    }
}

#[test]
fn projections_gives_its_recorded_counts() {
    for sample in samples("projections") {
        let expected = fs::read_to_string(sample.join("EXPECTED.txt")).unwrap();
        let output = run_in(&sample, "dump . --format json --strict");
        assert_eq!(output.status, 0, "{}", output.stderr);
        let starts = dumped(&output.stdout, "task_start", "task name");
        let resumes = dumped(&output.stdout, "task_resume", "task");
        assert_eq!(
            (rows(&starts).len() + rows(&resumes).len()) as u64,
            listed(&expected, "all begins")[0]
        );

        let report = run_in(&sample, "report . --format json").json();
        let brackets = (rows(&report["latency"]).iter())
            .filter(|row| row["state"] == "user")
            .map(|row| row["count"].as_u64().unwrap());
        let lines = (expected.lines())
            .filter(|line| line.contains("100: "))
            .map(|line| listed(line, "100: ")[0]);
        assert_eq!(2 * brackets.sum::<u64>(), lines.sum::<u64>(), "{sample:?}");

        let named = |name| rows(&starts).iter().filter(move |it| it[1] == name);
        let messages = dumped(&output.stdout, "message", "id src dst bytes");
        for line in expected
            .lines()
            .filter(|it| it.starts_with("ping ") && it.contains("->"))
        {
            let [src, dst, count, bytes] = numbers(line)[..] else {
                panic!("{line}");
            };
            let pings = (rows(&messages).iter())
                .filter(|it| it[1] == src && it[2] == dst)
                .filter(|it| named("ping(Blob* impl_msg)").any(|task| task[0] == it[0]));
            let sizes = Vec::from_iter(pings.map(|it| it[3].as_u64().unwrap()));
            assert_eq!(
                (sizes.len() as u64, sizes.iter().sum()),
                (count, bytes),
                "{line}"
            );
            assert_eq!(named("step(int n)").count(), 30);
        }
    }
}
