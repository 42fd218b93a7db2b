//! The expression type. It is kept as a sum of scaled atoms, so that equal values compare equal
//! however they were computed, and the distance between two addresses is a subtraction.

use std::convert::Infallible;
use std::ops::{Add, Mul, Sub};

use super::Int;

/// `constant + Σ atom × factor`, modulo 2^64.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Expr {
    pub(super) constant: u64,
    /// Sorted by atom, with no factor of 0.
    pub(super) terms: Vec<(Atom, u64)>,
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

    /// Loads from `offset` bytes after this address.
    pub fn field(self, offset: i64, int: Int) -> Self {
        (self + offset.cast_unsigned().into()).load(int)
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

    pub fn first_atom(&self) -> Option<&Atom> {
        self.terms.first().map(|(atom, _)| atom)
    }

    /// Counts the wanted atoms, at any depth.
    pub fn count(&self, is_wanted: impl Fn(&Atom) -> bool + Copy) -> usize {
        let inside = |atom: &Atom| match atom {
            Atom::Load(_, inner) | Atom::Cast(_, inner) | Atom::And(_, inner) => {
                inner.count(is_wanted)
            }
            Atom::Layout(_, args) => args.iter().map(|arg| arg.count(is_wanted)).sum(),
            _ => 0,
        };
        let count = |(atom, _): &(Atom, u64)| usize::from(is_wanted(atom)) + inside(atom);
        self.terms.iter().map(count).sum()
    }

    pub fn contains(&self, is_wanted: impl Fn(&Atom) -> bool + Copy) -> bool {
        self.count(is_wanted) > 0
    }

    pub fn loads(&self) -> usize {
        self.count(|atom| matches!(atom, Atom::Load(..)))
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

    pub fn substitute(&self, old: &Atom, new: &Self) -> Self {
        self.replace(|atom| (atom == old).then(|| new.clone()))
    }

    /// The value of an expression that needs nothing but a function's `result`.
    pub fn evaluate(&self, result: u64) -> Option<u64> {
        let mut sum = self.constant;
        for (atom, factor) in &self.terms {
            let value = match atom {
                Atom::Result => result,
                Atom::Cast(int, inner) => int.extend(inner.evaluate(result)?),
                Atom::And(mask, inner) => inner.evaluate(result)? & mask,
                _ => return None,
            };
            sum = sum.wrapping_add(value.wrapping_mul(*factor));
        }
        Some(sum)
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
