//! Lays out lines and tables. All text passes through here, and is made printable.

use std::io::{self, Write};

use comfy_table::{CellAlignment, presets};
use trace_format::printable;

use super::units::number;

/// Prose is wrapped to this width.
const WIDTH: usize = 100;

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: &str) {
        self.0
            .push_str(&printable(text).trim_end().replace('\u{a0}', " "));
        self.0.push('\n');
    }

    /// Wraps prose, and indents it to line up after `bullet`.
    pub fn paragraph(&mut self, bullet: &str, text: &str) {
        let (mut line, indent) = (bullet.to_owned(), bullet.chars().count());
        for word in text.split_inclusive(' ') {
            let length = line.chars().count();
            if length > indent && length + word.trim_end().chars().count() > WIDTH {
                self.line(&std::mem::replace(&mut line, " ".repeat(indent)));
            }
            line.push_str(word);
        }
        self.line(&line);
    }

    pub fn blank(&mut self) {
        self.0.push('\n');
    }

    pub fn table(&mut self, table: &Table) {
        table.0.lines().for_each(|line| self.line(&line));
    }

    /// Says how many of `total` rows were left out, and where they are.
    pub fn more(&mut self, total: usize, shown: usize, command: &str) {
        if total > shown {
            let more = number((total - shown) as u64);
            self.line(&format!("  … and {more} more: see `analyzer {command}`"));
        }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(self.0.as_bytes())
    }
}

/// A column of labels, then columns of numbers.
pub struct Table(comfy_table::Table);

impl Table {
    pub fn new(rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::NOTHING);
        for row in rows {
            table.add_row(row.iter().map(|cell| printable(cell)));
        }
        for (position, column) in table.column_iter_mut().enumerate() {
            column.set_padding((if position == 0 { 0 } else { 2 }, 0));
            if position > 0 {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Self(table)
    }

    pub fn with_last_column_left(mut self) -> Self {
        if let Some(column) = self.0.column_iter_mut().last() {
            column.set_cell_alignment(CellAlignment::Left);
        }
        self
    }

    pub fn width(&self) -> usize {
        let columns = self.0.column_max_content_widths();
        columns.iter().map(|&width| usize::from(width) + 2).sum()
    }
}

pub fn heading(cells: &[&str]) -> Vec<String> {
    cells.iter().map(|&cell| cell.into()).collect()
}

/// A bar of up to `width` cells. Nothing above zero is invisible.
pub fn bar(value: u64, largest: u64, width: usize) -> String {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = scale(value, largest, width * 8);
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}

/// One upright bar for each value.
pub fn sparkline(values: &[u64]) -> String {
    const HEIGHTS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let largest = values.iter().copied().max().unwrap_or(0);
    let height = |&value| HEIGHTS[scale(value, largest, HEIGHTS.len() - 1)];
    values.iter().map(height).collect()
}

fn scale(value: u64, largest: u64, steps: usize) -> usize {
    (u128::from(value) * steps as u128).div_ceil(largest.max(1).into()) as usize
}
