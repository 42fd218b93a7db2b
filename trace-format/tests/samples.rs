//! A trace of each released format version still opens, whole. The samples are never rewritten.

use std::collections::BTreeMap;
use std::fs::File;

use trace_format::{Definition, Item, Kind, Reader, VERSION};

#[derive(Default)]
struct Totals {
    kinds: BTreeMap<&'static str, u32>,
    tasks: BTreeMap<String, u32>,
    copied_bytes: u64,
    last_ns: u64,
    workers: Vec<String>,
    end_reason: String,
}

fn read_sample(version: u32) -> Totals {
    let path = format!(
        "{}/tests/samples/v{version}.trace",
        env!("CARGO_MANIFEST_DIR")
    );
    let reader = Reader::new(File::open(&path).expect(&path)).unwrap();
    assert_eq!(reader.version(), version);
    let mut totals = Totals::default();
    for item in reader {
        match item.unwrap() {
            Item::Events(chunk) => {
                let mut events = chunk.events().unwrap();
                while let Some(event) = events.next_event().unwrap() {
                    *totals.kinds.entry(event.kind.name()).or_default() += 1;
                    totals.last_ns = totals.last_ns.max(event.time_ns);
                    match event.kind {
                        Kind::TaskStart { name, .. } => {
                            *totals.tasks.entry(name.unwrap().into()).or_default() += 1;
                        }
                        Kind::Copy { bytes, .. } => totals.copied_bytes += bytes.unwrap(),
                        _ => {}
                    }
                }
            }
            Item::Definitions(definitions) => {
                for definition in definitions {
                    if let Definition::Worker(worker) = definition {
                        totals.workers.push(worker.name);
                    }
                }
            }
            Item::End(end) => totals.end_reason = end.reason,
            other => panic!("{path} holds {other:?}"),
        }
    }
    totals.workers.sort();
    totals.workers.dedup();
    totals
}

#[test]
fn every_version_has_a_sample_that_reaches_its_end() {
    for version in 1..=VERSION {
        assert_eq!(read_sample(version).end_reason, "exit");
    }
}

/// StarPU's Cholesky on 6 × 6 blocks and two memory nodes, at full detail.
#[test]
fn version_1_is_read_whole() {
    let totals = read_sample(1);
    let kinds = [
        ("copy", 37),
        ("copy_end", 37),
        ("dependency", 294),
        ("instant", 2),
        ("span_begin", 177),
        ("span_end", 173),
        ("steal", 11),
        ("task_done", 197),
        ("task_end", 56),
        ("task_ready", 56),
        ("task_start", 56),
        ("task_submit", 197),
    ];
    assert_eq!(totals.kinds, kinds.into());
    let tasks = [
        ("chol_model_11", 6),
        ("chol_model_21", 15),
        ("chol_model_22", 35),
    ];
    assert_eq!(
        totals.tasks,
        tasks.map(|(name, count)| (name.into(), count)).into()
    );
    assert_eq!(totals.copied_bytes, 947_200);
    assert_eq!(totals.last_ns, 7_827_589_183_619);
    assert_eq!(totals.workers, ["CPU 0", "CPU 1", "CPU 2", "CPU 3"]);
}
