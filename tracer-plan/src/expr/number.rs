//! How numbers are stored, shown and written.

/// An integer type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Int {
    pub bytes: u8,
    pub signed: bool,
}

impl Int {
    pub const U64: Self = Self::unsigned(8);
    pub const U32: Self = Self::unsigned(4);
    pub const I32: Self = Self::signed(4);

    pub const fn unsigned(bytes: u8) -> Self {
        Self {
            bytes,
            signed: false,
        }
    }

    /// At full width the sign changes no bit, so there is only one such type.
    pub const fn signed(bytes: u8) -> Self {
        Self {
            bytes,
            signed: bytes < 8,
        }
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - 8 * u32::from(self.bytes))
    }

    pub(super) fn extend(self, value: u64) -> u64 {
        let sign = u64::from(self.signed) << (8 * self.bytes - 1);
        (value & self.mask() ^ sign).wrapping_sub(sign)
    }

    /// Whether a cast to `self` leaves every `inner` as it is.
    pub(super) fn holds(self, inner: Self) -> bool {
        self == Self::U64 || self.bytes > inner.bytes && (self.signed || !inner.signed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberFormat {
    Unsigned,
    Signed,
    Address,
    F32,
    F64,
}

/// Parses a decimal number, or a hexadecimal one after `0x`.
pub fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
