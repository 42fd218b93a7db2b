//! Learns when threads begin and end, and when a process execs or maps code, without stopping it.
//!
//! A perf event that counts nothing still gets these *sideband* records. There is one such event
//! for each CPU, which sees every process of the host, and it stamps them with the probes' clock.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag, Sampler};
use tracer_plan::plan::FileRegion;

use crate::engine::interface::Lifecycle;
use crate::process::Region;

/// This holds the records of over a thousand threads, on one CPU between two rounds.
const BUFFER_BYTES: usize = 128 << 10;

/// `PERF_RECORD_MISC_COMM_EXEC`, which tells an exec from a thread that renames itself.
const IS_EXEC: u16 = 1 << 13;

#[derive(Default)]
pub struct Sideband {
    buffers: Vec<Sampler>,
}

impl Sideband {
    pub fn open() -> io::Result<Self> {
        let mut builder = Builder::new(Software::DUMMY);
        builder.any_pid().enabled(true);
        builder.task(true).comm(true).comm_exec(true);
        builder.mmap(true).mmap2(true);
        builder.sample(SampleFlag::TIME).sample_id_all(true);
        builder.clockid(Clock::MONOTONIC);
        let cpus = aya::util::online_cpus().map_err(|(_, error)| error)?;
        let open = |cpu: u32| builder.one_cpu(cpu as usize).build()?.sampled(BUFFER_BYTES);
        let buffers = cpus.into_iter().map(open).collect::<io::Result<_>>()?;
        Ok(Self { buffers })
    }

    pub fn read(&mut self, mut take: impl FnMut(u64, u32, Lifecycle)) {
        for buffer in &mut self.buffers {
            while let Some(record) = buffer.next_record() {
                // The time is all that was asked to follow each record.
                if let Some(time) = record.to_contiguous().last_chunk()
                    && let Ok(parsed) = record.parse_record()
                    && let Some((pid, lifecycle)) = decode(parsed, record.misc())
                {
                    take(u64::from_ne_bytes(*time), pid, lifecycle);
                }
            }
        }
    }
}

fn decode(record: Record<'_>, flags: u16) -> Option<(u32, Lifecycle)> {
    Some(match record {
        Record::Fork(new) if new.tid != new.pid => {
            let (tid, creator) = (new.tid, new.ptid);
            (new.pid, Lifecycle::ThreadBegin { tid, creator })
        }
        Record::Exit(old) => (old.pid, Lifecycle::ThreadEnd { tid: old.tid }),
        Record::Comm(name) if flags & IS_EXEC != 0 => (name.pid, Lifecycle::Exec),
        Record::Comm(new) => {
            let (tid, name) = (new.tid, String::from_utf8_lossy(&new.comm).into_owned());
            (new.pid, Lifecycle::Named { tid, name })
        }
        Record::Mmap2(map) => {
            let region = Region {
                place: FileRegion {
                    addresses: map.addr..map.addr.saturating_add(map.len),
                    file_offset: map.pgoff,
                    is_executable: true,
                    ..FileRegion::default()
                },
                inode: map.ino().unwrap_or(0),
                path: OsStr::from_bytes(&map.filename).into(),
                is_covered: false,
            };
            (map.pid, Lifecycle::Mapped(Box::new(region)))
        }
        _ => return None,
    })
}
