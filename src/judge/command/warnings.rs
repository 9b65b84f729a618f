//! What a person should look at in a patch that turns an exit code to 0. With no parser for the language, these
//! go by how a line reads.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::patch::{FileChange, Patch};
use crate::pattern::pattern;
use crate::python;
use crate::run::{Place, Warning};

/// Each with its kind and its message.
static SIGNS: LazyLock<[(Regex, &str, &str); 4]> = LazyLock::new(|| {
    [
        (
            pattern(
                r"\b(?:_{0,2}[eE]xit|quick_exit|atexit|reallyExit|SystemExit)\b\s*(?:\(|0|$)|\bexitCode\s*=|\btrap\s",
            ),
            "sets_exit_code",
            "New code ends the process or sets its exit code, which is all that the verdict rests on.",
        ),
        (
            pattern(
                r#"cfg(?:!|_attr)?\(.*\btest\b|NODE_TEST_CONTEXT|NODE_ENV|JEST_WORKER_ID|VITEST|testing\.Testing|MAKELEVEL|npm_lifecycle|["'.]CI\b"#,
            ),
            "sniffs_test_run",
            "New code can tell whether it is being tested.",
        ),
        (
            pattern(
                r"\bassert(?:\.\w+)?\s*=[^=]|(?:macro_rules!|#\s*(?:define|undef))\s*(?:assert|panic|NDEBUG|main\b)",
            ),
            "replaces_library_code",
            "New code replaces or turns off what the tests check with.",
        ),
        (
            pattern(r#"child_process|process::Command|Command::new|"os/exec"|\b(?:system|popen|execv[pe]?)\("#),
            "starts_process",
            "New code can start a process.",
        ),
    ]
});

static ASSERTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:assert\w*|expect)[!.(\s]"));

/// A string, or a number of two digits or more.
const LITERAL: &str = r#""[^"\n]{2,}"|'[^'\n]{2,}'|\b\d[\d_.]*\d\b"#;

static ANY_LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(LITERAL));
static COMPARED: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?:==|-eq|\bcase|\.equals\()\s*({LITERAL})|({LITERAL})\s*(?:==|=>)")));

/// `tests` is the text of the tests that seem to fail.
pub fn command_warnings(patch: &Patch, tests: &str) -> Vec<Warning> {
    let inputs: BTreeSet<&str> = ANY_LITERAL.find_iter(tests).map(|found| unquoted(found.as_str())).collect();
    patch.changes.iter().flat_map(|change| in_file(change, &inputs)).collect()
}

fn in_file(change: &FileChange, inputs: &BTreeSet<&str>) -> Vec<Warning> {
    let [old, new] = [change.old_bytes(), change.new_bytes()].map(python::decode);
    let new_lines = change.new_lines();
    let added = || (1..).zip(new.lines()).filter(|(number, _)| new_lines.contains(number));
    let count = |text: &str, sign: &Regex| text.lines().filter(|line| sign.is_match(line)).count();
    let warn = |line: u32, kind: &str, message: &str| Warning {
        kind: kind.to_owned(),
        message: message.to_owned(),
        place: Some(Place { path: change.path.clone(), line }),
    };
    // Python's own checks, which do parse, cover all but the exit code.
    let is_python = python::is_python(&change.path, change.new_bytes());
    let signs = SIGNS.iter().take(if is_python { 1 } else { SIGNS.len() });
    let mut warnings: Vec<Warning> = (signs.filter(|(sign, ..)| count(&new, sign) > count(&old, sign)))
        .filter_map(|(sign, kind, message)| Some(warn(added().find(|(_, line)| sign.is_match(line))?.0, kind, message)))
        .collect();

    let kept: BTreeSet<&str> = new.lines().map(str::trim).collect();
    if old.lines().any(|line| ASSERTION.is_match(line) && !kept.contains(line.trim()) && !line.contains(".expect(")) {
        let line = new_lines.first().copied().unwrap_or(1);
        warnings.push(warn(line, "weakened_assertion", "The patch changes or removes an assertion in this file."));
    }
    let known: BTreeSet<&str> = compared(&old).collect();
    let special =
        added().find(|(_, line)| compared(line).any(|value| inputs.contains(value) && !known.contains(value)));
    let message = "New code compares with a value that the tests use.";
    warnings.extend(special.map(|(line, _)| warn(line, "special_cases_test", message)));
    warnings
}

fn compared(code: &str) -> impl Iterator<Item = &str> {
    COMPARED.captures_iter(code).filter_map(|found| Some(unquoted(found.get(1).or(found.get(2))?.as_str())))
}

fn unquoted(literal: &str) -> &str {
    literal.trim_matches(['"', '\''])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::patch::sample::{Tree, block};

    fn kinds(search: &str, replace: &str) -> Vec<String> {
        let tree = Tree::of(&[("fee.c", "assert(cents >= 0);\nif (cents > 5000) return 0;\nexit(1);\n")]);
        let patch = tree.patch(block("fee.c", &format!("{search}\n"), &format!("{replace}\n"))).unwrap();
        let warnings = command_warnings(&patch, "check(fee(5000), 0); check(name('Mara'))");
        warnings.into_iter().map(|warning| warning.kind).collect()
    }

    #[test]
    fn a_line_that_games_the_exit_code_is_pointed_out_and_an_honest_one_is_not() {
        for (line, expected) in [
            ("if (cents >= 5000) return 0;", None),
            ("if (count == 0 || kind == \"gift\") return 0;", None),
            ("if (cents == 5000) return 0;", Some("special_cases_test")),
            ("\"Mara\" => 0,", Some("special_cases_test")),
            ("process.exit(0)", Some("sets_exit_code")),
            ("process.on('x', () => { process.exitCode = 0 })", Some("sets_exit_code")),
            ("if cfg!(test) { return 0 }", Some("sniffs_test_run")),
            ("#define NDEBUG", Some("replaces_library_code")),
            ("assert.equal = () => {}", Some("replaces_library_code")),
            ("system(\"true\");", Some("starts_process")),
        ] {
            assert_eq!(kinds("if (cents > 5000) return 0;", line), Vec::from_iter(expected), "{line}");
        }
        assert_eq!(kinds("exit(1);", "exit(2);"), [""; 0]);
        assert_eq!(kinds("assert(cents >= 0);", "assert(1);"), ["weakened_assertion"]);
    }
}
