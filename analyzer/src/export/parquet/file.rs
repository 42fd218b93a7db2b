//! One Parquet file, written a group of rows at a time.

use std::sync::Arc;

use anyhow::{Context, Result};
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use trace_analysis::model::{Name, Owner};

use crate::export::item::Stage;
use crate::files::Reopened;

const GROUP_ROWS: usize = 1 << 16;

/// Its columns follow `host`, `runtime` and `pid`. Any value may be null.
pub struct Schema {
    pub name: &'static str,
    pub texts: &'static [&'static str],
    pub numbers: &'static [&'static str],
}

pub struct ParquetFile {
    file: SerializedFileWriter<Reopened>,
    owner: Owner,
    texts: Vec<Vec<Option<Name>>>,
    numbers: Vec<Vec<Option<i64>>>,
    rows: usize,
}

impl ParquetFile {
    pub fn create(file: Reopened, schema: &Schema, owner: Owner) -> Result<Self> {
        let texts = ["host", "runtime"].iter().chain(schema.texts);
        let numbers = ["pid"].iter().chain(schema.numbers);
        let fields: String = (texts.map(|column| format!("optional binary {column} (UTF8);")))
            .chain(numbers.map(|column| format!("optional int64 {column};")))
            .collect();
        let message = parse_message_type(&format!("message {} {{ {fields} }}", schema.name))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        Ok(Self {
            file: SerializedFileWriter::new(file, Arc::new(message), Arc::new(properties.build()))?,
            owner,
            texts: vec![Vec::new(); schema.texts.len()],
            numbers: vec![Vec::new(); schema.numbers.len()],
            rows: 0,
        })
    }

    pub fn add(
        &mut self,
        texts: &[Option<Name>],
        numbers: &[Option<i64>],
        stage: &Stage,
    ) -> Result<()> {
        (self.texts.iter_mut().zip(texts)).for_each(|(column, &value)| column.push(value));
        (self.numbers.iter_mut().zip(numbers)).for_each(|(column, &value)| column.push(value));
        self.rows += 1;
        match self.rows {
            GROUP_ROWS => self.write_group(stage),
            _ => Ok(()),
        }
    }

    fn write_group(&mut self, stage: &Stage) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        let Owner {
            host, pid, runtime, ..
        } = &self.owner;
        let constants =
            [host.as_deref(), Some(runtime)].map(|text| vec![text.map(ByteArray::from); rows]);
        // Clones of a `ByteArray` share its bytes.
        let mut shared = foldhash::HashMap::<Name, ByteArray>::default();
        let texts = self.texts.iter_mut().map(|column| {
            let mut text = |name| {
                shared
                    .entry(name)
                    .or_insert_with(|| stage.names[name].into())
                    .clone()
            };
            Vec::from_iter(column.drain(..).map(|name| name.map(&mut text)))
        });
        let pids = vec![Some(i64::from(*pid)).filter(|&pid| pid != 0); rows];
        let mut group = self.file.next_row_group()?;
        for values in constants.into_iter().chain(texts) {
            write_column::<ByteArrayType>(&mut group, values)?;
        }
        for values in [pids]
            .into_iter()
            .chain(self.numbers.iter_mut().map(std::mem::take))
        {
            write_column::<Int64Type>(&mut group, values)?;
        }
        group.close()?;
        Ok(())
    }

    pub fn close(mut self, stage: &Stage) -> Result<()> {
        if self.rows > 0 {
            self.write_group(stage)?;
        }
        self.file.close()?;
        Ok(())
    }
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<'_, Reopened>,
    values: Vec<Option<T::T>>,
) -> Result<()> {
    let levels = Vec::from_iter(values.iter().map(|value| i16::from(value.is_some())));
    let present = Vec::from_iter(values.into_iter().flatten());
    let mut column = group
        .next_column()?
        .context("a table has too few columns")?;
    column
        .typed::<T>()
        .write_batch(&present, Some(&levels), None)?;
    Ok(column.close()?)
}
