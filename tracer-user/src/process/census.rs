//! Reads from `/proc` what each thread of a process is doing.
//!
//! The scheduler reports only changes, so without this a thread that never switches would be unknown.

use std::fs::{File, read, read_to_string};
use std::os::unix::fs::FileExt;

use tracer_abi::kernel::{MAX_STACK, Registers, state};

use super::handle::Process;

/// Later threads get no copy of their stack, which bounds the memory and the time.
const MAX_STACKS: usize = 1024;

pub struct FoundThread {
    pub tid: u32,
    pub name: String,
    /// `None` if it is runnable, or running.
    pub sleep: Option<FoundSleep>,
}

#[derive(Default)]
pub struct FoundSleep {
    /// The bits that are named in [`state`].
    pub state: u32,
    /// Of these `/proc` lacks `bp` and the flags, and without leave to trace the process, all.
    pub registers: Option<Registers>,
    pub stack: Vec<u8>,
}

pub fn census(process: &Process) -> Vec<FoundThread> {
    let memory = process.open_memory();
    let find = |(index, tid)| {
        let memory = memory.as_ref().filter(|_| index < MAX_STACKS);
        find(process.pid, tid, memory)
    };
    let threads = process.threads().enumerate().filter_map(find).collect();
    // Its pid may be a stranger's by now.
    if process.has_exited() {
        Vec::new()
    } else {
        threads
    }
}

/// `None` if the thread has ended.
fn find(pid: u32, tid: u32, memory: Option<&File>) -> Option<FoundThread> {
    let directory = format!("/proc/{pid}/task/{tid}");
    let stat = read(format!("{directory}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name may hold anything, brackets too.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let state = match rest.chars().next()? {
        'Z' | 'X' => return None,
        'R' => None,
        't' => Some(state::TRACED),
        'T' => Some(state::STOPPED),
        _ => Some(0),
    };
    let sleep = state.map(|state| {
        let line = read_to_string(format!("{directory}/syscall"));
        let registers = line.ok().and_then(|line| registers(&line));
        let stack = (memory.zip(registers)).map(|(memory, saved)| stack(memory, saved.sp));
        FoundSleep {
            state,
            registers,
            stack: stack.unwrap_or_default(),
        }
    });
    let name = name.to_owned();
    Some(FoundThread { tid, name, sleep })
}

/// The line has the call's number, its arguments unless that is -1, and then `sp` and `ip`.
fn registers(line: &str) -> Option<Registers> {
    let (call, rest) = line.split_once(' ')?;
    let number = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let numbers: Option<Vec<_>> = rest.split_whitespace().map(number).collect();
    let (arguments, &[sp, ip]) = numbers.as_ref()?.split_last_chunk()?;
    Some(Registers {
        ip,
        sp,
        call: call.parse().ok()?,
        arguments: arguments.first_chunk().copied().unwrap_or_default(),
        ..Registers::default()
    })
}

fn stack(memory: &File, sp: u64) -> Vec<u8> {
    let mut bytes = vec![0; MAX_STACK];
    let len = memory.read_at(&mut bytes, sp).unwrap_or(0);
    bytes.truncate(len);
    bytes
}
