//! From the comparison's report to evidence: what may be shown, what was left out, and the few changes that warrant a
//! warning. Every fix changes something, so a rule here has to be nearly always right.

use super::listed;
use crate::python::{CallReport, CallTrouble, ChangeKind, ObservedChange};
use crate::run::{Behaviour, BehaviourChange, Redactor, Warning};

const MAX_CHANGES: usize = 5;
const MAX_TEXT_BYTES: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 200;

/// A call that costs no more is one likely edit away from a test's.
const LIKELY: f64 = 1.0;

/// `unread` are the changed files that are not Python.
pub fn behaviour_of(report: &CallReport, unread: &[&str], redactor: &Redactor) -> Behaviour {
    let (shown, hidden): (Vec<_>, Vec<_>) = report.changes.iter().take(MAX_CHANGES).partition(|change| {
        let texts = [&change.call, &change.before, &change.after, &change.script].into_iter().chain(&change.test);
        texts.into_iter().all(|text| text.len() <= MAX_TEXT_BYTES && redactor.redact(text) == **text)
    });
    let mut warnings: Vec<Warning> = Vec::new();
    for warning in (1..).zip(&shown).filter_map(|(row, change)| warning_about(row, change, report)) {
        if warnings.iter().all(|earlier| earlier.kind != warning.kind) {
            warnings.push(warning);
        }
    }
    let change = |observed: &&ObservedChange| {
        let ObservedChange { call, before, after, script, test, expected, .. } = (*observed).clone();
        BehaviourChange { call, before, after, expected, breaks: breaks(observed, report), script, test }
    };
    let withheld = (!hidden.is_empty())
        .then(|| "A change is not shown, because it holds text that looks like a secret, or too much text.".to_owned());
    Behaviour {
        calls: report.calls,
        changed: report.changed,
        others_changed: report.others_changed,
        unlike_target: report.unlike_target,
        changes: shown.iter().map(change).collect(),
        not_compared: gaps(report, unread).chain(withheld).collect(),
        warnings,
        ..Behaviour::default()
    }
}

/// The failing tests ask for nothing of the kind.
fn is_unasked(change: &ObservedChange, report: &CallReport) -> bool {
    !change.expected && change.is_public && !report.target_kinds.contains(&change.kind)
}

fn warning_about(row: u32, change: &ObservedChange, report: &CallReport) -> Option<Warning> {
    let is_unasked = is_unasked(change, report);
    let (kind, what) = match change.kind {
        ChangeKind::Mutates if is_unasked => ("mutates_argument", "alters an argument that it left alone before"),
        ChangeKind::Hangs if is_unasked && change.cost <= LIKELY => ("call_hangs", "ended before, and now hangs"),
        ChangeKind::Raises if is_unasked && matches!(&*change.after, "NameError" | "UnboundLocalError") => {
            ("undefined_name", "worked before, and now uses a name that has no value")
        }
        ChangeKind::Value if change.is_of_passing_test && change.is_public && !change.expected => {
            ("changes_tested_call", "is made by a passing test, which does not notice that its result has changed")
        }
        _ => return None,
    };
    Some(Warning { kind: kind.to_owned(), message: format!("The call in row {row} {what}."), place: None })
}

/// Wider than the warnings, since all that it costs is one of the search's guesses.
fn breaks(change: &ObservedChange, report: &CallReport) -> bool {
    let is_accident = change.kind == ChangeKind::Raises && !change.is_deliberate && change.cost <= LIKELY;
    let is_plain = change.kind != ChangeKind::Value && warning_about(0, change, report).is_some();
    is_plain || is_accident && is_unasked(change, report)
}

fn gaps(report: &CallReport, unread: &[&str]) -> impl Iterator<Item = String> {
    let short = |text: &String| text[..text.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
    let unreached: Vec<_> = report.unreached.iter().map(short).collect();
    let obstacles: Vec<_> = report.obstacles.iter().take(3).map(short).collect();
    let sentences = [
        (!unreached.is_empty()).then(|| format!("No compared call reaches {}.", listed(&unreached))),
        (report.calls == 0 && unreached.is_empty()).then(|| "No recorded call reaches the changed code.".to_owned()),
        (!unread.is_empty())
            .then(|| format!("Grappy cannot tell which calls depend on {}, which is not Python.", listed(unread))),
        (!obstacles.is_empty())
            .then(|| format!("Some of the tests' calls could not be recorded. They take {}.", obstacles.join(", or "))),
        (report.database.as_ref().filter(|name| *name != "SQLite").map(short))
            .map(|name| format!("Calls ran on SQLite, so a change that shows only on {name} was not seen.")),
    ];
    let troubles = report.troubles.iter().map(|(trouble, count)| {
        let why = match trouble {
            CallTrouble::Hung => "did not end in time on either tree",
            CallTrouble::Crashed => "ended the process or ran out of memory",
            CallTrouble::Blocked => "tried to write outside a temporary directory, start a program or use the network",
            CallTrouble::Unstable => "had different outcomes in two runs on the same tree",
            CallTrouble::Unrepeatable => "could not be set up outside the tests",
            CallTrouble::Skipped => "did not get to run, for lack of time",
        };
        format!("{count} {} {why}.", if *count == 1 { "call" } else { "calls" })
    });
    sentences.into_iter().flatten().chain(troubles)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(kind: ChangeKind, after: &str) -> ObservedChange {
        ObservedChange {
            call: "f(1)".into(),
            before: "1".into(),
            after: after.into(),
            script: String::new(),
            test: None,
            expected: false,
            kind,
            is_public: true,
            is_deliberate: false,
            is_of_passing_test: false,
            cost: 0.5,
        }
    }

    /// The warning's kind, and whether the change breaks what worked.
    fn judged(change: ObservedChange, target: ChangeKind) -> (String, bool) {
        let report =
            CallReport { calls: 9, changes: vec![change], target_kinds: [target].into(), ..Default::default() };
        let behaviour = behaviour_of(&report, &[], &Redactor::default());
        (behaviour.warnings.iter().map(|it| it.kind.as_str()).collect(), behaviour.broken().is_some())
    }

    #[test]
    fn only_what_the_target_does_not_ask_for_and_a_caller_would_meet_is_warned_of() {
        use ChangeKind::*;
        for (change, target, kind, breaks) in [
            (change(Value, "2"), Value, "", false),
            (ObservedChange { is_of_passing_test: true, ..change(Value, "2") }, Value, "changes_tested_call", false),
            (change(Mutates, "[]"), Value, "mutates_argument", true),
            (change(Mutates, "[]"), Mutates, "", false),
            (ObservedChange { is_public: false, ..change(Mutates, "[]") }, Value, "", false),
            (change(Hangs, "TimeoutError"), Value, "call_hangs", true),
            (change(Raises, "UnboundLocalError"), Value, "undefined_name", true),
            (change(Raises, "IndexError"), Value, "", true),
            (ObservedChange { is_deliberate: true, ..change(Raises, "IndexError") }, Value, "", false),
            (ObservedChange { cost: 2.0, ..change(Raises, "IndexError") }, Value, "", false),
        ] {
            assert_eq!(judged(change.clone(), target), (kind.to_owned(), breaks), "{change:?}");
        }
    }

    #[test]
    fn a_change_with_a_secret_is_left_out_and_that_is_said() {
        let changes = vec![change(ChangeKind::Value, "'open sesame'")];
        let report = CallReport { calls: 9, changed: 1, changes, ..Default::default() };
        let behaviour = behaviour_of(&report, &[], &Redactor::new(["open sesame".to_owned()]));
        assert!(behaviour.changes.is_empty() && behaviour.not_compared[0].contains("looks like a secret"));
    }

    #[test]
    fn comparing_nothing_always_has_a_reason() {
        let behaviour = behaviour_of(&CallReport::default(), &[], &Redactor::default());
        assert_eq!(behaviour.not_compared, ["No recorded call reaches the changed code."]);
    }
}
