//! Where each task, region and span is in the source, against the lines that the program gives.

use std::collections::{BTreeMap, BTreeSet};

use trace_format::definition::Location;

use crate::harness::{Scene, Start};
use crate::trace::Trace;

type Places = BTreeSet<(String, Option<u32>)>;

/// The places that `./program` says it has, and the location of each name in its trace.
fn locate(scene: &Scene, options: &[&str]) -> (Places, BTreeMap<String, Location>) {
    let (truth, _) = scene.trace(Start::Launched, options, &["./program"]);
    let trace = Trace::read(&scene.path("tracer.trace"));
    let codes = defined!(trace, Code).into_iter();
    let mut located = BTreeMap::from_iter(codes.map(|(_, code)| (code.name, code.location)));
    // A loop is named after a call inside a function, and another test has those.
    let mut loops = scene.events();
    loops.retain(|event| event["fields"]["state"] == "loop");
    located.retain(|name, _| !loops.iter().any(|event| event["name"] == **name));
    (serde_json::from_value(truth).unwrap(), located)
}

fn places(located: &BTreeMap<String, Location>) -> Places {
    let place = |location: &Location| (location.function.clone(), location.line);
    located.values().map(place).collect()
}

fn without_lines(places: Places) -> Places {
    Places::from_iter(places.into_iter().map(|(function, _)| (function, None)))
}

#[track_caller]
fn assert_lines(scene: &Scene, file: &str, build: &str) {
    scene.shell(build);
    let (truth, located) = locate(scene, &[]);
    assert_eq!(places(&located), truth, "{build}");
    let is_in_file = |location: &Location| location.file.as_ref().unwrap().ends_with(file);
    assert!(located.values().all(is_in_file), "{build}: {located:?}");
}

#[test]
fn a_region_or_a_task_is_at_its_pragma() {
    let scene = scene!("clang");
    let file = "located_openmp.c";
    for compiler in ["gcc", "clang"] {
        let build = format!("{compiler} -fopenmp $WORKLOADS/{file} -o program");
        for flags in ["-O2 -g", "-O0 -gdwarf-4", "-O2 -g -fno-pie -no-pie -flto"] {
            let flags = flags.replace("-flto", if compiler == "gcc" { "-flto" } else { "" });
            assert_lines(&scene, file, &format!("{build} {flags}"));
        }
        scene.shell(&format!("{build} -O2"));
        let (truth, located) = locate(&scene, &[]);
        assert_eq!(located.len(), truth.len());
        assert_eq!(places(&located), without_lines(truth), "{compiler}");
    }
}

#[test]
fn lines_outlive_stripping_in_a_debug_file_or_a_location_string() {
    let scene = scene!("clang");
    let file = "located_openmp.c";
    let build = format!("-O2 -g -fopenmp $WORKLOADS/{file} -o program");
    let split = "objcopy --only-keep-debug --compress-debug-sections program program.debug
        strip program; objcopy --add-gnu-debuglink=program.debug program";
    assert_lines(&scene, file, &format!("clang -s {build}"));
    assert_lines(&scene, file, &format!("gcc {build}; {split}"));
}

#[test]
fn a_large_binary_gets_its_lines_though_it_has_exited() {
    let scene = scene!();
    let file = "located_openmp.c";
    let build = format!(
        "gcc -O2 -g -fopenmp $WORKLOADS/{file} -o program; head -c 20M /dev/zero > ballast
        objcopy --add-section .debug_ranges=ballast --compress-debug-sections program"
    );
    assert_lines(&scene, file, &build);
}

#[test]
fn a_stripped_region_goes_by_its_nearest_named_caller() {
    let scene = scene!("clang");
    for compiler in ["gcc", "clang"] {
        scene.shell(&format!(
            "build='{compiler} -O2 -fopenmp '$WORKLOADS/located_openmp.c
            $build -DLIBRARY -shared -fPIC -s -o libblur.so
            $build -DMAIN $PWD/libblur.so -o program"
        ));
        let (truth, located) = locate(&scene, &[]);
        assert_eq!(located.len(), truth.len());
        assert!(located.keys().all(|name| name.starts_with("libblur.so+0x")));
        let exported = ["blur", "solve"].map(|function| (function.to_owned(), None));
        assert_eq!(places(&located), exported.into(), "{compiler}");
    }
}

#[test]
fn a_program_with_no_names_at_all_gets_the_hint() {
    let scene = scene!();
    scene.shell("cc -O2 -s -fopenmp $WORKLOADS/located_openmp.c -o program");
    let (truth, located) = locate(&scene, &[]);
    assert_eq!(located.len(), truth.len());
    let report = scene.analyzer(&["report"]).success().stdout;
    assert!(report.contains("build it with -g"), "{report}");
}

#[test]
fn regions_of_two_functions_with_one_name_stay_apart() {
    let scene = scene!("clang");
    for compiler in ["gcc", "clang"] {
        let build = format!("{compiler} -O2 -g -fopenmp $WORKLOADS/homonyms.c");
        let both = format!("{build} -DSECOND -c -o second.o; {build} second.o -o program");
        assert_lines(&scene, "homonyms.c", &both);
    }
}

#[test]
fn a_task_of_tbb_is_at_its_lambda() {
    let scene = scene!("clang++", "/usr/include/tbb/task_group.h");
    let file = "located_tbb.cpp";
    let build = format!("-std=c++17 $WORKLOADS/{file} -o program -ltbb");
    for compiler in ["g++ -O0", "clang++ -O2", "g++ -O2"] {
        assert_lines(&scene, file, &format!("{compiler} -g {build}"));
    }
    // The type of a task still says who wrote its lambda.
    scene.shell("strip program");
    let (mut truth, located) = locate(&scene, &[]);
    truth.retain(|(function, _)| function != "Scale::operator()");
    assert_eq!(places(&located), without_lines(truth));
}

#[test]
fn a_task_of_starpu_is_at_its_codelets_function() {
    let mut scene = scene!("pkg-config");
    let home = format!("STARPU_HOME={}", scene.path("").display());
    scene.set(&[&home, "STARPU_NCPU=1", "STARPU_NOPENCL=0"]);
    let flags = "${STARPU_FLAGS:-$(pkg-config --cflags --libs starpu-1.3)}";
    let build = format!("cc -O2 -g -w $WORKLOADS/located_starpu.c -o program {flags}");
    assert_lines(&scene, "located_starpu.c", &build);
    assert_eq!(locate(&scene, &[]).1["potrf"].function, "factor");
}

#[test]
fn a_span_is_at_its_function() {
    let scene = scene!();
    scene.shell(
        r#"cat > span.c <<END
#include "located.h"
TRACED void compress(void) { note(__func__, __LINE__); }
int main(void) { compress(); print_places(); }
END
        cc -O2 -g -I$WORKLOADS span.c -o program"#,
    );
    let (truth, located) = locate(&scene, &["--span", "compress"]);
    assert_eq!(places(&located), truth);
    assert_eq!(
        located["compress"].file.as_deref(),
        scene.path("span.c").to_str()
    );
}
