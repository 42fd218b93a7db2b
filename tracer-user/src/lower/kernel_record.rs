//! One record of the kernel's view, as it comes from a ring.

use tracer_abi::kernel::{Header, Registers};
use zerocopy::FromBytes;

pub struct KernelRecord<'a> {
    pub header: Header,
    /// Only a sleep and a sample have them.
    pub registers: Option<Registers>,
    /// It begins at `sp`, and is empty if its ring had no room to spare.
    pub stack: &'a [u8],
}

impl<'a> KernelRecord<'a> {
    /// `time_ns` is its place in the one order of time.
    pub fn parse(time_ns: u64, bytes: &'a [u8]) -> Option<Self> {
        let (header, body) = Header::read_from_prefix(bytes).ok()?;
        let (registers, stack) = Registers::read_from_prefix(body).ok().unzip();
        Some(Self {
            header: Header { time_ns, ..header },
            registers,
            stack: stack.unwrap_or_default(),
        })
    }
}
