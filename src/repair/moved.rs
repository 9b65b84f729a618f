//! A run that is resumed builds its environment again, and another machine or another day may give another.

use std::collections::BTreeSet;

use crate::judge::listed;
use crate::run::EnvironmentFacts;

const RESUMED: &str = "The run was resumed with";

/// What to record in the place of `earlier`, if that would no longer be true of the steps to come.
pub fn to(mut present: EnvironmentFacts, earlier: &EnvironmentFacts) -> Option<EnvironmentFacts> {
    let names = BTreeSet::from_iter(present.packages.keys().chain(earlier.packages.keys()));
    let changed = names.into_iter().filter(|name| present.packages.get(*name) != earlier.packages.get(*name));
    let changed: Vec<_> = changed.collect();
    let differences = [
        (present.python != earlier.python).then(|| format!("Python {} for {}", present.python, earlier.python)),
        (!changed.is_empty()).then(|| format!("other versions of {}", listed(&changed))),
        (present.sandbox != earlier.sandbox).then(|| "another sandbox or other limits".to_owned()),
    ];
    let differences: Vec<_> = differences.into_iter().flatten().collect();
    if differences.is_empty() {
        return None;
    }
    present.notes.extend(earlier.notes.iter().filter(|note| note.starts_with(RESUMED)).cloned());
    present.notes.push(format!("{RESUMED} {}. The steps before that were not repeated.", differences.join("; ")));
    Some(present)
}
