//! Integer expressions over a thread's registers and memory.
//!
//! Profiles, USDT operands and the disassembler all speak in these. An expression is kept as a sum
//! of scaled atoms, so that equal values compare equal however they were computed, and the distance
//! between two addresses is a subtraction.

mod compile;

use std::convert::Infallible;
use std::ops::{Add, Mul, Sub};

pub use compile::Compiler;

/// `constant + Σ atom × factor`, modulo 2^64.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Expr {
    constant: u64,
    /// Sorted by atom, with no factor of 0.
    terms: Vec<(Atom, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Atom {
    /// One of [`tracer_abi::slot`].
    Register(u8),
    Load(Int, Expr),
    Cast(Int, Expr),
    And(u64, Expr),

    // The planner replaces these before an expression is compiled.
    /// What is added to the binary's stated addresses at run time.
    LoadBias,
    Arg(u8),
    /// The row number, when a table is read.
    Row,
    /// The address of a variable or function.
    Symbol(String),
    /// A value that a runtime's layout provides, with its arguments.
    Layout(String, Vec<Expr>),

    /// A function's return value. It is known only after the hit that read the arguments.
    Result,
    /// A value that the disassembler could not follow.
    Opaque(u32),
}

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

    fn extend(self, value: u64) -> u64 {
        let sign = u64::from(self.signed) << (8 * self.bytes - 1);
        (value & self.mask() ^ sign).wrapping_sub(sign)
    }

    /// Whether a cast to `self` leaves every `inner` as it is.
    fn holds(self, inner: Self) -> bool {
        self == Self::U64 || self.bytes > inner.bytes && (self.signed || !inner.signed)
    }
}

impl Expr {
    pub fn register(slot: u8) -> Self {
        Atom::Register(slot).into()
    }

    /// Where the binary's stated `address` lies at run time.
    pub fn address(address: u64) -> Self {
        Self::from(Atom::LoadBias) + address.into()
    }

    pub fn load(self, int: Int) -> Self {
        Atom::Load(int, self).into()
    }

    pub fn cast(self, int: Int) -> Self {
        if let Some(value) = self.as_constant() {
            return int.extend(value).into();
        }
        match self.as_atom() {
            _ if int == Int::U64 => self,
            Some(Atom::Load(inner, _) | Atom::Cast(inner, _)) if int.holds(*inner) => self,
            Some(Atom::Load(inner, address)) if int.bytes <= inner.bytes => {
                address.clone().load(int)
            }
            Some(Atom::Cast(inner, value)) if int.bytes <= inner.bytes => value.clone().cast(int),
            _ => Atom::Cast(int, self).into(),
        }
    }

    pub fn and(self, mask: u64) -> Self {
        match self.as_constant() {
            Some(value) => (value & mask).into(),
            None => Atom::And(mask, self).into(),
        }
    }

    pub fn as_constant(&self) -> Option<u64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn as_atom(&self) -> Option<&Atom> {
        match &self.terms[..] {
            [(atom, 1)] if self.constant == 0 => Some(atom),
            _ => None,
        }
    }

    /// The type and the address, if this is a load.
    pub fn as_load(&self) -> Option<(Int, &Self)> {
        match self.as_atom()? {
            Atom::Load(int, address) => Some((*int, address)),
            _ => None,
        }
    }

    /// `self - origin`, if that is a constant.
    pub fn offset_from(&self, origin: &Self) -> Option<i64> {
        (self.terms == origin.terms).then(|| self.constant.wrapping_sub(origin.constant) as i64)
    }

    /// The binary's stated address, if this is one.
    pub fn as_address(&self) -> Option<u64> {
        self.offset_from(&Atom::LoadBias.into())
            .map(i64::cast_unsigned)
    }

    /// Calls `visit` for every atom, at any depth.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Atom)) {
        for (atom, _) in &self.terms {
            visit(atom);
            match atom {
                Atom::Load(_, inner) | Atom::Cast(_, inner) | Atom::And(_, inner) => {
                    inner.visit(visit);
                }
                Atom::Layout(_, args) => args.iter().for_each(|arg| arg.visit(visit)),
                _ => {}
            }
        }
    }

    pub fn count(&self, is_wanted: impl Fn(&Atom) -> bool) -> usize {
        let mut count = 0;
        self.visit(&mut |atom| count += usize::from(is_wanted(atom)));
        count
    }

    pub fn contains(&self, is_wanted: impl Fn(&Atom) -> bool) -> bool {
        self.count(is_wanted) > 0
    }

    pub fn is_opaque(&self) -> bool {
        self.contains(|atom| matches!(atom, Atom::Opaque(_)))
    }

    /// Replaces each outermost atom for which `replace` has an expression.
    pub fn try_replace<E>(
        &self,
        replace: &mut impl FnMut(&Atom) -> Result<Option<Self>, E>,
    ) -> Result<Self, E> {
        let mut sum = Self::from(self.constant);
        for (atom, factor) in &self.terms {
            let value = match (replace(atom)?, atom) {
                (Some(value), _) => value,
                (None, Atom::Load(int, inner)) => inner.try_replace(replace)?.load(*int),
                (None, Atom::Cast(int, inner)) => inner.try_replace(replace)?.cast(*int),
                (None, Atom::And(mask, inner)) => inner.try_replace(replace)?.and(*mask),
                (None, atom) => atom.clone().into(),
            };
            sum = sum + value * *factor;
        }
        Ok(sum)
    }

    pub fn replace(&self, mut replace: impl FnMut(&Atom) -> Option<Self>) -> Self {
        let Ok(replaced) = self.try_replace::<Infallible>(&mut |atom| Ok(replace(atom)));
        replaced
    }

    /// The value of an expression that needs nothing but a function's `result`.
    pub fn evaluate(&self, result: u64) -> Option<u64> {
        self.terms
            .iter()
            .try_fold(self.constant, |sum, (atom, factor)| {
                let value = match atom {
                    Atom::Result => result,
                    Atom::Cast(int, inner) => int.extend(inner.evaluate(result)?),
                    Atom::And(mask, inner) => inner.evaluate(result)? & mask,
                    _ => return None,
                };
                Some(sum.wrapping_add(value.wrapping_mul(*factor)))
            })
    }
}

impl From<u64> for Expr {
    fn from(constant: u64) -> Self {
        Self {
            constant,
            terms: Vec::new(),
        }
    }
}

impl From<Atom> for Expr {
    fn from(atom: Atom) -> Self {
        Self {
            constant: 0,
            terms: vec![(atom, 1)],
        }
    }
}

impl Add for Expr {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.constant = self.constant.wrapping_add(other.constant);
        for (atom, factor) in other.terms {
            match self.terms.binary_search_by(|(known, _)| known.cmp(&atom)) {
                Ok(at) => self.terms[at].1 = self.terms[at].1.wrapping_add(factor),
                Err(at) => self.terms.insert(at, (atom, factor)),
            }
        }
        self.terms.retain(|&(_, factor)| factor != 0);
        self
    }
}

impl Sub for Expr {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(other.mul(1u64.wrapping_neg()))
    }
}

impl Mul<u64> for Expr {
    type Output = Self;

    fn mul(mut self, by: u64) -> Self {
        self.constant = self.constant.wrapping_mul(by);
        self.terms.retain_mut(|(_, factor)| {
            *factor = factor.wrapping_mul(by);
            *factor != 0
        });
        self
    }
}

/// A test of a value against zero. `a == b` is kept as `a - b` being zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Condition<V = Expr> {
    pub value: V,
    pub wants_zero: bool,
}

impl<V> Condition<V> {
    pub fn negated(self) -> Self {
        Self {
            wants_zero: !self.wants_zero,
            ..self
        }
    }

    pub fn try_map<W, E>(&self, map: impl FnOnce(&V) -> Result<W, E>) -> Result<Condition<W>, E> {
        Ok(Condition {
            value: map(&self.value)?,
            wants_zero: self.wants_zero,
        })
    }
}
