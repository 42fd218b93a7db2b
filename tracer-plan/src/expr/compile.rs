//! Turns expressions into the steps of a [`Recipe`].
//!
//! A step computes `base + index × scale + offset`, and may load from there and mask the result.
//! Each load or cast thus takes one step, whose result later steps use like a register.

use tracer_abi::{MAX_STEPS, Recipe, Step, flag, slot};

use super::{Atom, Expr};
use crate::refusal::{Result, refuse};

/// Builds one recipe. Each method returns the step that will hold the value.
#[derive(Clone, Default)]
pub struct Compiler {
    steps: Vec<Step>,
}

impl Compiler {
    pub fn value(&mut self, expr: &Expr) -> Result<u8> {
        let step = self.last_step(expr)?;
        self.shared(step)
    }

    /// Also drops the hit in the kernel unless the value is zero, or is not, as wanted.
    pub fn filter(&mut self, expr: &Expr, wants_zero: bool) -> Result<u8> {
        let position = self.value(expr)?;
        self.steps[usize::from(position)].flags |= match wants_zero {
            true => flag::REQUIRE_ZERO,
            false => flag::REQUIRE_NONZERO,
        };
        Ok(position)
    }

    /// Also reads the string there; a fallback only when the string before it was missing.
    pub fn text(&mut self, pointer: &Expr, is_fallback: bool) -> Result<u8> {
        let mut step = self.last_step(pointer)?;
        step.flags |= flag::TEXT | if is_fallback { flag::FALLBACK } else { 0 };
        self.push(step)
    }

    pub fn finish(self) -> Recipe {
        let mut recipe = Recipe {
            len: self.steps.len() as u32,
            ..Recipe::default()
        };
        recipe.steps[..self.steps.len()].copy_from_slice(&self.steps);
        recipe
    }

    /// Adds the steps that `expr` builds on, and returns the one that completes it.
    fn last_step(&mut self, expr: &Expr) -> Result<Step> {
        let (inner, mask, width, is_signed) = match expr.as_atom() {
            Some(Atom::Load(int, address)) => (address, int.mask(), int.bytes, int.signed),
            Some(Atom::Cast(int, value)) => (value, int.mask(), 0, int.signed),
            Some(Atom::And(mask, value)) => match value.as_load() {
                Some((int, address)) if !int.signed => {
                    (address, int.mask() & mask, int.bytes, false)
                }
                _ => (value, *mask, 0, false),
            },
            _ => return self.sum(expr),
        };
        let flags = if is_signed { flag::SIGNED } else { 0 };
        Ok(Step {
            mask,
            width,
            flags,
            ..self.sum(inner)?
        })
    }

    /// A step has one plain and one scaled operand, so a longer sum takes several.
    fn sum(&mut self, expr: &Expr) -> Result<Step> {
        let zero = Step {
            base: slot::ZERO,
            index: slot::ZERO,
            mask: u64::MAX,
            ..Step::default()
        };
        let mut step = zero;
        for (atom, factor) in &expr.terms {
            let operand = self.operand(atom)?;
            if *factor == 1 && step.base == slot::ZERO {
                step.base = operand;
                continue;
            }
            if step.index != slot::ZERO {
                step = Step {
                    base: slot::VALUES + self.shared(step)?,
                    ..zero
                };
            }
            step.index = operand;
            step.scale = i32::try_from(factor.cast_signed())
                .map_err(|_| format!("the factor {factor} does not fit in 32 bits"))?;
        }
        Ok(Step {
            offset: expr.constant,
            ..step
        })
    }

    fn operand(&mut self, atom: &Atom) -> Result<u8> {
        match atom {
            Atom::Register(register) => Ok(*register),
            Atom::Load(..) | Atom::Cast(..) | Atom::And(..) => {
                Ok(slot::VALUES + self.value(&atom.clone().into())?)
            }
            _ => Err("it needs a value that a probe cannot read there".into()),
        }
    }

    /// Uses an earlier step that computes the same, if there is one.
    fn shared(&mut self, step: Step) -> Result<u8> {
        let computes_the_same = |known: &Step| {
            Step {
                flags: known.flags & flag::SIGNED,
                ..*known
            } == step
        };
        match self.steps.iter().position(computes_the_same) {
            Some(position) => Ok(position as u8),
            None => self.push(step),
        }
    }

    fn push(&mut self, step: Step) -> Result<u8> {
        if self.steps.len() == MAX_STEPS {
            refuse!("one probe reads at most {MAX_STEPS} values, pointers included");
        }
        self.steps.push(step);
        Ok(self.steps.len() as u8 - 1)
    }
}

#[cfg(test)]
mod tests {
    use tracer_abi::{Memory, Outcome, Slots, TextRead};

    use super::*;
    use crate::expr::Int;

    /// Each word below 0x9000 holds minus its own address.
    struct Negated;

    impl Memory for Negated {
        fn load(&mut self, address: u64, _: u8) -> Option<u64> {
            (address < 0x9000).then(|| address.wrapping_neg())
        }

        fn text(&mut self, _: u32, _: u64) -> TextRead {
            TextRead::Missing
        }
    }

    /// Runs with register `n` holding `n × 0x1000`.
    fn run(compiler: Compiler, position: u8) -> (Outcome, i64) {
        let mut slots: Slots = std::array::from_fn(|n| if n < 16 { n as u64 * 0x1000 } else { 0 });
        let outcome = compiler.finish().run(&mut slots, &mut Negated);
        (outcome, slots[usize::from(slot::VALUES + position)] as i64)
    }

    fn value(expr: &Expr) -> (Outcome, i64) {
        let mut compiler = Compiler::default();
        let position = compiler.value(expr).unwrap();
        run(compiler, position)
    }

    const READ: Outcome = Outcome::Record { unreadable: 0 };

    #[test]
    fn sums_loads_and_casts_give_their_values() {
        let r = Expr::register;
        assert_eq!(
            value(&(r(1) * 3 + r(2) * 5 - r(3) + r(4) + 7.into())),
            (READ, 0xe007)
        );
        assert_eq!(value(&(r(1) + 8.into()).load(Int::I32)), (READ, -0x1008));
        assert_eq!(value(&r(1).load(Int::unsigned(2))), (READ, 0xf000));
        assert_eq!(
            value(&r(1).load(Int::signed(2)).cast(Int::U32)),
            (READ, 0xffff_f000)
        );
        assert_eq!(value(&r(9).cast(Int::signed(2))), (READ, -0x7000));
        assert_eq!(value(&(r(3).and(0x2000) + 1.into())), (READ, 0x2001));
    }

    #[test]
    fn a_failed_load_taints_what_follows_with_its_address() {
        let chain = Expr::register(10).load(Int::U64).load(Int::U64);
        assert_eq!(
            value(&chain),
            (Outcome::Record { unreadable: 0b11 }, 0xa000)
        );
    }

    #[test]
    fn a_filter_drops_the_hit() {
        for (wants_zero, outcome) in [(true, Outcome::Filtered), (false, READ)] {
            let mut compiler = Compiler::default();
            let position = compiler.filter(&Expr::register(1), wants_zero).unwrap();
            assert_eq!(run(compiler, position).0, outcome);
        }
    }
}
