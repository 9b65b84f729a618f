//! The `extras` and `groups` settings. Each replaces Grappy's own choice of its kind.

use super::reader::{DependencyList, ListOrigin, same_name};
use crate::run::{Code, Diagnostic};

pub struct ChosenLists<'a> {
    pub extras: Option<&'a [String]>,
    pub groups: Option<&'a [String]>,
}

impl ChosenLists<'_> {
    pub fn leaves_open(&self, list: &DependencyList) -> bool {
        match list.origin {
            ListOrigin::Extra(_) => self.extras.is_none(),
            ListOrigin::Group(_) => self.groups.is_none(),
            ListOrigin::File(_) | ListOrigin::Runner(_) => true,
        }
    }

    pub fn pick<'l>(&self, lists: &'l [DependencyList]) -> Result<Vec<&'l DependencyList>, Diagnostic> {
        let extras = lists.iter().filter_map(|list| match &list.origin {
            ListOrigin::Extra(name) => Some((name.as_str(), list)),
            _ => None,
        });
        let groups = lists.iter().filter_map(|list| match &list.origin {
            ListOrigin::Group(name) => Some((name.as_str(), list)),
            _ => None,
        });
        let mut picked = pick("extras", self.extras.unwrap_or_default(), &extras.collect::<Vec<_>>())?;
        picked.extend(pick("groups", self.groups.unwrap_or_default(), &groups.collect::<Vec<_>>())?);
        Ok(picked)
    }
}

fn pick<'l>(
    setting: &str,
    names: &[String],
    known: &[(&str, &'l DependencyList)],
) -> Result<Vec<&'l DependencyList>, Diagnostic> {
    if let Some(name) = names.iter().find(|name| !known.iter().any(|(known, _)| same_name(known, name))) {
        let known: Vec<String> = known.iter().map(|(name, _)| format!("`{name}`")).collect();
        let next_step = match known[..] {
            [] => format!("Remove it: the project declares no {setting}."),
            _ => format!("Choose from {}.", known.join(", ")),
        };
        return Err(Diagnostic::new(
            Code::InvalidSettings,
            format!("The `{setting}` setting names `{name}`, which is not declared."),
            next_step,
        ));
    }
    let is_named = |known: &str| names.iter().any(|name| same_name(known, name));
    Ok(known.iter().filter(|(known, _)| is_named(known)).map(|(_, list)| *list).collect())
}
