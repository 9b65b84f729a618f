//! Verdicts on tests and patches. Pure.

mod blame;
mod command;
mod green;
mod instructions;
mod oracle;
mod pairing;
mod red;
mod regression;
mod targets;
mod warnings;
mod wording;

pub use command::{Exit, command_passes, command_red, command_warnings, compare_results};
pub use green::{Standard, untampered};
pub use instructions::instructions_in;
pub use oracle::{Boundary, Side, is_code, is_named_as_a_test, is_test_code};
pub use red::red;
pub use regression::{Inquiry, Rerun};
pub use targets::{find_target_files, nearest};
pub use warnings::{TargetSource, warnings};
pub use wording::listed;
