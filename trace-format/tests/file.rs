//! What is written is read back, and damage costs only the chunks that it touches.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trace_format::definition::{End, Worker};
use trace_format::{Arg, DamageKind, Definition, Event, Item, Kind, OpenError};
use trace_format::{Reader, Source, Writer};

const SYNC: &[u8] = b"\xf5\x9cCHUNK\xb7";
const HEADER_LEN: usize = 56;

#[derive(Debug, Default)]
struct Content {
    events: Vec<String>,
    definitions: Vec<Definition>,
    damage: Vec<DamageKind>,
}

fn read(file: &[u8]) -> Content {
    let mut content = Content::default();
    for item in Reader::new(file).unwrap() {
        match item.unwrap() {
            Item::Events(chunk) => {
                let mut events = chunk.events().unwrap();
                while let Some(event) = events.next_event().unwrap() {
                    assert!((chunk.first_ns..=chunk.last_ns).contains(&event.time_ns));
                    content.events.push(format!("{event:?}"));
                }
            }
            Item::Definitions(definitions) => content.definitions.extend(definitions),
            Item::Damage(damage) => content.damage.push(damage.kind),
            _ => {}
        }
    }
    content
}

fn worker() -> Definition {
    Definition::Worker(Worker {
        name: "CPU 0".into(),
        ..Worker::default()
    })
}

/// A definition, then three chunks of ten events.
fn small_trace() -> Vec<u8> {
    let mut writer = Writer::new(Vec::new()).unwrap();
    writer.define(worker());
    for task in 0..30 {
        let event = Event {
            time_ns: task,
            source: Source::default(),
            kind: Kind::TaskEnd { task },
        };
        writer.event(&event).unwrap();
        if task % 10 == 9 {
            writer.flush(task).unwrap();
        }
    }
    writer.finish(&End::default()).unwrap()
}

fn chunk_offsets(file: &[u8]) -> Vec<usize> {
    memchr::memmem::find_iter(file, SYNC).collect()
}

/// One more chunk, framed by hand from the specification.
fn frame(kind: u16, sequence: u32, payload: &[u8]) -> Vec<u8> {
    let stored = zstd::bulk::compress(payload, 1).unwrap();
    let mut chunk = [SYNC, &kind.to_le_bytes(), &1u16.to_le_bytes()].concat();
    for word in [sequence, stored.len() as u32, payload.len() as u32] {
        chunk.extend(word.to_le_bytes());
    }
    for time in [0, u64::MAX, 0] {
        chunk.extend(time.to_le_bytes());
    }
    chunk.extend(crc32fast::hash(&stored).to_le_bytes());
    chunk.extend(crc32fast::hash(&chunk).to_le_bytes());
    [chunk, stored].concat()
}

const FILE_HEADER: &[u8] = b"\x89TASKS\r\n\x01\0\0\0";

#[test]
fn a_cut_at_any_byte_keeps_the_whole_chunks_before_it() {
    let file = small_trace();
    let event_chunk_ends = &chunk_offsets(&file)[2..5];
    for len in FILE_HEADER.len()..file.len() {
        let content = read(&file[..len]);
        let whole = event_chunk_ends.iter().filter(|&&end| end <= len).count();
        assert_eq!(content.events.len(), 10 * whole, "cut at {len}");
        assert_eq!(content.damage, [DamageKind::CutShort], "cut at {len}");
    }
    assert_eq!(read(&file).damage, []);
}

#[test]
fn a_flipped_byte_costs_one_chunk_and_no_definition() {
    let file = small_trace();
    let offsets = chunk_offsets(&file);
    for at in FILE_HEADER.len()..file.len() {
        let mut damaged = file.clone();
        damaged[at] ^= 0x55;
        let content = read(&damaged);
        let hits_events = (offsets[1]..offsets[4]).contains(&at);
        assert_eq!(content.events.len(), if hits_events { 20 } else { 30 });
        assert_eq!(content.damage, [DamageKind::Corrupt], "flipped at {at}");
        assert!(content.definitions.contains(&worker()));
    }
}

#[test]
fn removed_bytes_and_removed_chunks_are_noticed() {
    let file = small_trace();
    let offsets = chunk_offsets(&file);
    for (from, damage) in [
        (offsets[2], DamageKind::MissingChunks),
        (offsets[2] + HEADER_LEN + 3, DamageKind::Corrupt),
    ] {
        let content = read(&[&file[..from], &file[offsets[3]..]].concat());
        assert_eq!((content.events.len(), content.damage), (20, vec![damage]));
    }
}

#[test]
fn chunks_that_expand_out_of_all_proportion_are_damage() {
    let blank = |sequence| frame(1, sequence, &vec![b'\n'; 3 << 19]);
    let end = frame(3, 3, br#"{"time_ns":3,"reason":"exit"}"#);
    let file = [FILE_HEADER, &blank(0), &blank(1), &blank(2), &end].concat();
    assert_eq!(read(&file).damage, [DamageKind::Inflated; 2]);
}

#[test]
fn what_a_later_release_adds_is_skipped() {
    #[rustfmt::skip]
    let events = [
        2,                              // events
        1, 0,                           // strings: ""
        3, 7, 8, 0,                     // sources: pid 7, tid 8
        0, 3, 2, 99, 7, 2, 0, 0, 2, 2, 2, // kinds 99 and 7, at times 1 and 2
        99, 1, 1, 0,                    // the unknown kind
        7, 3, 1, 0, 1, 10, 1, 1,        // task_end of task 5, with an unknown field
    ];
    let definitions = br#"{"type":"gadget","x":1} {"type":"exit","pid":7,"time_ns":3,"new":0}"#;
    let file = [
        FILE_HEADER,
        &frame(77, 0, b"anything"),
        &frame(1, 1, definitions),
        &frame(2, 2, &events),
        &frame(3, 3, br#"{"time_ns":3,"reason":"exit"}"#),
    ];
    let content = read(&file.concat());
    let expected = Event {
        time_ns: 2,
        source: Source {
            pid: 7,
            tid: 8,
            runtime: "",
        },
        kind: Kind::TaskEnd { task: 5 },
    };
    assert_eq!(content.events, [format!("{expected:?}")]);
    assert!(matches!(content.definitions[..], [Definition::Exit(_)]));
    assert_eq!(content.damage, []);
}

#[test]
fn other_files_are_refused_by_cause() {
    let open = |file: &[u8]| Reader::new(file).err().unwrap();
    assert!(matches!(open(b""), OpenError::Empty));
    assert!(matches!(open(b"\x89TASKS"), OpenError::CutHeader));
    assert!(matches!(open(b"hello"), OpenError::NotATrace));
    assert!(matches!(
        open(b"\x89TASKS\r\n\x02\0\0\0"),
        OpenError::NewerVersion(2)
    ));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn events_come_back_as_written(
        rows in prop::collection::vec(
            (0..6u8, any::<u32>(), any::<u64>(), any::<Option<u32>>(), ".{0,8}", any::<bool>()),
            0..60,
        )
    ) {
        let mut writer = Writer::new(Vec::new()).unwrap();
        let (mut written, mut time_ns) = (Vec::new(), 0);
        for (choice, small, big, id, name, flush) in &rows {
            let (big, id, signed) = (*big, *id, big.cast_signed());
            let args = [
                Arg::Signed(signed),
                Arg::Text(name),
                Arg::Unreadable,
                Arg::Float(f64::from(*small) / 3.0),
                Arg::Address(big),
                Arg::Unsigned(big),
            ];
            let kind = match choice {
                0 => Kind::TaskStart { task: big, name: id.and(Some(name)), worker: id },
                1 => Kind::Copy { src: id, dst: Some(*small), bytes: Some(big), id: None },
                2 => Kind::Instant { name, args: &args[..*small as usize % 7] },
                3 => Kind::Counter { name, value: id.and(Some(signed)) },
                4 => Kind::Dependency { before: big, after: !big, implicit: *flush },
                _ => Kind::Loss { until_ns: big, site: id, count: Some(big) },
            };
            time_ns += u64::from(*small);
            let source = Source { pid: small % 3, tid: *small, runtime: name };
            let event = Event { time_ns, source, kind };
            writer.event(&event).unwrap();
            written.push(format!("{event:?}"));
            if *flush {
                writer.flush(time_ns).unwrap();
            }
        }
        prop_assert_eq!(read(&writer.finish(&End::default()).unwrap()).events, written);
    }

    #[test]
    fn nonsense_in_a_sound_frame_ends_in_an_error_or_few_events(
        payload in prop::collection::vec(0..24u8, 0..64)
    ) {
        let file = [FILE_HEADER, &frame(2, 0, &payload)].concat();
        let Some(Ok(Item::Events(chunk))) = Reader::new(&file[..]).unwrap().next() else {
            panic!("the frame is sound");
        };
        let mut decoded = 0;
        if let Ok(mut events) = chunk.events() {
            while let Ok(Some(_)) = events.next_event() {
                decoded += 1;
            }
        }
        prop_assert!(decoded <= payload.len());
    }
}
