//! A probe on a conditional jump must foresee what the processor will do.

use std::fmt::Write;

use crate::arguments::arguments;
use crate::harness::Start;

pub const CONDITIONS: [&str; 16] = [
    "o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g",
];

#[test]
fn every_condition_agrees_with_the_processor_on_all_flags() {
    let scene = scene!();
    let (mut cases, mut profile) = (String::new(), String::from("version = 1\nname = 'flags'\n"));
    for it in CONDITIONS {
        writeln!(cases, "CASE({it})").unwrap();
        // The first probe sits on the jump and wants it taken. The second is moved there from the
        // `ret` that follows, and wants it not taken.
        let probe = "[[probe]]\nevent = 'instant'\nargs = ['arg0']";
        writeln!(profile, "{probe}\ncalls = 'taken_{it}'").unwrap();
        writeln!(
            profile,
            "{probe}\nfunction = 'passed_{it}'\nat = 'exit'\nwhen = 'result == 0'"
        )
        .unwrap();
    }
    std::fs::write(scene.path("cases.h"), cases).unwrap();
    std::fs::write(scene.path("flags.toml"), profile).unwrap();
    scene.shell("cc -I. $WORKLOADS/conditions.c -o conditions");
    let (truth, report) = scene.trace(
        Start::Launched,
        &["--profile=flags.toml"],
        &["./conditions"],
    );
    assert_eq!(arguments(&scene), truth);
    let sites = report.probes()[0]["sites"].as_array().unwrap();
    let on_jumps = sites
        .iter()
        .filter(|it| it["instruction"].as_str().unwrap().starts_with('j'));
    assert_eq!(on_jumps.count(), 2 * CONDITIONS.len());
}
