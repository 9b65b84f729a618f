//! What retrieval finds in one repository, in a form that a log can hold.

use serde::{Deserialize, Serialize};

use super::RunId;

/// Where a passage comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Provenance {
    /// A closed issue.
    Issue {
        number: u64,
    },
    /// A merged pull request.
    Pull {
        number: u64,
    },
    Run {
        id: RunId,
    },
    /// `symbol` is dotted, and `<module>` for top-level code and for files that are not Python.
    Code {
        path: String,
        symbol: String,
        first_line: u32,
        last_line: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    pub from: Provenance,
    pub title: String,
    /// Redacted. A quotation is checked against this and the title.
    pub text: String,
    /// The share of the issue's words that it has, by BM25: from 0 to 1.
    pub relevance: f64,
    /// The cosine of the two embeddings.
    pub similarity: Option<f64>,
    pub in_traceback: bool,
    /// Only such a hit can ground a diagnosis.
    pub clears_floor: bool,
}

/// A line of a pasted traceback that is in the repository's code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MappedFrame {
    pub path: String,
    pub symbol: String,
    /// The traceback's line if the symbol still holds it, and else the symbol's first.
    pub line: u32,
}

impl Hit {
    /// What it is cited as: `#12`, `run 1a2b…` or `shop/cart.py:10-14`.
    pub fn label(&self) -> String {
        match &self.from {
            Provenance::Issue { number } | Provenance::Pull { number } => format!("#{number}"),
            Provenance::Run { id } => format!("run {id}"),
            Provenance::Code { path, first_line, last_line, .. } => format!("{path}:{first_line}-{last_line}"),
        }
    }
}
