//! How each type of field becomes the integers of a column.

use super::{FieldReader, FieldWriter, Malformed};
use crate::Arg;

pub trait Field<'a>: Sized {
    fn write(self, row: &mut FieldWriter<'_>);
    fn read(row: &mut FieldReader<'a, '_>) -> Result<Self, Malformed>;
}

impl<'a> Field<'a> for u64 {
    fn write(self, row: &mut FieldWriter<'_>) {
        row.number(self);
    }

    #[inline(always)]
    fn read(row: &mut FieldReader<'a, '_>) -> Result<Self, Malformed> {
        row.number()
    }
}

impl<'a> Field<'a> for u32 {
    fn write(self, row: &mut FieldWriter<'_>) {
        row.number(self.into());
    }

    #[inline(always)]
    fn read(row: &mut FieldReader<'a, '_>) -> Result<Self, Malformed> {
        Self::try_from(row.number()?).map_err(|_| Malformed("an id over 32 bits"))
    }
}

impl<'a> Field<'a> for i64 {
    fn write(self, row: &mut FieldWriter<'_>) {
        row.number(self.cast_unsigned());
    }

    #[inline(always)]
    fn read(row: &mut FieldReader<'a, '_>) -> Result<Self, Malformed> {
        row.number().map(u64::cast_signed)
    }
}

impl<'a> Field<'a> for bool {
    fn write(self, row: &mut FieldWriter<'_>) {
        row.number(self.into());
    }

    #[inline(always)]
    fn read(row: &mut FieldReader<'a, '_>) -> Result<Self, Malformed> {
        Ok(row.number()? != 0)
    }
}

impl<'a> Field<'a> for &'a str {
    fn write(self, row: &mut FieldWriter<'_>) {
        row.text(self);
    }

    #[inline(always)]
    fn read(row: &mut FieldReader<'a, '_>) -> Result<Self, Malformed> {
        row.text()
    }
}

impl<'a> Field<'a> for &'a [Arg<'a>] {
    fn write(self, row: &mut FieldWriter<'_>) {
        row.args(self);
    }

    #[inline(always)]
    fn read(row: &mut FieldReader<'a, '_>) -> Result<Self, Malformed> {
        row.set_args_aside()?;
        Ok(&[])
    }
}

impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    fn write(self, row: &mut FieldWriter<'_>) {
        match self {
            Some(value) => value.write(row),
            None => row.mark_absent(),
        }
    }

    #[inline(always)]
    fn read(row: &mut FieldReader<'a, '_>) -> Result<Self, Malformed> {
        if row.is_absent() {
            return Ok(None);
        }
        T::read(row).map(Some)
    }
}
