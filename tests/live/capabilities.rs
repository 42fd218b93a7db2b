//! Tracing as a user who has capabilities, and is not root.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{MULTI, PERF, Running, Scene, TRACER, attach_methods};
use crate::lifecycle::build_ticks;
use crate::starpu::{HEADERS, assert_tasks, prepare};
use crate::top::Terminal;

const USER: u32 = 65534;
const OTHER_USER: u32 = 65533;
const LOAD: &str = "bpf,perfmon";
const LOOK: &str = "sys_ptrace,dac_read_search";

/// How the tracer comes by its capabilities.
#[derive(Clone, Copy, Debug)]
enum Grant {
    Ambient,
    File,
}

/// The least with which `method` places probes.
fn least(method: &str) -> &'static str {
    if method == MULTI { LOAD } else { "sys_admin" }
}

/// The same for a process that the tracer did not start, which Yama may guard.
fn least_to_attach(method: &str) -> String {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    let is_guarded = scope.is_ok_and(|it| it.trim() != "0");
    least(method).to_owned() + if is_guarded { ",sys_ptrace" } else { "" }
}

/// Opens the scene to both users. Only [`USER`]'s group can run its copy of the tracer.
fn open_up(scene: &Scene) {
    std::fs::set_permissions(scene.path(""), PermissionsExt::from_mode(0o1777)).unwrap();
    scene.shell(&format!("install -m 750 -g {USER} {TRACER} tracer"));
}

fn user_command(uid: u32, command: &str) -> String {
    format!("setpriv --reuid={uid} --regid={uid} --clear-groups {command}")
}

fn as_user(scene: &Scene, uid: u32, command: &str) -> Running {
    scene.spawn(&["sh", "-c", &format!("exec {}", user_command(uid, command))])
}

fn ready(scene: &Scene, uid: u32, command: &str) -> Running {
    let mut workload = as_user(scene, uid, &format!("env {command}"));
    workload.await_stdout("ready");
    workload
}

fn tracer(scene: &Scene, grant: Grant, capabilities: &str, arguments: &str) -> Running {
    let each = |prefix| {
        format!(
            "{prefix}{}",
            capabilities.replace(',', &format!(",{prefix}"))
        )
    };
    let options = match grant {
        Grant::Ambient => {
            scene.shell("setcap -r tracer 2>/dev/null || true");
            format!("--inh-caps={0} --ambient-caps={0}", each("+"))
        }
        Grant::File => {
            scene.shell(&format!("setcap {}=ep tracer", each("cap_")));
            String::new()
        }
    };
    as_user(scene, USER, &format!("{options} env ./tracer {arguments}"))
}

fn attach(scene: &Scene, capabilities: &str, workload: &Running, options: &str) -> Running {
    let arguments = format!("attach --pid {} {options}", workload.pid());
    tracer(scene, Grant::File, capabilities, &arguments)
}

#[track_caller]
fn assert_ticks(scene: &Scene, workload: Running, mut tracer: Running) {
    tracer.await_stderr("recording");
    let truth = workload.finish().success().last_json();
    tracer.finish().success();
    assert_eq!(scene.report().counts(), json!({"tick": truth["ticks"]}));
}

#[test]
fn run_records_and_its_command_gets_no_capability() {
    let scene = scene!("setpriv", "setcap");
    build_ticks(&scene);
    open_up(&scene);
    let command = "sh -c 'grep -E \"^Cap(Inh|Prm|Eff|Amb)\" /proc/$$/status; ./ticks 20'";
    for grant in [Grant::Ambient, Grant::File] {
        for method in attach_methods() {
            let arguments = format!("run {method} --call=tick -- {command}");
            let run = tracer(&scene, grant, least(method), &arguments)
                .finish()
                .success();
            assert_eq!(
                run.stdout.matches("\t0000000000000000\n").count(),
                4,
                "{run:?}"
            );
            assert_eq!(run.last_json()["uid"], USER);
            assert_eq!(scene.report().counts(), json!({"tick": 20}));
        }
    }
}

/// The workers' names and kinds are in the process's memory, so this shows that it was read.
#[test]
fn attach_sees_all_of_starpu_with_the_least_capabilities() {
    let mut scene = scene!("setpriv", "setcap", HEADERS);
    prepare(&mut scene);
    open_up(&scene);
    for method in attach_methods() {
        for (owner, capabilities) in [
            (USER, least_to_attach(method)),
            (OTHER_USER, format!("{},{LOOK}", least(method))),
        ] {
            let command = format!("STARPU_HOME=$PWD/home-{owner} ./starpu fan");
            let workload = ready(&scene, owner, &command);
            let mut tracer = attach(&scene, &capabilities, &workload, method);
            tracer.await_stderr("recording");
            let truth = workload.finish().success().last_json();
            tracer.finish().success();
            assert_tasks(&truth, &scene.report());
        }
    }
}

#[test]
fn top_needs_no_more_than_attach() {
    let scene = scene!("setpriv", "setcap", "tmux");
    build_ticks(&scene);
    open_up(&scene);
    let workload = ready(&scene, USER, "./ticks 30");
    let capabilities = least_to_attach(attach_methods()[0]).replace(',', ",cap_");
    scene.shell(&format!("setcap cap_{capabilities}=ep tracer"));
    let terminal = Terminal(&scene);
    let top = format!("env ./tracer top --span=tick --pid {}", workload.pid());
    let top = format!("{}; echo status $?; sleep 600", user_command(USER, &top));
    terminal.tmux(&format!("new-session -d -x 100 -y 60 '{top}'"));
    terminal.await_screen(&["./ticks 30"]);
    workload.finish().success();
    terminal.await_screen(&["60 events", "status 0"]);
}

#[test]
fn each_missing_capability_is_named() {
    let scene = scene!("setpriv", "setcap");
    build_ticks(&scene);
    open_up(&scene);
    let least = least(attach_methods()[0]);
    let workload = ready(&scene, OTHER_USER, "./ticks 5");
    for (capabilities, missing) in [
        (format!("bpf,{LOOK}"), "or CAP_PERFMON."),
        (format!("perfmon,{LOOK}"), "or CAP_BPF."),
        (format!("{least},dac_read_search"), "CAP_SYS_PTRACE"),
        (format!("{least},sys_ptrace"), "CAP_DAC_READ_SEARCH"),
    ] {
        attach(
            &scene,
            &capabilities,
            &workload,
            "--call=tick --duration=1s",
        )
        .finish()
        .failure(1, &[missing, "sudo "]);
    }
    assert!(!scene.path("tracer.trace").exists());
}

/// Kernels differ in whether `CAP_PERFMON` is enough for them.
#[test]
fn perf_events_work_without_sys_admin_or_ask_for_it() {
    let scene = scene!("setpriv", "setcap");
    build_ticks(&scene);
    open_up(&scene);
    let arguments = format!("run {PERF} --call=tick ./ticks 4");
    let run = tracer(&scene, Grant::File, LOAD, &arguments).finish();
    if run.status.success() {
        assert_eq!(scene.report().counts(), json!({"tick": 4}));
    } else {
        assert_eq!(run.failure(125, &["CAP_SYS_ADMIN", "sudo "]).stdout, "");
    }
}

#[test]
fn a_deleted_binary_needs_one_more_capability() {
    let scene = scene!("setpriv", "setcap");
    build_ticks(&scene);
    open_up(&scene);
    let workload = ready(&scene, USER, "./ticks 6");
    scene.shell("rm ticks");
    let method = attach_methods()[0];
    let mut capabilities = least_to_attach(method);
    // `CAP_SYS_ADMIN` includes it.
    if method == MULTI {
        attach(
            &scene,
            &capabilities,
            &workload,
            "--call=tick --duration=1s",
        )
        .await_stderr("CAP_CHECKPOINT_RESTORE");
        capabilities += ",checkpoint_restore";
    }
    let tracer = attach(&scene, &capabilities, &workload, "--call=tick");
    assert_ticks(&scene, workload, tracer);
}

#[test]
fn the_doctor_says_how_far_capabilities_reach() {
    let scene = scene!("setpriv", "setcap");
    open_up(&scene);
    let doctor = |capabilities: &str| tracer(&scene, Grant::File, capabilities, "doctor").finish();
    let least = least(attach_methods()[0]);
    for (capabilities, status, verdict) in [
        (
            "bpf",
            1,
            "FAIL  privilege  placing probes needs root, or CAP_PERFMON",
        ),
        (least, 0, "note  privilege  other users' processes need"),
        (
            &format!("{least},{LOOK},checkpoint_restore"),
            0,
            "ok    privilege",
        ),
    ] {
        let said = doctor(capabilities).failure(status, &[]).stdout;
        assert!(said.contains(verdict), "{said}");
    }
}
