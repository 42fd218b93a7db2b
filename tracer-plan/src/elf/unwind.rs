//! Function bounds and stack depths from `.eh_frame`.
//!
//! Exceptions need this section, so stripping leaves it in place. It has an entry for each
//! function, which says for each instruction how to compute the *frame base*: what the stack
//! pointer was before the function was called.

use std::ops::Range;

use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, LittleEndian};
use gimli::{Register, UnwindContext, UnwindSection};

use super::content::Content;

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

/// The range of each function and the position of its entry, sorted by address.
pub struct UnwindIndex(Vec<(Range<u64>, EhFrameOffset)>);

impl UnwindIndex {
    pub(super) fn read(content: &Content) -> Self {
        let mut functions = Vec::new();
        if let Some((section, bases)) = eh_frame(content) {
            let mut entries = section.entries(&bases);
            while let Ok(Some(entry)) = entries.next() {
                // A signal frame's range begins a byte before its code.
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(fde) = partial.parse(Section::cie_from_offset)
                    && !fde.is_signal_trampoline()
                {
                    let range = fde.initial_address()..fde.end_address();
                    functions.push((range, fde.offset().into()));
                }
            }
        }
        functions.sort_by_key(|(range, _)| range.start);
        Self(functions)
    }

    /// The addresses at which functions begin, from `address` on.
    pub fn starts_from(&self, address: u64) -> impl Iterator<Item = u64> {
        let first = self.0.partition_point(|(range, _)| range.start < address);
        self.0[first..].iter().map(|(range, _)| range.start)
    }

    pub(super) fn find(&self, address: u64) -> Option<(Range<u64>, EhFrameOffset)> {
        let after = self.0.partition_point(|(range, _)| range.start <= address);
        let nearest = self.0[..after].last().cloned();
        nearest.filter(|(range, _)| range.contains(&address))
    }

    pub(super) fn frame_rule(&self, content: &Content, address: u64) -> Option<(Register, i64)> {
        let (_, position) = self.find(address)?;
        let (section, bases) = eh_frame(content)?;
        let fde = section.fde_from_offset(&bases, position, Section::cie_from_offset);
        let (fde, mut context) = (fde.ok()?, UnwindContext::new());
        let row = fde.unwind_info_for_address(&section, &bases, &mut context, address);
        match *row.ok()?.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Some((register, offset)),
            CfaRule::Expression(_) => None,
        }
    }
}

fn eh_frame(content: &Content) -> Option<(Section<'_>, BaseAddresses)> {
    let (address, bytes) = content.section(".eh_frame")?;
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    Some((section, BaseAddresses::default().set_eh_frame(address)))
}
