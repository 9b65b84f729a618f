//! Which side of the line a change is on, for taking a branch apart into its tests and the rest.

use super::layout::{defines_tests, file_name, has_test_name};
use super::{Boundary, Part};
use crate::patch::FileChange;
use crate::python;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Source,
    /// A module with tests in it.
    Tests,
    /// A helper of the tests, their data, or tests that are not Python.
    Support,
    Conftest,
    /// It decides how the tests are run or what is installed, or the settings protect it.
    Configuration,
    /// Workflows, git's own files, links and submodules, which Grappy never publishes.
    Machinery,
}

impl Boundary<'_> {
    pub fn side_of(&self, change: &FileChange) -> Side {
        let has_tests = |bytes| has_test_name(&change.path) && defines_tests(&python::decode(bytes));
        match self.part_touched_by(change) {
            None if self.changes_only_inline_tests(change) => Side::Support,
            None => Side::Source,
            Some(Part::Tests) if has_tests(change.old_bytes()) || has_tests(change.new_bytes()) => Side::Tests,
            Some(Part::Tests | Part::Helper | Part::Data) => Side::Support,
            Some(Part::Automation | Part::Git | Part::Link) => Side::Machinery,
            Some(Part::Configuration) if file_name(&change.path) == "conftest.py" => Side::Conftest,
            Some(_) => Side::Configuration,
        }
    }

    pub fn test_files(&self) -> impl Iterator<Item = &str> {
        self.listing.keys().map(String::as_str).filter(|path| self.is_test_file(path))
    }
}
