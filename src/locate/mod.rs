//! Fault localization: an index of the code, and suspects ranked on it. Pure.

mod bm25;
mod definitions;
mod faults;
mod graph;
mod history;
mod index;
mod keywords;
mod linker;
mod native;
mod rank;
mod related_tests;
mod signals;
mod spectrum;

pub use bm25::{identifiers, words};
pub use faults::{Fault, faults};
pub use history::{CommitVerdict, HistorySearch, favour_changed, pull_request_in};
pub use index::{Index, SymbolDefinition};
pub use keywords::{KeywordInput, KeywordSuspects, by_keywords};
pub use rank::rank;
pub use related_tests::related_tests;
pub use signals::RankingInput;

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::patch::sample::Tree;
    use crate::python::{Coverage, Failure, Frame, Outline, Phase, Report, TestResult, ValueFlow};
    use crate::run::{Outcome, Suspect};

    const RATES: &str = "\
import re
from .units import grams

BASE = 5
BANDS = {'light': BASE, 'heavy': 9}
POSTCODE = re.compile('[0-9]+')

class Table:
    def lookup(self, weight):
        if grams(weight) > 1000:
            return BANDS['heavy']
        return BANDS['light']

    def describe(self):
        return POSTCODE.pattern
";

    const SHOP: [(&str, &str); 5] = [
        ("src/shop/__init__.py", "from .rates import *\n"),
        ("src/shop/rates.py", RATES),
        ("src/shop/units.py", "def grams(kilos):\n    return kilos * 1000\n"),
        ("tests/test_rates.py", "import shop\n\ndef test_one():\n    assert shop.Table().lookup(1) == 4\n"),
        ("tools/release.py", "def publish(tag):\n    pass\n"),
    ];

    const TARGET: &str = "tests/test_rates.py::test_one";

    fn is_oracle(path: &str) -> bool {
        path.starts_with("tests/")
    }

    fn index_of(files: &[(&str, &str)]) -> Index {
        let python = files.iter().filter(|(path, _)| path.ends_with(".py"));
        Index::new(python.map(|(path, text)| (path.to_string(), Arc::new(Outline::of(text)))).collect())
    }

    fn uses(index: &Index, path: &str, name: &str) -> Vec<String> {
        let node = index.file(path).unwrap().nodes().find(|&node| index.symbol(node).name == name).unwrap();
        let spell = |&to: &u32| format!("{}::{}", index.file_of(to).path, index.symbol(to).name);
        index.references.edges(node).iter().map(spell).collect()
    }

    fn coverage(rates: &[u32], units: &[u32]) -> Coverage {
        let files = [("src/shop/rates.py", rates), ("src/shop/units.py", units), ("tests/test_rates.py", &[4])];
        files.into_iter().map(|(path, lines)| (path.to_owned(), lines.iter().copied().collect())).collect()
    }

    fn ran(outcome: Outcome, coverages: Vec<Coverage>) -> Report {
        let tests =
            (0..coverages.len()).map(|at| TestResult { coverage: Some(at), ..TestResult::new(TARGET, outcome) });
        Report { tests: tests.collect(), coverages, ..Report::default() }
    }

    /// A failure that left no coverage.
    fn failed(outcome: Outcome, failure: Failure) -> Report {
        let result = TestResult { failure: Some(failure.into()), ..TestResult::new(TARGET, outcome) };
        Report { tests: vec![result], ..Report::default() }
    }

    struct Case {
        files: Vec<(&'static str, &'static str)>,
        red: Report,
        suite: Option<Report>,
        text: &'static str,
        pinned: Vec<String>,
    }

    impl Case {
        fn light_parcel() -> Self {
            let red = ran(Outcome::Failed, vec![coverage(&[10, 12], &[2])]);
            Self { files: SHOP.to_vec(), red, suite: None, text: "", pinned: Vec::new() }
        }

        fn rank(&self) -> Vec<Suspect> {
            let tree = Tree::of(&self.files);
            let (index, suite, listing) = (&index_of(&self.files), self.suite.as_ref(), &tree.listing);
            let (red, text, pinned) = (&self.red, self.text, &self.pinned);
            rank(&RankingInput {
                index,
                listing,
                read: &|path| tree.read(path),
                is_oracle: &is_oracle,
                red,
                suite,
                text,
                pinned,
            })
        }
    }

    fn find<'a>(suspects: &'a [Suspect], path: &str, symbol: &str) -> &'a Suspect {
        suspects.iter().find(|suspect| suspect.path == path && suspect.symbol == symbol).unwrap()
    }

    #[test]
    fn references_are_followed_through_re_exports_and_to_methods() {
        let index = index_of(&SHOP);
        assert_eq!(
            uses(&index, "tests/test_rates.py", "test_one"),
            ["src/shop/rates.py::Table", "src/shop/rates.py::Table.lookup"]
        );
        assert_eq!(
            uses(&index, "src/shop/rates.py", "Table.lookup"),
            ["src/shop/rates.py::BANDS", "src/shop/units.py::grams"]
        );
    }

    #[test]
    fn imports_that_go_in_circles_end() {
        let index = index_of(&[
            ("p/__init__.py", "from . import a\nfrom .a import *\n"),
            ("p/a.py", "from p import *\ndef f():\n    return missing, a.g\ndef g(): ...\n"),
        ]);
        assert_eq!(uses(&index, "p/a.py", "f"), ["p/a.py::g"]);
    }

    #[test]
    fn importers_come_nearest_first() {
        let importers = index_of(&SHOP).importers_by_distance(&["src/shop/units.py", "gone.py"]);
        assert_eq!(importers, ["src/shop/rates.py", "src/shop/__init__.py", "tests/test_rates.py"]);
    }

    #[test]
    fn the_map_leads_with_the_focus_and_keeps_to_its_budget() {
        let index = index_of(&SHOP);
        let whole = index.repo_map(&["tools/release.py"], &is_oracle, 1000);
        assert!(whole.starts_with("tools/release.py\n  1: def publish(tag)\n"), "{whole}");
        assert!(whole.contains("src/shop/rates.py\n  8: class Table\n    9: def lookup(self, weight)\n"), "{whole}");
        assert!(!whole.contains("test_one"));
        assert_eq!(index.repo_map(&[], &is_oracle, 15), "src/shop/units.py\n  1: def grams(kilos)\n");
        assert_eq!(index.repo_map(&[], &is_oracle, 0), "");
    }

    #[test]
    fn the_line_that_no_passing_test_ran_comes_first() {
        let suite = ran(Outcome::Passed, vec![coverage(&[10, 11], &[2]); 3]);
        let suspects = Case { suite: Some(suite), ..Case::light_parcel() }.rank();
        assert_eq!((&*suspects[0].symbol, &*suspects[0].lines), ("Table.lookup", &[12, 10][..]));
        assert!(
            suspects[0].reason.starts_with("The target ran it, as did 3 passing tests, but"),
            "{}",
            suspects[0].reason
        );
    }

    #[test]
    fn a_module_is_suspected_for_the_constants_that_were_read() {
        let suspects = Case::light_parcel().rank();
        let module = find(&suspects, "src/shop/rates.py", "<module>");
        assert_eq!(module.lines, [5, 4]);
        assert!(module.reason.starts_with("It sets BANDS, which Table.lookup used"), "{}", module.reason);
    }

    #[test]
    fn a_constant_that_was_read_only_during_an_import_comes_after_those_that_the_target_read() {
        let mut case = Case::light_parcel();
        case.red.at_import = coverage(&[15], &[]);
        assert_eq!(find(&case.rank(), "src/shop/rates.py", "<module>").lines, [5, 4, 6]);
    }

    #[test]
    fn every_symbol_outside_the_oracle_is_listed_once() {
        let suspects = Case::light_parcel().rank();
        assert_eq!(suspects.len(), 9);
        assert!(suspects.iter().all(|suspect| !is_oracle(&suspect.path) && !suspect.reason.is_empty()));
    }

    #[test]
    fn the_issues_words_count() {
        let place = |text| {
            let suspects = Case { text, ..Case::light_parcel() }.rank();
            suspects.iter().position(|suspect| suspect.symbol == "publish")
        };
        assert!(place("Publish gets the wrong tag") < place(""));
    }

    #[test]
    fn pinned_files_come_first_unless_they_are_the_oracle() {
        let mut case = Case::light_parcel();
        case.files.push(("rates.csv", "a\nb\n"));
        case.pinned = ["tools/release.py", "rates.csv", "tests/test_rates.py"].map(String::from).into();
        let paths: Vec<_> = case.rank().into_iter().map(|suspect| suspect.path).collect();
        assert_eq!(paths[..4], ["tools/release.py", "tools/release.py", "rates.csv", "src/shop/rates.py"]);
    }

    #[test]
    fn what_made_the_wrong_value_comes_before_what_only_ran_beside_it() {
        let mut case = Case { text: "kilos", ..Case::light_parcel() };
        let (without_flow, grams) = (case.rank(), coverage(&[], &[2]));
        case.red.tests[0].flow = Some(Box::new(ValueFlow { made: grams.clone(), near: grams, ..ValueFlow::default() }));
        let first = &case.rank()[0];
        assert_eq!((&*without_flow[0].symbol, &*first.symbol), ("Table.lookup", "grams"));
        assert!(first.reason.contains("It returned a value that the failing assertion holds."), "{}", first.reason);
    }

    #[test]
    fn what_no_passing_test_runs_loses_nothing_by_being_apart_from_the_value() {
        let suite = ran(Outcome::Passed, vec![coverage(&[], &[2]); 9]);
        let (mut case, grams) = (Case { suite: Some(suite), ..Case::light_parcel() }, coverage(&[], &[2]));
        case.text = "kilos";
        case.red.tests[0].flow = Some(Box::new(ValueFlow { near: grams, ..ValueFlow::default() }));
        assert_eq!(case.rank()[0].symbol, "Table.lookup");
    }

    #[test]
    fn a_compiled_function_follows_the_python_that_calls_it() {
        let c = "static int\nscale(int n)\n{\n}\n\nstatic PyObject *\nconvert(PyObject *self, PyObject *n)\n{\n  scale(1);\n}\n\
                 static int unused(void) {\n}\nstatic PyMethodDef methods[] = {{\"to_grams\", (PyCFunction)convert}};\n";
        for (path, source) in
            [("src/fast.c", c), ("src/fast.pyx", "cdef int scale(int n):\n  pass\ndef to_grams(n):\n  scale(n)\n")]
        {
            let mut case = Case::light_parcel();
            case.files[2].1 = "def grams(kilos):\n    return _fast.to_grams(kilos)\n";
            case.files.push((path, source));
            let from_grams = case.rank().into_iter().skip_while(|it| it.symbol != "grams").take(4);
            let compiled = Vec::from_iter(from_grams.filter(|it| it.path == path).map(|it| it.symbol));
            assert_eq!(compiled, [if source == c { "convert" } else { "to_grams" }, "scale"]);
        }
    }

    #[test]
    fn a_hang_is_located_by_its_stack() {
        let frame = |path: &str, line| Frame { path: path.into(), line, function: String::new() };
        let frames = vec![frame("tests/test_rates.py", 4), frame("src/shop/units.py", 2)];
        let red = failed(Outcome::TimedOut, Failure { frames, ..Failure::default() });
        let suspects = Case { red, ..Case::light_parcel() }.rank();
        assert_eq!((&*suspects[0].symbol, &*suspects[0].lines), ("grams", &[2][..]));
    }

    fn import_fails(class: &str, message: &str) -> Case {
        let (classes, about) = (vec![class.into()], Some("src/shop/units.py".into()));
        let failure = Failure { phase: Phase::Collect, classes, message: message.into(), about, ..Failure::default() };
        Case { red: failed(Outcome::Error, failure), ..Case::light_parcel() }
    }

    #[test]
    fn a_syntax_error_is_located_at_its_line() {
        let mut case = import_fails("SyntaxError", "invalid syntax");
        case.files[2].1 = "def grams(kilos):\n    return kilos 1000\n";
        let first = &case.rank()[0];
        assert_eq!((&*first.symbol, &*first.lines), ("grams", &[2][..]));
        assert!(first.reason.starts_with("Line 2 does not parse."));
    }

    #[test]
    fn a_missing_name_is_blamed_on_the_module_that_lacks_it() {
        let first = &import_fails("ImportError", "cannot import name 'ounces' from 'shop.units'").rank()[0];
        assert_eq!((&*first.path, &*first.symbol), ("src/shop/units.py", "<module>"));
    }
}
