//! Writes records to the thread's ring, and counts those that do not fit.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::{Array, ArrayOfMaps};
use aya_ebpf::helpers::generated::{
    bpf_get_prandom_u32, bpf_probe_read_user, bpf_probe_read_user_str,
};
use aya_ebpf::macros::btf_map;
use tracer_abi::{FILTERED, FILTERED_SAMPLING, MAX_RINGS, MAX_STEPS, MAX_TEXT};
use tracer_abi::{Header, Losses, Memory, Slots, TextRead, slot};

use crate::common::{self, NO_WAKEUP, Ring};

#[btf_map]
static RINGS: ArrayOfMaps<Ring, MAX_RINGS> = ArrayOfMaps::new();

#[btf_map]
static LOSSES: Array<Losses, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

/// A reservation must have a constant size. Most strings fit in this one.
const SHORT_TEXT: usize = 64;

#[repr(C)]
struct TextRecord<const N: usize> {
    header: Header,
    text: [u8; N],
}

pub struct Output {
    header: Header,
    ring: &'static Ring,
}

impl Output {
    #[inline(always)]
    pub fn new(header: Header, ring: u32) -> Option<Self> {
        RINGS.get(ring).map(|ring| Self { header, ring })
    }

    /// Writes the first `len` values, and says whether there was room.
    #[inline(always)]
    pub fn hit(&self, slots: &mut Slots, len: u32, unreadable: u32) -> bool {
        let header = Header {
            unreadable,
            ..self.header
        };
        // SAFETY: `slot::HEADER` is followed by room for a header, whose alignment is a slot's.
        unsafe {
            slots
                .as_mut_ptr()
                .add(slot::HEADER.into())
                .cast::<Header>()
                .write(header)
        };
        let end = usize::from(slot::VALUES) + (len as usize).min(MAX_STEPS);
        let record = &slots[slot::HEADER.into()..end];
        self.ring.output_untyped::<[u64]>(record, NO_WAKEUP).is_ok()
    }

    /// A sample that finds no room is no lost event.
    #[inline(always)]
    pub fn sample_filtered(&self) {
        // SAFETY: the helper takes no arguments.
        if unsafe { bpf_get_prandom_u32() }.is_multiple_of(FILTERED_SAMPLING) {
            let header = Header {
                text_step: FILTERED,
                ..self.header
            };
            let _ = self.ring.output_untyped::<Header>(header, NO_WAKEUP);
        }
    }

    /// Reads the string straight into the ring. `None` means that it needs more than `N` bytes.
    #[inline(always)]
    fn text_within<const N: usize>(&self, step: u32, address: u64) -> Option<TextRead> {
        let Some(mut entry) = self.ring.reserve_untyped::<TextRecord<N>>(0) else {
            return Some(TextRead::Lost);
        };
        let record = entry.as_mut_ptr();
        // SAFETY: the reservation has the record's size and alignment. The helper writes at most
        // `N` bytes, and fails on a bad address.
        let terminated_len = unsafe {
            (&raw mut (*record).header).write(Header {
                text_step: step + 1,
                ..self.header
            });
            bpf_probe_read_user_str((&raw mut (*record).text).cast(), N as u32, address as _)
        };
        if terminated_len <= 0 {
            entry.discard(NO_WAKEUP);
            return Some(TextRead::Missing);
        }
        if N < MAX_TEXT && terminated_len as usize == N {
            entry.discard(NO_WAKEUP);
            return None;
        }
        entry.submit(NO_WAKEUP);
        Some(if terminated_len == 1 {
            TextRead::Missing
        } else {
            TextRead::Found
        })
    }
}

impl Memory for Output {
    #[inline(always)]
    fn load(&mut self, address: u64, width: u8) -> Option<u64> {
        let mut value = 0u64;
        let width = u32::from(width).min(size_of::<u64>() as u32);
        // SAFETY: `value` has room for `width` bytes, and the helper fails on a bad address.
        let status = unsafe { bpf_probe_read_user((&raw mut value).cast(), width, address as _) };
        (status == 0).then_some(value)
    }

    #[inline(always)]
    fn text(&mut self, step: u32, address: u64) -> TextRead {
        self.text_within::<SHORT_TEXT>(step, address)
            .or_else(|| self.text_within::<MAX_TEXT>(step, address))
            .unwrap_or(TextRead::Missing)
    }
}

#[inline(always)]
pub fn count_loss(hit: &Header) {
    common::count_loss(LOSSES.get_ptr_mut(0), hit.site, hit.time_ns);
}
