//! Python's syntax and pytest's reports. Pure. Only this module knows the parser, whose API is unstable.

mod code_lines;
mod doctest;
mod facts;
mod literals;
mod modules;
mod mutations;
mod names;
mod outline;
mod pieces;
mod report;
mod shape;
mod source;
mod syntax;
mod term;
mod test_id;
mod unbound;
mod values;
mod walk;
mod xfail;

pub use code_lines::code_lines;
pub use doctest::{Example, doctest_examples, examples_in};
pub use facts::{At, Case, Checker, Facts, Global, Rebind, Return, Selector, Silencer, Swallow};
pub use literals::TestLiterals;
pub use modules::{is_runner_dependency, is_standard_module, is_test_runner, standard_modules, top_of};
pub use mutations::{Mutation, mutations, repairs};
pub use outline::{Import, Outline, Reference, Symbol, SymbolKind};
pub use pieces::{Difference, Fate, Pieces};
pub use report::*;
pub use shape::shape_of;
pub use source::{TextEdit, decode, encoding_of, is_python};
pub use syntax::check_syntax;
pub use term::{Term, Value};
pub use test_id::{function_of, is_named, normalize_target, pair_ids, path_of, spellings};
pub use unbound::unbound_names;
pub use values::{Sighting, Values, Watch};
pub use xfail::remove_xfail;
