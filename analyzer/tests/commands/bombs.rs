//! Small files that ask for much memory or time. Each is refused, or has its damage stated.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::builder::{Output, assert_has, folder, gzip};
use crate::fxt::Fxt;
use crate::memory::run_capped;

const MIB: usize = 1 << 20;
const FILE_HEADER: &[u8] = b"\x89TASKS\r\n\x01\0\0\0";
const STS: &str = "PROJECTIONS_ID\nVERSION 11.0\nPROCESSORS 1\n";
const LOG: &str = "PROJECTIONS-RECORD 1\n6 0\n";

fn report_on(folder: &TempDir, input: &str) -> Output {
    run_capped(folder.path(), 256, &format!("report {input} --format json"))
}

fn report(file: &[u8]) -> Output {
    report_on(&folder(&[file]), "tracer.trace")
}

#[track_caller]
fn assert_refused(output: Output, cause: &str) {
    assert_has(&output.stderr, cause);
    assert_eq!((output.status, &*output.stdout), (1, ""));
}

#[track_caller]
fn assert_damaged(output: Output, cause: &str) -> Value {
    assert_has(&output.stderr, cause);
    assert_eq!(output.json()["complete"], false);
    output.json()
}

/// A gzip file of `head`, and then a gibibyte of `pattern`.
fn endless(head: &[u8], pattern: &[u8]) -> Vec<u8> {
    let member = gzip(&pattern.repeat(MIB / pattern.len()));
    [gzip(head), member.repeat(1024)].concat()
}

/// The payload of a chunk, as Zstandard blocks.
#[derive(Default)]
struct Payload {
    blocks: Vec<u8>,
    len: usize,
}

impl Payload {
    fn block(mut self, kind: usize, len: usize, content: &[u8]) -> Self {
        (self.blocks).extend([&(len << 3 | kind << 1).to_le_bytes()[..3], content].concat());
        self.len += len;
        self
    }

    fn bytes(self, bytes: &[u8]) -> Self {
        self.block(0, bytes.len(), bytes)
    }

    fn run(self, byte: u8, len: usize) -> Self {
        let parts = (0..len).step_by(MIB / 8).map(|at| (len - at).min(MIB / 8));
        parts.fold(self, |payload, len| payload.block(1, len, &[byte]))
    }

    /// In four bytes of LEB128.
    fn number(self, value: usize) -> Self {
        let byte = |n: usize| (value >> (7 * n)) as u8 & 0x7f | u8::from(n < 3) << 7;
        self.bytes(&[0, 1, 2, 3].map(byte))
    }

    fn column(self, byte: u8, len: usize) -> Self {
        self.number(len).run(byte, len)
    }

    fn stored(&self) -> Vec<u8> {
        [b"\x28\xb5\x2f\xfd\0\x50", &self.blocks[..], b"\x01\0\0"].concat()
    }

    fn chunk(&self, kind: u8, sequence: u32) -> Vec<u8> {
        let stored = self.stored();
        let lens = [stored.len(), self.len];
        [header(kind, sequence, lens, crc(&stored)), stored].concat()
    }
}

fn crc(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

fn header(kind: u8, sequence: u32, [stored, expanded]: [usize; 2], payload_crc: u32) -> Vec<u8> {
    let mut header = [&b"\xf5\x9cCHUNK\xb7"[..], &[kind, 0, 1, 0]].concat();
    let words = [sequence, stored as u32, expanded as u32];
    header.extend(words.map(u32::to_le_bytes).as_flattened());
    header.extend([0; 24]);
    header.extend(payload_crc.to_le_bytes());
    header.extend(crc(&header).to_le_bytes());
    header
}

/// `count` events of a kind that has one field.
fn events(kind: u8, count: usize) -> Payload {
    let tables = Payload::default().number(count).bytes(&[1, 0, 3, 0, 0, 0]);
    let common = tables.bytes(&[0, 3]).column(kind, count);
    let fields = common.column(0, count).column(0, count).bytes(&[kind, 2]);
    fields.column(0, count).column(0, count)
}

fn trace_of(chunks: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let header = [FILE_HEADER.to_vec()].into_iter();
    header.chain(chunks).flatten().collect()
}

#[test]
fn chunks_that_expand_without_end_are_passed_over() {
    let (tag_done, unknown) = (12, 99);
    for (kind, payload) in [
        (2, events(tag_done, 6_000_000)),
        (2, events(unknown, 6_000_000)),
        (1, Payload::default().run(b'\n', 32 * MIB)),
        (3, Payload::default().run(b' ', 32 * MIB)),
    ] {
        let file = trace_of((0..1000).map(|sequence| payload.chunk(kind, sequence)));
        let report = assert_damaged(report(&file), "expand more than any real trace");
        assert!(report["events"]["recorded"].as_u64().unwrap() <= 12_000_000);
    }
}

#[test]
fn absurd_lengths_in_a_trace_cost_only_their_chunk() {
    let huge = Payload::default().run(0, 1024 * MIB).stored();
    let lying = |expanded| {
        [
            header(2, 0, [huge.len(), expanded], crc(&huge)),
            huge.clone(),
        ]
    };
    let many = Payload::default().bytes(&[0xff; 9]).bytes(&[1, 0, 0]);
    let long_table = Payload::default().bytes(&[1]).bytes(&[0xff; 8]).bytes(&[1]);
    let many_strings = Payload::default().bytes(&[1]).column(0, 31 * MIB);
    let long_string = Payload::default()
        .bytes(&[1])
        .number(MIB + 4)
        .column(b'x', MIB);
    for (chunk, cause) in [
        (long_string.chunk(2, 0), "an oversized string"),
        (lying(1024 * MIB).concat(), "bytes are damaged"),
        (lying(MIB).concat(), "bytes are damaged"),
        (header(2, 0, [32 * MIB, 0], 0), "bytes are damaged"),
        (header(2, 0, [u32::MAX as usize; 2], 0), "bytes are damaged"),
        (many.chunk(2, 0), "too few columns"),
        (long_table.chunk(2, 0), "the chunk holds"),
        (many_strings.chunk(2, 0), "an oversized table"),
    ] {
        let file = trace_of([chunk, events(12, 5).chunk(2, 1)]);
        let report = assert_damaged(report(&file), cause);
        assert_eq!(report["events"]["recorded"], 5);
    }
}

/// Checking each of these headers' payloads would take hours.
#[test]
fn headers_that_each_claim_the_rest_of_the_file_are_passed_over() {
    let headers = header(2, 0, [16 * MIB, 0], 0).repeat(500_000);
    let file = trace_of([headers, events(12, 5).chunk(2, 1)]);
    let report = assert_damaged(report(&file), "bytes are damaged");
    assert_eq!(report["events"]["recorded"], 5);
}

#[test]
fn gzip_that_expands_without_end_is_refused_in_every_format() {
    let mut fxt = Fxt::default().bytes();
    let block = fxt.len() - 16;
    let empty_block = fxt[block..].to_vec();
    fxt[block..block + 8].fill(0);
    let record = &Fxt::default().at(1, 0x5139, &[0, 70]).bytes()[fxt.len()..];
    let coreprof = [0, 1, u32::MAX].map(u32::to_le_bytes);
    for (head, pattern) in [
        (FILE_HEADER, &[0][..]),
        (FILE_HEADER, &events(12, 1).chunk(2, 0)),
        (&fxt, record),
        (&fxt[..block], &empty_block),
        (coreprof.as_flattened(), &[0]),
        (STS.as_bytes(), b"\n"),
        (STS.as_bytes(), b"EVENT 1 e\n"),
    ] {
        assert_refused(report(&endless(head, pattern)), "expands more than");
    }
    for pattern in ["\n", "11 5\n"] {
        let log = endless(LOG.as_bytes(), pattern.as_bytes());
        assert_refused(projections(1, &log), "run.0.log.gz: it expands more than");
    }
}

fn projections(pes: u32, log: &[u8]) -> Output {
    let sts = format!("{STS}PROCESSORS {pes}\nEND\n");
    let folder = folder(&[log]);
    let path = |name: &str| folder.path().join(name);
    fs::write(path("run.sts"), sts).unwrap();
    for pe in 0..pes.min(400) {
        fs::hard_link(path("tracer.trace"), path(&format!("run.{pe}.log.gz"))).unwrap();
    }
    report_on(&folder, "run.sts")
}

#[test]
fn endless_lines_and_absurd_counts_of_projections() {
    let too_long = "is longer than 1 MiB";
    assert_refused(report(&endless(STS.as_bytes(), b"x")), too_long);
    assert_damaged(projections(1, &endless(LOG.as_bytes(), b"1")), too_long);
    assert_refused(projections(u32::MAX, LOG.as_bytes()), "1 to 65536 PEs");
    assert_damaged(projections(65_536, LOG.as_bytes()), "is missing");

    // All logs are open at once, and none may keep the room for its longest line.
    let log = format!("{LOG}11 5{}\n7 9\n", " ".repeat(MIB - 100));
    let report = projections(400, &gzip(log.as_bytes())).json();
    assert_eq!(report["instants"][0]["count"], 400);
}

#[test]
fn absurd_lengths_in_fxt() {
    let file = Fxt::default().at(1, 0x5139, &[0, 70]).bytes();
    let with_ones = |at: usize, len: usize| {
        let mut file = file.clone();
        file[at..at + len].fill(0xff);
        report(&file)
    };
    let (general_size, cpus, events_size, parameter_count) = (20, 40, 52, 84);
    assert_refused(with_ones(general_size, 8), "cut short");
    assert_eq!(with_ones(cpus, 4).json()["events"]["recorded"], 1);
    assert_damaged(with_ones(events_size, 8), "cut short");
    assert_damaged(with_ones(parameter_count, 1), "a record makes no sense");
}

#[test]
fn absurd_lengths_in_coreprof() {
    let file = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()));
    assert_refused(report(&file(&[0, u32::MAX, 3])), "it is not a trace");
    assert_refused(report(&file(&[0, 16_384, 3])), "its table of threads");
    let table = [&[0, 16_384][..], &[u32::MAX; 16_384], &[0x401, 1, 0]].concat();
    let output = report_on(&folder(&[&file(&table)]), "tracer.trace --dialect d");
    let report = assert_damaged(output, "cut short by");
    assert_eq!(report["events"]["recorded"], json!(1));
}
