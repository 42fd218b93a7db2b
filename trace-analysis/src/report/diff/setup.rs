//! What was not the same in all runs, apart from their times.

use std::collections::BTreeSet;

use serde::Serialize;

use super::run::Run;

#[derive(Debug, Serialize)]
pub struct Difference {
    pub name: String,
    /// The values in any of that side's runs. There are none if no trace says.
    pub before: BTreeSet<String>,
    pub after: BTreeSet<String>,
}

pub(super) fn differences(sides: [&[Run]; 2]) -> Vec<Difference> {
    let runs = || sides.into_iter().flatten();
    let values = |run: &Run, name: &str| run.setup.get(name).cloned().unwrap_or_default();
    let varies =
        |name: &&String| BTreeSet::from_iter(runs().map(|run| values(run, name))).len() > 1;
    let difference = |name: &String| {
        let [before, after] =
            sides.map(|runs| runs.iter().flat_map(|run| values(run, name)).collect());
        Difference {
            name: name.clone(),
            before,
            after,
        }
    };
    let names = BTreeSet::from_iter(runs().flat_map(|run| run.setup.keys()));
    names.into_iter().filter(varies).map(difference).collect()
}
