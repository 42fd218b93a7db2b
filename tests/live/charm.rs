//! Charm++, as charm4py's wheel has it: three PEs, each a process of its own.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::{BOTH_STARTS, Finished, Scene, Start, TRACER, cells, repository};

fn trace(scene: &Scene, start: Start, python: &str) -> Finished {
    let program = repository().join("tests/workloads/charm.py");
    let command = [
        python,
        "-m",
        "charmrun.start",
        "+p3",
        "++local",
        program.to_str().unwrap(),
    ];
    if start == Start::Launched {
        scene.shell("touch go");
        return scene.run(&[&[TRACER, "run", "--detail", "full", "--"], &command[..]].concat());
    }
    scene.shell("rm -f go");
    let mut charmrun = scene.spawn(&command);
    let ready = charmrun.await_stdout("ready");
    let pids: Vec<_> = ready.split(' ').skip(1).collect();
    let tracer = scene.attach(
        pids[0].parse().unwrap(),
        &["--pid", pids[1], "--pid", pids[2], "--detail", "full"],
    );
    scene.shell("touch go");
    let finished = charmrun.finish();
    tracer.finish().success();
    finished
}

#[test]
fn messages_methods_and_user_events_are_exact() {
    let python = std::env::var("CHARM_PYTHON").unwrap_or("charm4py, in $CHARM_PYTHON".into());
    let scene = scene!(&python);
    for start in BOTH_STARTS {
        let output = trace(&scene, start, &python).success().stdout;
        let truth: Value =
            serde_json::from_str(output.lines().find(|it| it.starts_with('{')).unwrap()).unwrap();
        // The threaded method, which is suspended three times: 2² + 3² + 4².
        assert_eq!(truth["answer"], 29);
        let (report, events) = (scene.report(), scene.events());
        report.assert_whole();
        let mut names = report.names("workers");
        names.sort_unstable();
        assert_eq!(names, ["PE 0", "PE 1", "PE 2"]);

        // The runtime sends messages too. The program's own are known by their sizes.
        let (mut all, mut own) = (BTreeMap::<_, (u64, u64)>::new(), BTreeMap::<_, u64>::new());
        for message in events.iter().filter(|it| it["kind"] == "message") {
            let [src, dst, bytes] =
                ["src", "dst", "bytes"].map(|it| message["fields"][it].as_u64().unwrap());
            let cell = all.entry((src, dst)).or_default();
            *cell = (cell.0 + 1, cell.1 + bytes);
            *own.entry((src, dst)).or_default() +=
                u64::from((0..500).contains(&bytes.wrapping_sub(10_000 * (src + 1))));
        }
        let own = own
            .iter()
            .map(|((src, dst), count)| json!({"src": src, "dst": dst, "count": count}))
            .collect();
        assert_eq!(
            cells(&own, &["src", "dst", "count"]),
            cells(&truth["messages"], &["src", "dst", "count"])
        );
        let pe = |id: &Value| {
            report.rows("workers").find(|it| it["id"] == *id).unwrap()["local_id"]
                .as_u64()
                .unwrap()
        };
        let cell = |it: &Value| {
            (
                (pe(&it["src"]), pe(&it["dst"])),
                (it["count"].as_u64().unwrap(), it["bytes"].as_u64().unwrap()),
            )
        };
        assert_eq!(
            report["messages"]["matrix"]
                .as_array()
                .unwrap()
                .iter()
                .map(cell)
                .collect::<BTreeMap<_, _>>(),
            all
        );

        for metric in ["execution", "queue_wait"] {
            let is_receive = |it: &&Value| it["metric"] == metric && it["count"] == 189;
            assert!(
                report.rows("latency").find(is_receive).unwrap()["name"]
                    .as_str()
                    .unwrap()
                    .starts_with("Peer")
            );
        }
        let sends = events.iter().filter(|it| {
            it["name"] == "send" && (10_000..30_500).contains(&it["args"][1].as_u64().unwrap())
        });
        assert!(sends.count() >= 189);
        let instants = |name| {
            events
                .iter()
                .filter(|it| it["kind"] == "instant" && it["name"] == name)
                .count()
        };
        assert_eq!(
            (
                instants("checkpoint"),
                &report.latency("span", "solve")["count"]
            ),
            (5, &5.into())
        );
        assert_eq!(
            (instants("begin computation"), instants("end computation")),
            (if start == Start::Launched { 3 } else { 0 }, 3)
        );
        assert!(
            ["idle", "pack", "unpack"]
                .iter()
                .all(|it| !report.latency("span", it).is_null())
        );
    }
}
