//! How much a word says: the fewer texts have it, the more.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::terms::terms;

/// A line is a count and the words that so many modules of Python's standard library have. The first counts them all.
const COMMON_WORDS: &str = include_str!("common_words.txt");

/// The inverse document frequency, scaled to 1 for a term that one text has.
pub fn among(total: usize, having: usize) -> f64 {
    let inverse = |having: usize| f64::ln_1p((total.max(1) as f64 - having as f64 + 0.5) / (having as f64 + 0.5));
    inverse(having) / inverse(1)
}

/// `ValueError` may be rare in one project, and is still no sign that an issue is about that project.
pub fn in_python(term: &str) -> f64 {
    static RARITIES: LazyLock<HashMap<String, f64>> = LazyLock::new(|| {
        let line = |line: &'static str| line.split_once(' ').and_then(|(n, words)| Some((n.parse().ok()?, words)));
        let mut lines = COMMON_WORDS.lines().map(|it| line(it).expect("each line starts with a count"));
        let (modules, _) = lines.next().expect("the file has a first line");
        // From the rarest, so that a stem is as common as its commonest word.
        let stems = lines.rev().flat_map(|(having, words)| terms(words).into_keys().map(move |stem| (stem, having)));
        stems.map(|(stem, having)| (stem, among(modules, having))).collect()
    });
    RARITIES.get(term).copied().unwrap_or(1.0)
}
