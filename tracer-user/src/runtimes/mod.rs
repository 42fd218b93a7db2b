//! Finds, in a runtime's own code, the offsets and call sites that its profile names.
//!
//! Users build runtimes with other compilers and other limits, so nothing here is tied to a build.
//! What cannot be established comes back as a reason, and is reported as not observable.

mod starpu;

use crate::binary::Binary;
use crate::binary::x86_64::Accessor;
use crate::expr::Expr;

#[derive(Clone, Copy)]
pub struct Layout {
    /// The expression for `$name(...)`, in terms of its arguments.
    pub value: fn(&Binary, &str) -> Result<Expr, String>,
    /// The instructions for `site = "name"`.
    pub sites: fn(&Binary, &str) -> Result<Vec<FoundSite>, String>,
}

pub struct FoundSite {
    pub address: u64,
    /// What `arg0`, `arg1` and so on mean there.
    pub args: Vec<Expr>,
}

pub fn layout(name: &str) -> Option<Layout> {
    match name {
        "starpu" => Some(starpu::LAYOUT),
        _ => None,
    }
}

fn explore(binary: &Binary, function: &str) -> Result<Accessor, String> {
    let entry = binary.symbols().function(function);
    let entry = entry.ok_or_else(|| format!("{binary} has no function `{function}`"))?;
    Ok(Accessor::explore(binary, entry))
}

/// The one value among `candidates`. With none or several, `function` does not settle the matter.
fn only<T: PartialEq>(
    function: &str,
    candidates: impl IntoIterator<Item = T>,
) -> Result<T, String> {
    let mut candidates = candidates.into_iter();
    let first = candidates
        .next()
        .filter(|first| candidates.all(|other| other == *first));
    first.ok_or_else(|| format!("the code of `{function}` does not show the layout"))
}
