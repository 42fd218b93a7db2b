//! Function bounds and stack depths from `.eh_frame`.
//!
//! Exceptions need this section, so stripping leaves it in place. It has an entry for each
//! function, which says for each instruction how to compute the *frame base*: what the stack
//! pointer was before the function was called.

use std::ops::Range;

use gimli::{BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, LittleEndian};
use gimli::{Operation, Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection};

use super::content::Content;

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

/// The range of each function and the position of its entry, sorted by address.
pub struct UnwindIndex(Vec<(Range<u64>, EhFrameOffset)>);

/// How to find a function's caller, from one instruction in it.
pub struct UnwindRule<const N: usize> {
    pub frame_base: (Register, i64),
    /// The frame base is stored at that address, as in a function that aligns its stack.
    pub is_stored: bool,
    /// Where each register that was asked for is saved: at an offset from a register, or else from
    /// the frame base.
    pub saved: [Option<(Option<Register>, i64)>; N],
}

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

    /// `None` if the rule is missing, or is any other expression than a register and an offset.
    pub(super) fn rule<const N: usize>(
        &self,
        content: &Content,
        address: u64,
        registers: [Register; N],
    ) -> Option<UnwindRule<N>> {
        let (_, position) = self.find(address)?;
        let (section, bases) = eh_frame(content)?;
        let fde = section.fde_from_offset(&bases, position, Section::cie_from_offset);
        let (fde, mut context) = (fde.ok()?, UnwindContext::new());
        let row = fde.unwind_info_for_address(&section, &bases, &mut context, address);
        let row = row.ok()?;
        let evaluate = |expression: UnwindExpression<usize>| {
            let mut operations = (expression.get(&section).ok()?).operations(fde.cie().encoding());
            let Operation::RegisterOffset {
                register, offset, ..
            } = operations.next().ok()??
            else {
                return None;
            };
            match [operations.next().ok()?, operations.next().ok()?] {
                [None, _] => Some(((register, offset), false)),
                [Some(Operation::Deref { .. }), None] => Some(((register, offset), true)),
                _ => None,
            }
        };
        let (frame_base, is_stored) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => ((register, offset), false),
            CfaRule::Expression(expression) => evaluate(expression)?,
        };
        let saved = registers.map(|register| match row.register(register) {
            RegisterRule::Offset(offset) => Some((None, offset)),
            RegisterRule::Expression(expression) => {
                let ((register, offset), is_stored) = evaluate(expression)?;
                (!is_stored).then_some((Some(register), offset))
            }
            _ => None,
        });
        Some(UnwindRule {
            frame_base,
            is_stored,
            saved,
        })
    }
}

fn eh_frame(content: &Content) -> Option<(Section<'_>, BaseAddresses)> {
    let (address, bytes) = content.section(".eh_frame")?;
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    Some((section, BaseAddresses::default().set_eh_frame(address)))
}
