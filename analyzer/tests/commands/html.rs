//! The page, in a real browser.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use trace_format::definition::End;
use trace_format::{Event, Kind, Source, Writer};

use crate::builder::{Trace, analyzer, assert_has, folder};

/// What a user does, for the scripts of the tests.
const USER: &str = r#"
    const text = (id) => byId(id).innerText;
    const hover = (ns, row) => {
        const box = byId("timeline").getBoundingClientRect();
        const at = { clientX: box.left + view.x(ns), clientY: box.top + (row + 0.5) * view.rowHeight };
        byId("timeline").dispatchEvent(new PointerEvent("pointermove", at));
        return byId("tooltip").textContent;
    };
    const click = (id) => { byId(id).click(); view.draw(); return text("detail"); };
"#;

/// Makes the page of the trace in `folder`, and returns the value of `script` in it.
fn browse(folder: &Path, script: &str) -> Option<Value> {
    assert!(
        analyzer(folder, "html -o page.html")
            .output()
            .unwrap()
            .status
            .success()
    );
    let page = fs::read_to_string(folder.join("page.html")).unwrap();
    assert!(page.len() < 20_000_000, "{} bytes", page.len());
    let probe = format!(
        "<script>{USER} const result = JSON.stringify({script}).replaceAll('<', '\\\\u003c');
         document.documentElement.innerHTML = '<xmp>' + result + '</xmp>'</script>"
    );
    fs::write(folder.join("test.html"), page + &probe).unwrap();
    let output = Command::new("chromium")
        // Its sandbox cannot start as root, which the live tests need.
        .args([
            "--headless",
            "--no-sandbox",
            "--dump-dom",
            "--window-size=1400,900",
        ])
        .args([
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .arg(format!(
            "--user-data-dir={}",
            folder.join("profile").display()
        ))
        .arg(folder.join("test.html"))
        .output();
    if output
        .as_ref()
        .is_err_and(|it| it.kind() == ErrorKind::NotFound)
    {
        assert!(
            std::env::var("CI").as_deref() != Ok("true"),
            "chromium is missing"
        );
        eprintln!("skipped: chromium is not installed");
        return None;
    }
    let dom = String::from_utf8(output.unwrap().stdout).unwrap();
    let result = dom
        .split_once("<xmp>")
        .unwrap()
        .1
        .split_once("</xmp>")
        .unwrap()
        .0;
    Some(serde_json::from_str(result).expect("the page's scripts ran"))
}

#[test]
fn the_page_explains_zooms_and_keeps_names_as_text() {
    const NAME: &str = "</script><b>=1+1<!--";
    const MS: u64 = 1_000_000;
    let mut trace = Trace::starpu();
    trace
        .workers(2)
        .worker(0, NAME)
        .steal_task(MS, 2, 1, 0)
        .lose([50 * MS, 51 * MS], None, Some(3));
    trace
        .job(1, NAME, 0, [0, 0, 40 * MS])
        .job(2, "gemm", 1, [0, MS, 2 * MS]);
    trace.job(3, "gemm", 0, [0, 60 * MS, 100 * MS]);
    let script = "[hover(20e6, 0), hover(50.5e6, 1), document.querySelectorAll('b').length, click('zoom-in'),
                   click('reset'), text('findings'), text('legend'), text('histograms')]";
    let Some(seen) = browse(folder(&[&trace.bytes()]).path(), script) else {
        return;
    };
    assert_eq!(seen[0], format!("{NAME}\n40 ms\n{NAME}, at 0"));
    assert_eq!(
        (&seen[1], &seen[2]),
        (&json!("CPU 1\nEvents were lost here"), &json!(0))
    );
    let overloaded = format!("One worker is overloaded: {NAME} was executing 80%");
    for (position, part) in
        (3..).zip(["Showing 50 ms.", "Showing 100 ms.", &overloaded, NAME, NAME])
    {
        assert_has(seen[position].as_str().unwrap(), part);
    }
}

#[test]
fn ten_million_events_make_a_small_page_that_says_what_it_merged() {
    const TASKS: u64 = 5_000_000;
    let folder = folder(&[]);
    let mut writer =
        Writer::new(File::create(folder.path().join("tracer.trace")).unwrap()).unwrap();
    let mut time_ns = 0;
    for task in 0..TASKS {
        let (name, worker) = (Some("t"), Some(task as u32 % 16));
        let source = Source {
            pid: 42,
            tid: 1 + task as u32 % 16,
            runtime: "starpu",
        };
        for kind in [
            Kind::TaskStart { task, name, worker },
            Kind::TaskEnd { task },
        ] {
            time_ns += 1000 + task * 7919 % 5000;
            writer
                .event(&Event {
                    time_ns,
                    source,
                    kind,
                })
                .unwrap();
        }
    }
    let reason = "exit".into();
    writer.finish(&End { time_ns, reason }).unwrap();
    let script = "[text('detail'), hover(1e9, 3)]";
    if let Some(seen) = browse(folder.path(), script) {
        assert_has(
            seen[0].as_str().unwrap(),
            "Aggregates: 5,000,000 short intervals",
        );
        assert_has(seen[1].as_str().unwrap(), "Aggregate of ");
    }
}

#[test]
fn the_page_never_replaces_its_trace() {
    let output = Trace::starpu().run("html -o ./tracer.trace");
    assert_eq!(output.status, 1);
    assert_has(&output.stderr, "is one of the traces");
}
