//! Verdicts on tests and patches. Pure.

mod behaviour;
mod blame;
mod command;
mod environment;
mod green;
mod instructions;
mod oracle;
mod red;
mod regression;
mod targets;
mod warnings;
mod wording;

#[cfg(test)]
mod trust_tests;
#[cfg(test)]
mod verdict_tests;

pub use behaviour::behaviour_of;
pub use command::{Exit, command_passes, command_red, command_warnings, compare_results};
pub use environment::UnpatchedTree;
pub use green::{GreenCriteria, untampered};
pub use instructions::instructions_in;
pub use oracle::{Boundary, Side, is_code, is_named_as_a_test, is_test_code, only_adds_dependencies};
pub use red::{may_fail_by_chance, red};
pub use regression::{FlakinessRisk, RegressionCheck, RunPair};
pub use targets::{resolve_targets, tests_named};
pub use warnings::{TargetSource, warnings};
pub use wording::{listed, nearest};
