//! Function bounds and stack depths from `.eh_frame`, which stripping leaves in place.

use std::ops::Range;

use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, LittleEndian};
use gimli::{UnwindContext, UnwindSection, X86_64};

use super::{Binary, Elf, section};
use crate::arch::x86_64::{RSP, register_named};
use crate::expr::Expr;

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

pub struct Frames {
    /// By address.
    functions: Vec<(Range<u64>, EhFrameOffset)>,
}

impl Frames {
    pub fn read(elf: &Elf<'_>) -> Self {
        let mut functions = Vec::new();
        if let Some((section, bases)) = eh_frame(elf) {
            let mut entries = section.entries(&bases);
            while let Ok(Some(entry)) = entries.next() {
                // A signal frame's range begins a byte before its code.
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(fde) = partial.parse(Section::cie_from_offset)
                    && !fde.is_signal_trampoline()
                {
                    functions.push((
                        fde.initial_address()..fde.end_address(),
                        fde.offset().into(),
                    ));
                }
            }
        }
        functions.sort_by_key(|(range, _)| range.start);
        Self { functions }
    }

    pub fn starts(&self) -> impl Iterator<Item = u64> {
        self.functions.iter().map(|(range, _)| range.start)
    }

    pub fn starts_from(&self, address: u64) -> impl Iterator<Item = u64> {
        let first = (self.functions).partition_point(|(range, _)| range.start < address);
        self.functions[first..].iter().map(|(range, _)| range.start)
    }

    pub fn range(&self, address: u64) -> Option<Range<u64>> {
        self.find(address).map(|(range, _)| range.clone())
    }

    fn find(&self, address: u64) -> Option<&(Range<u64>, EhFrameOffset)> {
        let after = self
            .functions
            .partition_point(|(range, _)| range.start <= address);
        self.functions[..after]
            .last()
            .filter(|(range, _)| range.contains(&address))
    }
}

impl Binary {
    /// Whether the function has something of its own on the stack at `address`. `None` if unknown.
    pub fn has_frame_at(&self, address: u64) -> Option<bool> {
        Some(self.frame_base(address)? != Expr::register(RSP) + 8.into())
    }

    /// What the stack pointer was before the function was called, as seen from `address` in it.
    pub fn frame_base(&self, address: u64) -> Option<Expr> {
        let (_, offset) = self.frames().find(address)?;
        let (section, bases) = eh_frame(&self.elf())?;
        let fde = section
            .fde_from_offset(&bases, *offset, Section::cie_from_offset)
            .ok()?;
        let mut context = UnwindContext::new();
        let row = fde
            .unwind_info_for_address(&section, &bases, &mut context, address)
            .ok()?;
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else {
            return None;
        };
        Some(register_named(X86_64::register_name(register)?)? + offset.cast_unsigned().into())
    }
}

fn eh_frame<'a>(elf: &Elf<'a>) -> Option<(Section<'a>, BaseAddresses)> {
    let (address, bytes) = section(elf, ".eh_frame")?;
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    Some((section, BaseAddresses::default().set_eh_frame(address)))
}
