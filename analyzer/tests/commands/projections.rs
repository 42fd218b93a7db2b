//! A Projections run that is written here.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::builder::{Output, assert_has, columns, gzip, run_in};

const STS: &str = "PROJECTIONS_ID \nVERSION 11.0\nPROCESSORS 2\nNEW_KEYWORD 1\n\
                   ENTRY CHARE 1 \"étape(int \"n\") 2\" 0 0\nENTRY CHARE 2 \"inl()\" 0 0\n\
                   EVENT 8 work span\nEND\n";

/// PE 0 broadcasts. On PE 1, an inline call splits the method, and a bracket is logged late.
const LOGS: [&str; 2] = [
    "PROJECTIONS-RECORD 1\n6 0\n20 4 1 10 5 0 80 0 2\n2 4 1 12 5 0 80 0 0 0 0 0 9\n3 0 1 15 5 0 0 9\n7 99\n",
    "PROJECTIONS-RECORD 1\n6 0\n2 4 1 20 5 0 80 0 3 9\n1 21 2 24 0 1 0 0\n3 0 1 24 5 0 0 9\n\
     2 21 2 24 0 1 0 0 3 9\n3 0 2 26 0 1 0 9\n2 4 1 26 5 0 80 0 3 9\n13 8 29 1 1\n\
     100 8 27 2 1 0\n100 8 30 2 1 0\n3 0 1 31 5 0 0 9\n7 99\n",
];

fn folder(sts: &str, logs: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("my run.sts"), sts).unwrap();
    for (pe, log) in logs.iter().enumerate() {
        match pe {
            0 => fs::write(folder.path().join("my run.0.log"), log),
            _ => fs::write(folder.path().join("my run.1.log.gz"), gzip(log.as_bytes())),
        }
        .unwrap();
    }
    folder
}

fn report(sts: &str, logs: &[&str]) -> Value {
    run_in(folder(sts, logs).path(), "report . --format json").json()
}

#[test]
fn records_join_into_tasks_and_messages() {
    let report = report(STS, &LOGS);
    let step = "étape(int \"n\") 2";
    assert_eq!(
        columns(&report["latency"], "metric name count total_ns"),
        json!([
            ["execution", step, 2, 12_000],
            ["execution", "inl()", 1, 2000],
            ["queue_wait", step, 2, 12_000],
            ["queue_wait", "inl()", 1, 0],
            ["span", "work span", 1, 3000]
        ])
    );
    assert_eq!(
        columns(&report["messages"]["matrix"], "src dst count bytes"),
        json!([[0, 0, 1, 80], [0, 1, 1, 80]])
    );
    assert_eq!(
        (&report["steals"], &report["complete"]),
        (&json!(null), &json!(true))
    );
}

#[test]
fn line_ends_and_marks_change_nothing() {
    let expected = report(STS, &LOGS);
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(
        report(&windows(STS), &[&windows(LOGS[0]), &windows(LOGS[1])]),
        expected
    );
}

#[test]
fn each_fault_is_named() {
    let future = STS.replace("11.0", "12.0");
    for (sts, logs, status, cause) in [
        (
            STS,
            &LOGS[..1],
            0,
            "the log of PE 1, my run.1.log[.gz], is missing",
        ),
        (STS, &[], 1, "it has no log that can be read"),
        (
            STS,
            &[&LOGS[0][..40], LOGS[1]],
            0,
            "my run.0.log: it is cut short",
        ),
        (STS, &["", LOGS[1]], 0, "my run.0.log is empty"),
        (
            STS,
            &[&LOGS[0].replace("12", "x"), LOGS[1]],
            0,
            "line 4 is no record",
        ),
        (
            &STS[..STS.len() - 9],
            &LOGS,
            0,
            "the .sts file is cut short",
        ),
        (&STS.replace('\n', "\r"), &LOGS, 1, "lines end in CR alone"),
        (
            STS,
            &[&LOGS[0].replace('\n', "\r"), LOGS[1]],
            0,
            "my run.0.log: its lines end in CR alone",
        ),
        (&future, &LOGS, 1, "versions 3 to 11 are read"),
        (
            "MACHINE sun\nPROCESSORS 2\nEND\n",
            &LOGS,
            1,
            "a Projections file with no VERSION",
        ),
        (
            STS,
            &[&LOGS[0].replacen('\n', " DELTA\n", 1), LOGS[1]],
            0,
            "times are differences",
        ),
    ] {
        let output = run_in(folder(sts, logs).path(), "report .");
        assert_has(&output.stderr, cause);
        assert_eq!(output.status, status, "{cause}");
    }
}

/// The log of a lone PE in version 11, with these lines between its first and its last.
fn alone(lines: &str) -> Value {
    let sts = STS.replace("PROCESSORS 2", "PROCESSORS 1");
    report(
        &sts,
        &[&format!("PROJECTIONS-RECORD 1\n6 0\n{lines}7 9999\n")],
    )
}

/// One message reaches two elements of an array.
#[test]
fn every_version_gives_the_same_run() {
    for (head, sent, index, trailer) in [
        ("VERSION 3.0", "", None, ""),
        ("VERSION 4.0", "", Some("0 0"), ""),
        ("VERSION 5.0", " 1", Some("0 0"), ""),
        ("VERSION 6.5", " 1", Some("0 0"), " 9"),
        ("VERSION 6.6", " 1", Some("0 0"), " 9 0"),
        ("PROJECTIONS_ID \nVERSION 7.0", " 1", Some("0 0 0"), " 9"),
        ("PROJECTIONS_ID \nVERSION 8.0", " 1", Some("0 0 0"), " 9"),
        ("PROJECTIONS_ID \nVERSION 9.0", " 1", Some(""), " 9"),
        (
            "PROJECTIONS_ID \nVERSION 11.0\nTOTAL_PAPI_EVENTS 2",
            " 1",
            Some("0"),
            " 9 5 6",
        ),
    ] {
        let sts =
            format!("{head}\nMACHINE net-linux\nPROCESSORS 1\nENTRY CHARE 1 go(int n) 0 0\nEND\n");
        let mut log = format!("PROJECTIONS-RECORD\n6 0\n1 4 1 10 5 0 80{sent}\n");
        for (element, start, end) in [(0, 12, 15), (1, 20, 24)] {
            let index = index.map_or(String::new(), |rest| format!(" 0 {element} {rest}"));
            log += &format!("2 4 1 {start} 5 0 80{index}{trailer}\n3 0 1 {end} 5 0 0{trailer}\n");
        }
        let report = report(&sts, &[&(log + "7 99\n")]);
        assert_eq!(
            columns(&report["latency"], "metric name count total_ns"),
            json!([
                ["execution", "go(int n)", 2, 7000],
                ["queue_wait", "go(int n)", 2, 12_000]
            ]),
            "{head}"
        );
        assert_eq!(report["complete"], true, "{head}");
    }
}

#[test]
fn an_old_log_has_one_method_inside_another() {
    let sts = "VERSION 3.0\nMACHINE sun\nPROCESSORS 1\nEND\n";
    let log = "PROJECTIONS-RECORD\n6 0\n2 4 1 10 5 0 80\n2 4 2 12 6 0 0\n\
               3 0 2 15 6 0 0\n3 0 2 20 6 0 0\n7 99\n";
    assert_eq!(
        columns(&report(sts, &[log])["latency"], "name total_ns self_ns"),
        json!([["entry 1", 10_000, 7000], ["entry 2", 3000, 3000]])
    );
}

#[test]
fn counters_do_not_part_a_method_from_its_rest() {
    let sts = STS.replace("PROCESSORS 2", "TOTAL_PAPI_EVENTS 1\nPROCESSORS 1");
    let log = "PROJECTIONS-RECORD 1\n6 0\n2 4 1 10 5 0 80 0 3 7 100\n3 0 1 12 5 0 0 8 200\n\
               2 4 1 14 5 0 80 0 3 9 300\n3 0 1 15 5 0 0 9 400\n7 99\n";
    assert_eq!(report(&sts, &[log])["tasks"], 1);
}

/// The flush sends a warning, which takes the event number of the first line.
#[test]
fn a_flush_between_the_lines_of_a_bracket_changes_nothing() {
    let report = alone(
        "100 8 10 82 0 0\n8 20 0 0\n9 50 0 0\n1 5 2 51 82 0 112 0\n100 8 20 83 0 0\n\
         100 8 62 84 0 0\n100 8 63 84 0 0\n100 8 60 85 0 0\n100 8 65 85 0 0\n",
    );
    assert_eq!(
        columns(&report["latency"], "name count total_ns self_ns"),
        json!([
            ["log flush", 1, 30_000, 30_000],
            ["work span", 3, 16_000, 15_000]
        ])
    );
    assert_eq!(report["set_aside"]["no_end"], 0);
}

#[test]
fn lines_of_no_known_shape_are_counted_and_the_rest_is_read() {
    for misfit in [
        "14 30",
        "14 30 0 15 40 0",
        "14 30.5 0",
        "14 30 0 x",
        "77 30",
        "100 9 30 1 0 0",
        "the rest of a note",
    ] {
        let report = alone(&format!(
            "{misfit}\n100 8 50 2 0 0\n100 8 60 2 0 0\n{misfit}\n"
        ));
        assert_eq!(
            report["traces"][0]["damage"],
            json!(["my run.0.log: 2 lines, from line 3, are no records of version 11.0"]),
            "{misfit}"
        );
        assert_eq!(
            columns(&report["latency"], "name")
                .as_array()
                .unwrap()
                .len(),
            1
        );
    }
    let report = alone("28 5 11two words 7\n32 6 -1 2.6e+00 0 4\n10 5 1 7 1 0 80\n");
    assert_eq!(
        (&report["complete"], &report["counters"][0]["last"]),
        (&json!(true), &json!(3))
    );
}

#[test]
fn time_with_tracing_off_is_a_gap() {
    let report = alone(
        "2 4 1 10 5 0 80 0 3 9\n12 12\n11 500\n3 0 2 505 6 0 0 9\n\
         2 4 2 510 7 0 80 0 3 9\n3 0 2 513 7 0 0 9\n12 520\n",
    );
    assert_eq!(
        columns(&report["traces"][0]["gaps"], "from_ns until_ns"),
        json!([[12_000, 500_000]])
    );
    assert_eq!(report["latency"][0]["total_ns"], 3000);
}

#[test]
fn more_logs_than_descriptors_are_read() {
    let folder = folder(&STS.replace("PROCESSORS 2", "PROCESSORS 100"), &[]);
    let log = format!(
        "PROJECTIONS-RECORD 1\n6 0\n{}7 99\n",
        "13 8 5 1 0\n".repeat(1000)
    );
    for pe in 0..100 {
        fs::write(folder.path().join(format!("my run.{pe}.log")), &log).unwrap();
    }
    let script = "ulimit -n 32 && exec \"$0\" report . --format json";
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_analyzer")]);
    let report = Output::of(shell.current_dir(&folder)).json();
    assert_eq!(report["instants"][0]["count"], 100_000);
}
