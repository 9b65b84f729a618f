//! The repair workflow, from a failing test to a tested patch. It knows nothing of GitHub or HTTP.
//!
//! `workflow.rs` leads from each step to its code.

mod adjust;
mod bisect;
mod candidate;
mod check;
mod evidence;
mod localize;
mod look_ups;
mod order;
mod prompts;
mod propose;
mod replies;
mod reply_actions;
mod reproduce;
mod rerun;
mod revise;
mod search;
mod snippets;
mod steps;
mod suite;
mod tools;
mod visible_files;
mod workflow;
mod workspace;

pub use look_ups::look_up_in_files;
pub use reply_actions::{ReplyAction, action_in, has_edits};
pub use reproduce::reproduce;
pub use rerun::rerun;
pub use visible_files::{VisibleFiles, numbered, repository_redactor};
pub use workflow::RepairWorkflow;
pub use workspace::Workspace;
