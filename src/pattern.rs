//! Regular expressions that are written in the source.

use regex::Regex;

/// Never for outside text: a fault in `source` is a panic.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}
