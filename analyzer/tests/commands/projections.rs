//! A Projections run that is written here.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::builder::{assert_has, columns, gzip, run_in};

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
fn line_ends_marks_and_version_8_change_nothing() {
    let expected = report(STS, &LOGS);
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(
        report(&windows(STS), &[&windows(LOGS[0]), &windows(LOGS[1])]),
        expected
    );
    let unquoted = STS.replace("11.0", "8.0").replace("\"inl()\"", "inl()");
    assert_eq!(report(&unquoted, &LOGS)["latency"], expected["latency"]);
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
        (&future, &LOGS, 1, "versions 8 to 11 are read"),
    ] {
        let output = run_in(folder(sts, logs).path(), "report .");
        assert_has(&output.stderr, cause);
        assert_eq!(output.status, status, "{cause}");
    }
}
