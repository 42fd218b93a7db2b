//! The state and the stack of each sample and sleep, against what the thread said it was doing.

use std::collections::BTreeMap;

use serde_json::Value;
use trace_format::Stack;

use crate::harness::{Scene, TRACER, repository};

/// Stands for no state.
const WORK: &str = "work";

/// A runtime's own thread has no call of the program's that says what it waits for.
const IDLE: &str = "runtime or wait";

/// A sample or a sleep.
#[derive(Debug)]
struct Glimpse {
    state: String,
    stack: String,
}

/// What a thread said that it would do, and what was seen of it meanwhile.
struct Episode {
    truth: Value,
    glimpses: Vec<Glimpse>,
}

impl Episode {
    /// It takes a thread a moment to get from its announcement to its wait.
    #[track_caller]
    fn assert_mostly(&self, what: &str, holds: impl Fn(&Glimpse) -> bool) {
        let Self { truth, glimpses } = self;
        let count = glimpses.iter().filter(|glimpse| holds(glimpse)).count();
        let has_settled = glimpses.len() < 10 && glimpses.last().is_some_and(&holds);
        assert!(
            has_settled || count > 0 && count * 10 >= glimpses.len() * 8,
            "{truth} is not {what}: {glimpses:#?}"
        );
    }
}

fn record(scene: &Scene, options: &[&str], workload: &[&str]) -> BTreeMap<String, Episode> {
    // A ring that fills up takes no stacks, and the tracer may be slow on a busy machine.
    let tracer = [TRACER, "run", "--sample-rate", "997", "--ring-size", "64M"];
    let output = scene.run(&[&tracer, options, &["--"], workload].concat());
    let output = output.success().stdout;
    let truths = output.lines().find(|line| line.starts_with("[{")).unwrap();
    let dump = scene.analyzer(&["dump", "--kernel", "--format", "json"]);
    let dump = dump.success().stdout;
    let mut events = Vec::<Value>::from_iter(dump.lines().map(|line| line.parse().unwrap()));
    events.retain(|event| match event["fields"]["cause"].as_str() {
        Some(cause) => cause != "fault" && cause != "tracer",
        None => event["kind"] == "sample",
    });
    let episode = |truth: Value| {
        let during = truth["from_ns"].as_u64()..truth["until_ns"].as_u64();
        let events = (events.iter()).filter(|event| {
            event["tid"] == truth["tid"] && during.contains(&event["time_ns"].as_u64())
        });
        let glimpses = Vec::from_iter(events.map(|event| Glimpse {
            state: event["fields"]["state"].as_str().unwrap_or(WORK).into(),
            stack: event["fields"]["stack"].as_str().unwrap_or_default().into(),
        }));
        let name = truth["name"].as_str().unwrap().to_owned();
        (name, Episode { truth, glimpses })
    };
    let truths: Vec<Value> = serde_json::from_str(truths).unwrap();
    truths.into_iter().map(episode).collect()
}

#[track_caller]
fn assert_states(episodes: &BTreeMap<String, Episode>, states: &[(&str, &str)]) {
    assert_eq!(episodes.len(), states.len());
    for (name, states) in states {
        let is_expected = |glimpse: &Glimpse| states.split(" or ").any(|it| it == glimpse.state);
        episodes[*name].assert_mostly(states, is_expected);
    }
}

#[track_caller]
fn assert_locations(episodes: &BTreeMap<String, Episode>) {
    for episode in episodes.values() {
        let function = episode.truth["function"].as_str().unwrap();
        let line = episode.truth["line"].as_u64().unwrap().try_into().ok();
        episode.assert_mostly("there", |glimpse| match Stack(&glimpse.stack).location() {
            Some(location) => location.function == function && location.line == line,
            None => function.is_empty(),
        });
    }
}

const THREADS: [(&str, &str); 13] = [
    ("mutex", "lock"),
    ("condition", "wait"),
    ("rwlock", "lock"),
    ("spinlock", "lock"),
    ("stream", "lock"),
    ("barrier", "barrier"),
    ("semaphore", "wait"),
    ("read", WORK),
    ("pause", "wait"),
    ("work", WORK),
    ("memcpy", WORK),
    ("clock", WORK),
    ("join", "join"),
];

#[test]
fn plain_threads_show_what_they_wait_for_and_where() {
    let scene = scene!("clang");
    // The machine may have the debug file of its C library, which this copy does not lead to.
    scene.shell(
        "objcopy -R .note.gnu.build-id -R .gnu_debuglink $(cc -print-file-name=libc.so.6) libc.so.6",
    );
    let build = "-g -pthread $WORKLOADS/waits_threads.c -o program";
    for compiler in [
        "gcc -O2",
        "gcc -O2 -Wl,-rpath,$PWD",
        "gcc -O2 -static",
        "clang -O0 -Wl,-rpath,$PWD",
    ] {
        println!("built by {compiler}");
        scene.shell(&format!("{compiler} {build}"));
        let episodes = record(&scene, &["--profile", "threads"], &["./program"]);
        assert_states(&episodes, &THREADS);
        assert_locations(&episodes);
        episodes["read"].assert_mostly("called from main", |glimpse| {
            let functions = Vec::from_iter(Stack(&glimpse.stack).functions());
            matches!(functions[..], [.., "main", "wait_in_every_way", last] if last.contains("read"))
        });
    }
}

#[test]
fn a_stripped_program_keeps_its_states() {
    let scene = scene!();
    scene.shell("cc -O2 -s -pthread $WORKLOADS/waits_threads.c -o program");
    let episodes = record(&scene, &["--profile", "threads"], &["./program"]);
    assert_states(&episodes, &THREADS);
}

#[test]
fn the_headers_of_cxx_work_and_wait_at_the_line_that_uses_them() {
    let scene = scene!();
    for level in ["-O0", "-O2"] {
        scene.shell(&format!(
            "g++ {level} -g -std=c++20 -pthread $WORKLOADS/waits_std.cpp -o program"
        ));
        let episodes = record(&scene, &["--profile", "threads"], &["./program"]);
        let states = [
            ("mutex", "lock"),
            ("barrier", "barrier"),
            ("sort", WORK),
            ("join", "join"),
        ];
        assert_states(&episodes, &states);
        assert_locations(&episodes);
    }
}

#[test]
fn work_in_an_installed_library_is_at_the_line_that_calls_it() {
    let scene = scene!(crate::starpu::HEADERS);
    scene.shell(
        r#"cat > caller.c <<END
#include <hwloc.h>
#include "episodes.h"
static void *other(void *unused) { outlast_episode(); return NULL; }
int main(void) {
    pthread_t thread;
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    pthread_create(&thread, NULL, other, NULL);
    NEXT_LINE_IS("library");
    while (is_under_way) hwloc_bitmap_set_range(set, 0, 1 << 20);
    pthread_join(thread, NULL);
    print_episodes();
}
END
        cc -O2 -g -pthread -I$WORKLOADS caller.c -o program -lhwloc"#,
    );
    let episodes = record(&scene, &["--profile", "threads"], &["./program"]);
    assert_states(&episodes, &[("library", WORK)]);
    assert_locations(&episodes);
}

#[test]
fn openmp_shows_what_it_waits_for_whether_it_spins_or_sleeps() {
    let mut scene = scene!("clang");
    for compiler in ["gcc", "clang"] {
        scene.shell(&format!(
            "{compiler} -O2 -g -fopenmp $WORKLOADS/waits_openmp.c -o program"
        ));
        for policy in ["active", "passive"] {
            println!("built by {compiler}, and {policy}");
            scene.set(&[&format!("OMP_WAIT_POLICY={policy}")]);
            let episodes = record(&scene, &[], &["./program"]);
            let states = [
                ("barrier", "barrier"),
                ("critical", "lock"),
                ("lock", "lock"),
                ("taskwait", "wait"),
                ("task at barrier", WORK),
                ("end of region", "barrier"),
                ("idle", IDLE),
            ];
            assert_states(&episodes, &states);
            assert_locations(&episodes);
        }
    }
}

#[test]
fn tbb_shows_the_waits_that_its_headers_put_in_the_program() {
    let scene = scene!("clang++", "/usr/include/tbb/task_group.h");
    for compiler in ["g++ -O2", "clang++ -O0"] {
        println!("built by {compiler}");
        scene.shell(&format!(
            "{compiler} -g -std=c++17 $WORKLOADS/waits_tbb.cpp -o program -ltbb"
        ));
        let episodes = record(&scene, &[], &["./program"]);
        let states = [
            ("spin_mutex", "lock"),
            ("queuing_mutex", "lock"),
            ("mutex", "lock"),
            ("group", "wait"),
            ("task", WORK),
            ("idle", IDLE),
        ];
        assert_states(&episodes, &states);
        assert_locations(&episodes);
    }
}

#[test]
fn starpu_tells_an_idle_worker_from_one_that_waits_in_a_task() {
    let mut scene = scene!(crate::starpu::HEADERS);
    let home = format!("STARPU_HOME={}", scene.path("").display());
    scene.set(&[&home, "STARPU_NCPU=1", "STARPU_NOPENCL=0"]);
    let flags = "${STARPU_FLAGS:-$(pkg-config --cflags --libs starpu-1.3)}";
    scene.shell(&format!(
        "cc -O2 -g -w $WORKLOADS/waits_starpu.c -o program {flags}"
    ));
    let episodes = record(&scene, &[], &["./program"]);
    let states = [
        ("wait_for_all", "wait"),
        ("task", WORK),
        ("mutex in task", "lock"),
        ("read in task", WORK),
        ("idle", IDLE),
    ];
    assert_states(&episodes, &states);
    assert_locations(&episodes);
}

#[test]
fn charm_tells_an_idle_pe_from_one_in_a_method() {
    let python = std::env::var("CHARM_PYTHON").unwrap_or("charm4py, in $CHARM_PYTHON".into());
    let scene = scene!(&python);
    let program = repository().join("tests/workloads/waits_charm.py");
    let program = program.to_str().unwrap();
    let command = [&python, "-m", "charmrun.start", "+p2", "++local", program];
    let episodes = record(&scene, &[], &command);
    assert_states(&episodes, &[("method", WORK), ("idle", IDLE)]);
}
