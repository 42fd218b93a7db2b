//! FxT files that are built here, record by record.

use serde_json::{Value, json};

use crate::builder::{Trace, assert_has, columns, dumped, gzip, run};

#[derive(Default)]
pub struct Fxt(Vec<u8>);

impl Fxt {
    pub fn at(&mut self, time_ns: u64, code: u64, parameters: &[u64]) -> &mut Self {
        let header = [time_ns, 0, code << 8 | (parameters.len() as u64 + 1)];
        (self.0).extend(
            header
                .iter()
                .chain(parameters)
                .flat_map(|word| word.to_le_bytes()),
        );
        self
    }

    pub fn named(&mut self, time_ns: u64, code: u64, parameters: &[u64], name: &str) -> &mut Self {
        let mut text = name.as_bytes().to_vec();
        text.resize((text.len() + 1).next_multiple_of(8), 0);
        let words = text.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        self.at(
            time_ns,
            code,
            &Vec::from_iter(parameters.iter().copied().chain(words)),
        )
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.bytes_after(&[])
    }

    /// The file, as written on a host of this name.
    pub fn bytes_on(&self, host: &str) -> Vec<u8> {
        let uname = format!("Linux {host} 6.1.0");
        let length = (uname.len() as u32).to_le_bytes();
        self.bytes_after(&block(0x11, &[&length, uname.as_bytes()].concat()))
    }

    fn bytes_after(&self, uname: &[u8]) -> Vec<u8> {
        let general = block(
            0x10,
            [1_u32, 1, 2000, 42].map(u32::to_le_bytes).as_flattened(),
        );
        [
            vec![0, 0, 0, 2],
            block(1, &[&general, uname].concat()),
            block(0x201, &self.0),
        ]
        .concat()
    }

    pub fn report(&self) -> Value {
        run(&[&self.bytes()], "report --format json").json()
    }
}

fn block(kind: u64, body: &[u8]) -> Vec<u8> {
    let size = body.len() as u64 + 16;
    [&size.to_le_bytes(), &kind.to_le_bytes(), body].concat()
}

const NAME: &str = "mise à \"jour\" finale";

/// One task, of priority -3, that worker 1 steals. Its records are out of order.
fn modern(is_1_4: bool) -> Fxt {
    let (mut file, cpu) = (Fxt::default(), 0x101 - u64::from(is_1_4));
    file.at(1, 0x5100, &[cpu, 0, 0, 0, 5, 0, 70]).at(
        2,
        0x5100,
        &[cpu + 1, 1, 0, 1, u64::MAX, 0, 71],
    );
    file.at(20, 0x5115, &[1, 0])
        .at(10, 0x5104, &[9, -3_i64 as u64, 70])
        .at(21, 0x5105, &[9, 0, 71]);
    match is_1_4 {
        true => file
            .named(29, 0x512b, &[9, 71], NAME)
            .at(30, 0x5102, &[9, 0, 1, 1]),
        false => file.named(30, 0x5102, &[9, 0, 1, 1, 1], NAME),
    };
    file.at(80, 0x5103, &[9, 0, 0, 1, 71])
        .at(90, 0x5114, &[20, 1, 5 << 32]);
    file
}

#[test]
fn both_modern_layouts_give_the_same_run() {
    for file in [modern(false), modern(true)] {
        let report = file.report();
        assert_eq!(
            columns(&report["workers"], "name cpu pid"),
            json!([["CPU 0", 5, 42], ["CUDA 0", null, 42]])
        );
        assert_eq!(
            columns(&report["latency"], "metric name total_ns"),
            json!([
                ["execution", NAME, 50],
                ["queue_wait", NAME, 20],
                ["steal_to_start", NAME, 10]
            ])
        );
        assert_eq!(report["messages"], json!(null));
        let dump = run(&[&gzip(&file.bytes())], "dump --format json").stdout;
        assert_eq!(
            dumped(&dump, "task_ready", "task priority"),
            json!([[9, -3]])
        );
    }
}

#[test]
fn the_old_layout_ties_recycled_addresses_to_job_ids() {
    let mut file = Fxt::default();
    file.at(1, 0x5100, &[0x101, 0, 0, 70])
        .at(2, 0x5113, &[1, 2]);
    for job in [1, 2] {
        let at = 100 * job;
        file.at(at, 0x5104, &[0xa000, 0, 70])
            .at(at + 5, 0x5105, &[0xa000, 0, 70]);
        file.named(at + 10, 0x5102, &[0xb000, 70, 1], "lu")
            .at(at + 40, 0x5103, &[0xb000, 70]);
        file.named(at + 41, 0x5125, &[job, 70, 0, 1], "lu");
    }
    file.at(300, 0x5135, &[0, 70])
        .at(307, 0x5136, &[0, 70])
        .at(308, 0x5137, &[42, 70]);
    let report = file.report();
    assert_eq!(
        columns(&report["latency"], "metric name total_ns"),
        json!([
            ["execution", "lu", 60],
            ["queue_wait", "lu", 20],
            ["span", "progress", 7]
        ])
    );
    assert_eq!(report["critical_path"]["span_ns"], 60);
    assert_eq!(
        report["instants"],
        json!([{"name": "user_event", "count": 1}])
    );
}

#[test]
fn a_parallel_task_starts_once() {
    let mut file = modern(true);
    let report = file
        .at(31, 0x5102, &[9, 0, 0, 0])
        .at(70, 0x5103, &[9, 0, 0, 0, 70])
        .report();
    assert_eq!(
        (&report["tasks"], &report["latency"][0]["total_ns"]),
        (&json!(1), &json!(50))
    );
}

#[test]
fn a_masked_class_is_not_observable() {
    let mut file = Fxt::default();
    let report = file
        .at(0, 0xffff, &[0x7ff, 42, 0])
        .at(1, 0x5102, &[9, 0, 0, 0])
        .report();
    assert_eq!(
        (&report["tasks"], &report["steals"]),
        (&json!(1), &json!(null))
    );
}

#[test]
fn a_record_beyond_the_window_is_counted() {
    let mut file = Fxt::default();
    for time_ns in (10..70_000).chain([5]) {
        file.at(time_ns, 0x5139, &[0, 70]);
    }
    assert_eq!(file.report()["over_limit"], json!({"reordering": 1}));
}

#[test]
fn stats_has_no_limit_on_nodes_or_sizes() {
    let output = run(&[&modern(false).bytes()], "stats -i tracer.trace");
    let expected = "Start : start time 1.000000e+00 end time 9.000000e+01 length 8.900000e+01\n\
                    20 -> 1 \t 20480 MB\nThere was 1 tasks and 1 work stealing\n";
    assert_eq!((&*output.stdout, &*output.stderr), (expected, ""));
    assert_eq!(run(&[], "stats").status, 77);
}

#[test]
fn stats_reads_our_own_traces_and_invents_no_zero() {
    let mut trace = Trace::starpu();
    trace.task("t", 0, [0, 1, 2500]).copy(0, 1, Some(3 << 20));
    let output = trace
        .coverage("steals", Some("no probe"))
        .run("stats -i tracer.trace");
    let expected = "Start : start time 0.000000e+00 end time 2.500000e+03 length 2.500000e+03\n\
                    0 -> 1 \t 3 MB\nThere was 1 tasks and unknown work stealing\n";
    assert_eq!(output.stdout, expected);
    assert_has(&output.stderr, "steals: not observable: no probe");
}

#[test]
fn a_cut_anywhere_is_named() {
    let whole = modern(false).bytes();
    for file in [gzip(&whole), whole] {
        for len in (4..file.len()).step_by(13) {
            for command in ["report --strict", "stats --strict -i tracer.trace"] {
                let output = run(&[&file[..len]], command);
                assert_eq!(output.status, 1);
                assert_has(&output.stderr, "cut short");
            }
        }
    }
}

#[test]
fn a_record_of_no_known_shape_is_counted_and_not_believed() {
    let mut file = modern(true);
    file.at(91, 0x5115, &[1, 0, 7]).at(92, 0x5115, &[1]);
    // This flag is neither 0 nor 1, and the next code is simply not one that is read.
    file.at(93, 0x512b, &[9, 71, 0, 2]).at(94, 0x51f0, &[1]);
    let report = file.report();
    assert_eq!(
        report["traces"][0]["damage"],
        json!([
            "2 records of code 0x5115 fit no known layout of StarPU",
            "1 record of code 0x512b fits no known layout of StarPU"
        ])
    );
    assert_eq!(
        (&report["steals"]["total"], &report["complete"]),
        (&json!(1), &json!(false))
    );
    let stats = run(&[&file.bytes()], "stats --strict -i tracer.trace");
    assert_has(&stats.stdout, "1 work stealing");
    assert_has(&stats.stderr, "2 records of code 0x5115");
    assert_eq!(stats.status, 1);
}

#[test]
fn a_subject_whose_records_all_misfit_is_not_observable() {
    let report = Fxt::default().at(1, 0x5115, &[1, 0, 7]).report();
    assert_eq!(report["steals"], json!(null));
}

#[test]
fn a_task_whose_end_is_not_read_holds_no_later_one() {
    let mut file = modern(true);
    file.at(3, 0x5101, &[70, 0]).at(3, 0x5101, &[71, 1]);
    file.at(100, 0x5102, &[10, 0, 0, 0])
        .at(110, 0x5103, &[10, 0, 0]);
    file.at(120, 0x5102, &[11, 0, 0, 0])
        .at(125, 0x5103, &[11, 0, 0, 0, 70]);
    let tree = run(&[&file.bytes()], "tree --format json").json();
    assert_eq!(
        columns(&tree["tree"], "name depth count total_ns"),
        json!([[NAME, 0, 1, 50], ["(unnamed)", 0, 1, 5], ["init", 0, 2, 3]])
    );
}

#[test]
fn time_with_profiling_stopped_is_a_gap() {
    let mut file = modern(true);
    file.at(100, 0x5102, &[10, 0, 0, 0])
        .named(110, 0x513c, &[], "stop_profiling");
    file.named(900, 0x513c, &[], "start_profiling");
    file.at(920, 0x5102, &[12, 0, 0, 0])
        .at(925, 0x5103, &[12, 0, 0, 0, 70]);
    file.named(930, 0x513c, &[], "stop_profiling");
    let report = file.report();
    assert_eq!(
        columns(&report["traces"][0]["gaps"], "from_ns until_ns"),
        json!([[110, 900]])
    );
    assert_eq!(report["utilisation"]["total"]["executing_ns"], 65);
}

#[test]
fn a_task_that_runs_again_keeps_its_name() {
    let mut file = modern(true);
    file.at(95, 0x5125, &[9, 71])
        .named(99, 0x512b, &[9, 71], NAME);
    file.at(100, 0x5102, &[9, 0, 1, 1])
        .at(110, 0x5103, &[9, 0, 0, 1, 71]);
    let dump = run(&[&file.bytes()], "dump --format json").stdout;
    assert_eq!(dumped(&dump, "task_start", "name"), json!([[NAME], [NAME]]));
}

#[test]
fn a_name_that_fills_its_parameters_needs_no_end() {
    let mut file = Fxt::default();
    file.at(1, 0x512b, &[9, 70, u64::from_le_bytes(*b"dgemm_nt")]);
    file.at(2, 0x5102, &[9, 0, 0, 0])
        .at(5, 0x5103, &[9, 0, 0, 0, 70]);
    assert_eq!(file.report()["latency"][0]["name"], "dgemm_nt");
}
