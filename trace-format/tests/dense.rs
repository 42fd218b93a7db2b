//! The reader refuses bombs by their expansion. The most repetitive real traces are none.

use trace_format::definition::{End, Probes, Site};
use trace_format::{Arg, Definition, Event, Item, Kind, Reader, Source, Writer};

#[track_caller]
fn assert_opens_whole(writer: Writer<Vec<u8>>) {
    let file = writer.finish(&End::default()).unwrap();
    for item in Reader::new(&file[..]).unwrap() {
        if let Item::Damage(damage) = item.unwrap() {
            panic!("{damage}, of {}", file.len());
        }
    }
}

/// As many probes as one recording may have.
#[test]
fn thousands_of_processes_with_one_plan() {
    let mut writer = Writer::new(Vec::new()).unwrap();
    for pid in 0..13_000 {
        let site = |number: u32| Site {
            id: 20 * pid + number,
            purpose: format!("span solver::Grid<double, 3>::exchange_halo_{number}"),
            location: format!("solver::Grid<double, 3>::exchange_halo_{number}+0x4"),
            file_offset: 0x4_1000 + 0x230 * u64::from(number),
            instruction: "push rbx".into(),
            cost: "emulated".into(),
            refused: None,
        };
        writer.define(Definition::Probes(Probes {
            pid,
            path: "/opt/solver/lib/libsolver.so.3".into(),
            sites: (0..20).map(site).collect(),
            ..Probes::default()
        }));
    }
    assert_opens_whole(writer);
}

/// A machine without a usable cycle counter has a clock that moves in steps of milliseconds.
#[test]
fn constant_arguments_on_a_coarse_clock() {
    let mut writer = Writer::new(Vec::new()).unwrap();
    let (name, args) = ("poll", &[Arg::Unsigned(0); 16]);
    for number in 0..3_000_000 {
        let event = Event {
            time_ns: number / 4000 * 4_000_000,
            source: Source::default(),
            kind: Kind::Instant { name, args },
        };
        writer.event(&event).unwrap();
    }
    assert_opens_whole(writer);
}
