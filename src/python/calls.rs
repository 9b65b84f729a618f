//! What the plugin's comparison of calls is given, and what it reports.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The text of each changed Python file, before and after.
pub type ChangedFiles = BTreeMap<String, [String; 2]>;

/// Which calls to record while tests run.
#[derive(Debug, Serialize)]
pub struct CallRecording<'a> {
    pub files: &'a ChangedFiles,
    pub test_files: Vec<&'a str>,
    pub failing: Vec<&'a str>,
}

/// With the paths and the time, the fields of `Instructions` in the plugin's `behaviour/comparison.py`.
#[derive(Debug, Serialize)]
pub struct CallInputs<'a> {
    pub files: &'a ChangedFiles,
    /// As the recorder reported them. Only the sandbox makes sense of them.
    pub recordings: &'a [serde_json::Value],
    pub fixed: Vec<&'a str>,
    pub passing: Vec<&'a str>,
    pub proposed: &'a [String],
    pub scripts: &'a [String],
    pub seed: u32,
}

#[derive(Debug, Default, Deserialize)]
pub struct CallReport {
    pub calls: u32,
    pub changed: u32,
    pub others_changed: u32,
    pub unlike_target: u32,
    /// How the failing tests' own calls change.
    pub target_kinds: BTreeSet<ChangeKind>,
    pub changes: Vec<ObservedChange>,
    /// Changed functions that no compared call ran, as `path::name`.
    pub unreached: Vec<String>,
    /// What the tests passed that could not be written as Python.
    pub obstacles: Vec<String>,
    /// The one that the tests use through Django. Calls run on SQLite.
    pub database: Option<String>,
    /// How many calls could not be compared, for each reason.
    pub troubles: BTreeMap<CallTrouble, u32>,
    /// What each of the given scripts printed, before and after.
    pub scripts: Vec<[Option<String>; 2]>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ObservedChange {
    pub call: String,
    pub before: String,
    pub after: String,
    pub script: String,
    pub test: Option<String>,
    pub expected: bool,
    pub kind: ChangeKind,
    /// It names nothing private, and sets no object's fields directly.
    pub is_public: bool,
    /// With the patch, its exception comes from a `raise` in the project.
    pub is_deliberate: bool,
    /// A test that passes on both trees makes exactly this call.
    pub is_of_passing_test: bool,
    /// How far it is from a recorded call. One likely edit costs less than 1.
    pub cost: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// Another result, or other output.
    Value,
    /// An object or a file is left in another state.
    State,
    /// An argument that was left alone is altered.
    Mutates,
    Raises,
    /// It raised, and now returns.
    Returns,
    OtherError,
    Hangs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallTrouble {
    Hung,
    Crashed,
    Blocked,
    Unstable,
    Unrepeatable,
    Skipped,
}
