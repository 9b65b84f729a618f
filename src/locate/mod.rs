//! Where the fault may be: an index of the code, and suspects ranked on it. Pure.

mod definitions;
mod faults;
mod graph;
mod index;
mod involvement;
mod keywords;
mod map;
mod modules;
mod names;
mod rank;
mod reason;
mod signals;
mod sources;
mod spectrum;
mod symptoms;
mod text;

#[cfg(test)]
mod tests;

pub use definitions::Definition;
pub use faults::{Fault, faults};
pub use index::Index;
pub use keywords::{Found, Leads, by_keywords};
pub use rank::{Clues, rank};
pub use text::{identifiers, words};
