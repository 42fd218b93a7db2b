//! Prints results for programs and browsers. Text from a traced program stays text in every format.

pub mod csv;
pub mod dump;
pub mod folded;
pub mod html;
pub mod json;
pub mod stats;
