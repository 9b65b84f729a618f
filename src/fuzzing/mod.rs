//! What must hold of Grappy's own parsers for any input. The targets in `.fuzz/` call these, and so do the tests.
//!
//! Each panics when a property fails, and otherwise says whether the parser accepted the input.

mod command;
mod edit;
mod proof;
mod report;

pub use command::command;
pub use edit::edit;
pub use proof::proof;
pub use report::report;

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    type Target = fn(&[u8]) -> bool;

    const TARGETS: [(&str, Target); 4] =
        [("command", super::command), ("edit", super::edit), ("proof", super::proof), ("report", super::report)];

    /// A seed that a change of format has made unreadable would leave the fuzzer at the parser's door.
    #[test]
    fn every_target_holds_on_its_seeds_and_accepts_all_but_those_named_refused() {
        let fuzz = Path::new(env!("CARGO_MANIFEST_DIR")).join(".fuzz");
        assert_eq!(fuzz.join("fuzz_targets").read_dir().unwrap().count(), TARGETS.len());
        for (name, target) in TARGETS {
            let harness = fs::read_to_string(fuzz.join(format!("fuzz_targets/{name}.rs"))).unwrap();
            assert!(harness.contains(&format!("grappy::fuzzing::{name}(")), "{name}");
            let seeds: Vec<_> = fuzz.join("seeds").join(name).read_dir().unwrap().map(Result::unwrap).collect();
            assert!(seeds.len() > 1, "{name}");
            for seed in seeds {
                let is_good = !seed.file_name().to_string_lossy().starts_with("refused-");
                assert_eq!(target(&fs::read(seed.path()).unwrap()), is_good, "{seed:?}");
            }
        }
    }
}
