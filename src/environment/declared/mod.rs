//! What a project says about the environment that its tests need. Pure: it sees only a listing and file contents.
//!
//! Nothing that a repository wrote reaches the installer as it was typed. Requirements are taken apart and put together
//! again from a name, extras and versions, and an index is only ever compared with those that the operator allows.

mod chosen_lists;
mod layout;
mod plan;
mod pytest_config;
mod reader;
mod request;
mod runners;
mod script;
mod services;
mod sources;
mod test_command;
mod tox;
mod tree;
mod workflow;

#[cfg(test)]
mod tests;

pub use layout::{BuildSystem, ProjectLayout};
pub use plan::{BuiltProjects, InstallPlan, PlanOptions};
pub use reader::WheelMetadata;
pub use request::{GitSource, InstallRequest, PackageSource, PackageSources, ProjectIndex, hashes_in};
pub use runners::TestSetup;
pub use services::Service;
pub use test_command::{Framework, ROOT};
pub use tree::{Lookup, RepoFiles, parse_ini};
