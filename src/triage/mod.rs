//! The verdicts of a triage: an issue's route and the checks on a diagnosis. Pure.

mod checks;
mod ci;
mod labels;
mod risk;
mod routing;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

pub use checks::{check, closed_to_posts};
pub use ci::failing_ci;
pub use labels::{labels_for_ci, labels_on_offer, labels_to_add};
pub use routing::route;

use crate::pattern::pattern;
use crate::run::Dossier;

/// Without HTML comments, which hold a template's advice, or words that no maintainer has seen.
pub fn as_shown(text: &str) -> Cow<'_, str> {
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--.*?-->"));
    HIDDEN.replace_all(text, "")
}

/// The description and the comments.
pub fn whole_thread(dossier: &Dossier) -> String {
    texts(dossier).skip(1).collect::<Vec<_>>().join("\n\n")
}

/// The title, the description and each comment.
fn texts(dossier: &Dossier) -> impl Iterator<Item = Cow<'_, str>> {
    let comments = dossier.comments.iter().map(|remark| &remark.body);
    [&dossier.title, &dossier.body].into_iter().chain(comments).map(|text| as_shown(text))
}
