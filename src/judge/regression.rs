//! The suite before and after a patch, test by test.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::green::GreenCriteria;
use super::red::can_vary;
use super::wording::listed;
use crate::patch::{FileChange, Patch};
use crate::pattern::pattern;
use crate::python::{self, Counterparts, Report, TestResult, is_named, path_of};
use crate::run::{Code, Comparison, Diagnostic, LostTest, Outcome, Warning};

/// A test is lost once it has failed this often with the patch, and never without it. Whatever its rate of failure,
/// one that is as flaky on the base is blamed on the patch about once in fifty.
const FAILURES_TO_BLAME: usize = 4;

/// After this many passes by itself, a test is taken to need the tests before it to fail.
const PASSES_TO_GIVE_UP: usize = 5;

/// The same tests, run once on each tree.
pub struct RunPair {
    pub base: Report,
    pub patched: Report,
}

/// What has to be shown of a test that seems lost.
#[derive(Clone, Copy, PartialEq)]
enum Expectation {
    PassedBefore,
    /// It failed at first, and passed when a plugin ran it again.
    PassedOnRerun,
    /// A target, or an expected failure: failing outright is the loss, whatever it did before.
    MustNotFail,
    /// The unpatched suite had no time for it.
    Unknown,
}

/// What running a test by itself on both trees has shown.
#[derive(Clone, Copy, PartialEq)]
enum RerunVerdict {
    Lost,
    /// It failed only with the patch, and not every time.
    MadeFlaky,
    Flaky,
    FailsOnBase,
    Passes,
}

struct SuspectedLoss<'a> {
    test: LostTest,
    expectation: Expectation,
    traceback: Option<String>,
    /// The run that the id is from.
    known_from: &'a Report,
    /// It passed in the suite, and failed under this hash seed.
    hash_seed: Option<u32>,
    alone: Option<RerunVerdict>,
    /// By itself on the base it failed just as in RED, so a failure with other words has another cause.
    has_steady_message: bool,
}

/// A comparison in which no test counts as lost until it has been run again on both trees.
pub struct RegressionCheck<'a> {
    before: &'a Report,
    after: &'a Report,
    criteria: GreenCriteria<'a>,
    comparison: Comparison,
    doubts: Vec<SuspectedLoss<'a>>,
}

impl<'a> RegressionCheck<'a> {
    pub fn new(before: &'a Report, after: &'a Report, criteria: GreenCriteria<'a>) -> Self {
        let comparison = Comparison { before: before.counts(), after: after.counts(), ..Comparison::default() };
        let mut check = Self { before, after, criteria, comparison, doubts: Vec::new() };
        let (earlier, later) = (Counterparts::new(after, before), Counterparts::new(before, after));
        for now in after.results() {
            check.compare(earlier.of(&now.id), now, earlier.has(&now.id));
        }
        let unpatched = Counterparts::new(before, before);
        for id in before.chosen.iter().filter(|id| later.of(id).is_none() && !(after.out_of_time && later.has(id))) {
            match unpatched.of(id).map(|result| result.outcome) {
                Some(outcome) if outcome.is_pass() => {
                    check.doubts.push(SuspectedLoss::gone(id, Expectation::PassedBefore, before, after))
                }
                None if !later.has(id) => {
                    check.doubts.push(SuspectedLoss::gone(id, Expectation::Unknown, before, after))
                }
                _ => {}
            }
        }
        check.comparison.not_run = not_run(after);
        check.comparison.not_run.extend(after.left_out.clone());
        check
    }

    fn compare(&mut self, was: Option<&TestResult>, now: &TestResult, existed: bool) {
        let (id, before) = (now.id.clone(), was.map(|result| result.outcome));
        let (is_target, passed_before) = (self.criteria.requires(&id), before.is_some_and(Outcome::is_pass));
        let skips_more = was.is_some_and(|was| now.skips > was.skips);
        let expectation = match now.outcome {
            outcome if passed_before && (!outcome.is_pass() || skips_more) => Expectation::PassedBefore,
            outcome if outcome.is_failure() && (is_target || before == Some(Outcome::Xfailed)) => {
                Expectation::MustNotFail
            }
            _ if was.is_some_and(|was| was.passed_on_rerun) && !passes_at_last(now) => Expectation::PassedOnRerun,
            outcome if !outcome.is_pass() && existed && was.is_none() && outcome != Outcome::Xfailed => {
                Expectation::Unknown
            }
            _ if now.passed_on_rerun => return self.comparison.flaky.push(id),
            outcome if outcome.is_failure() => return self.comparison.still_failing.push(id),
            Outcome::Xpassed if before == Some(Outcome::Xfailed) => return self.comparison.now_xpassing.push(id),
            Outcome::Passed if before.is_some_and(Outcome::is_failure) && !is_target => {
                return self.comparison.fixed.push(id);
            }
            _ => return,
        };
        self.doubts.push(SuspectedLoss::of(now, expectation, self.after));
    }

    /// Doubts the tests that passed in the patched suite, and fail in this run of the patch under another hash seed.
    pub fn add_reseeded(&mut self, hash_seed: u32, run: &'a Report) {
        let (earlier, again) = (Counterparts::new(self.after, self.before), Counterparts::new(self.after, run));
        let passing = self.after.tests.iter().filter(|result| result.outcome.is_pass());
        for TestResult { id, .. } in passing.filter(|result| !self.comparison.flaky.contains(&result.id)) {
            let expectation = match earlier.of(id) {
                _ if self.criteria.requires(id) => Expectation::MustNotFail,
                Some(was) if was.outcome.is_pass() => Expectation::PassedBefore,
                Some(_) => continue,
                None => Expectation::Unknown,
            };
            let did_not_load = || run.unloaded.iter().any(|file| file.outcome.is_failure() && is_named(id, &file.id));
            let doubt = match again.of(id) {
                Some(now) if now.outcome.is_failure() => SuspectedLoss::of(now, expectation, run),
                None if did_not_load() => SuspectedLoss::gone(id, expectation, self.after, run),
                _ => continue,
            };
            self.doubts.push(SuspectedLoss { hash_seed: Some(hash_seed), ..doubt });
        }
    }

    /// The tests that seem lost. Once they have run again, those that are.
    pub fn doubted(&self) -> Vec<&str> {
        self.doubts.iter().map(|doubt| doubt.test.id.as_str()).collect()
    }

    /// Whether running the doubted tests by themselves once more could change the verdict.
    pub fn needs_more(&self, pairs: &[RunPair]) -> bool {
        let found: Vec<_> = self.doubts.iter().map(|doubt| doubt.judged_by(pairs, false)).collect();
        found.contains(&None)
            && !found.iter().any(|alone| matches!(alone, Some(RerunVerdict::Lost | RerunVerdict::MadeFlaky)))
    }

    /// Those that do the same on both trees stay in doubt, since their outcome may depend on the tests before them.
    pub fn ran_alone(&mut self, pairs: &[RunPair]) {
        let (comparison, red) = (&mut self.comparison, self.criteria.red_report);
        self.doubts.retain_mut(|doubt| {
            doubt.alone = doubt.judged_by(pairs, true);
            doubt.has_steady_message = pairs.iter().all(|pair| doubt.fails_alike_in(&pair.base, red));
            match doubt.alone {
                Some(RerunVerdict::Flaky) => comparison.flaky.push(doubt.test.id.clone()),
                Some(RerunVerdict::FailsOnBase) if doubt.expectation == Expectation::Unknown => {
                    let fails = doubt.hash_seed.is_none() && doubt.test.now.is_some_and(Outcome::is_failure);
                    comparison.still_failing.extend(fails.then(|| doubt.test.id.clone()));
                }
                _ => return true,
            }
            false
        });
    }

    /// Whether only running the other tests again too can settle the doubts that are left.
    pub fn needs_suite(&self) -> bool {
        !self.doubts.is_empty() && !self.doubts.iter().any(SuspectedLoss::is_confirmed)
    }

    /// After the run that raised the doubts was repeated on both trees, which settles every one.
    pub fn ran_in_suite(&mut self, pair: &RunPair) {
        let (comparison, red, fails_alone) =
            (&mut self.comparison, self.criteria.red_report, self.criteria.red.fails_alone);
        self.doubts.retain(|doubt| {
            // Without the patch too, the suite makes the target fail in another way than it does by itself.
            let fails_otherwise = |suite| {
                doubt.result_in(suite).is_some_and(|it| it.outcome.is_failure()) && !doubt.fails_alike_in(suite, red)
            };
            let is_changed_by_others = fails_alone && doubt.expectation == Expectation::MustNotFail
                || doubt.has_steady_message && fails_otherwise(&pair.base) && fails_otherwise(&pair.patched);
            if doubt.holds_in(pair) != (true, false) {
                comparison.flaky.push(doubt.test.id.clone());
            } else if doubt.alone == Some(RerunVerdict::Passes) && is_changed_by_others {
                comparison.still_failing.push(doubt.test.id.clone());
            } else {
                return true;
            }
            false
        });
    }

    /// Of targets that the patch fixes, and that the tests before them break in the suite with or without it.
    pub fn warning(&self) -> Option<Warning> {
        let ids: Vec<_> = self.comparison.still_failing.iter().filter(|id| self.criteria.requires(id)).collect();
        let message = format!(
            "{} now passes by itself, but still fails in the whole suite, where an earlier test changes its result \
             with or without the patch.",
            listed(&ids)
        );
        (!ids.is_empty()).then(|| Warning { kind: "fails_in_suite".into(), message, place: None })
    }

    /// With the refusal, if any test is lost.
    pub fn conclude(mut self) -> (Comparison, Option<Diagnostic>) {
        self.doubts.sort_by_key(|doubt| !doubt.is_confirmed());
        let refusal = self.doubts.first().map(|first| {
            let (ids, id) = (self.doubted(), &first.test.id);
            let fate = first.test.now.map_or("no longer runs", Outcome::verb);
            let why = first.test.message.as_ref().map_or(".".to_owned(), |message| format!(": {message}"));
            let cause = match first.hash_seed {
                Some(seed) => format!(
                    "The patch causes a regression: it makes `{id}` flaky. With PYTHONHASHSEED={seed} it {fate}{why}"
                ),
                None if first.alone == Some(RerunVerdict::MadeFlaky) => {
                    format!("The patch causes a regression: it makes `{id}` flaky. In some runs it {fate}{why}")
                }
                None if ids.len() > 1 => {
                    format!("The patch causes regressions in {}. The first {fate}{why}", listed(&ids))
                }
                None if first.expectation == Expectation::MustNotFail => {
                    format!("With the patch, in the suite, `{id}` {fate}{why}")
                }
                None => format!("The patch causes a regression: in the suite, `{id}` {fate}{why}"),
            };
            Diagnostic { detail: first.traceback.clone(), ..Diagnostic::refusal(Code::Regression, cause) }
        });
        self.comparison.lost = self.doubts.into_iter().map(|doubt| doubt.test).collect();
        (self.comparison, refusal)
    }
}

impl<'a> SuspectedLoss<'a> {
    fn of(now: &TestResult, expectation: Expectation, known_from: &'a Report) -> Self {
        let test = LostTest { id: now.id.clone(), now: Some(now.outcome), message: Some(now.summary()) };
        let traceback = now.failure.as_ref().map(|failure| failure.text.clone());
        Self { test, expectation, traceback, known_from, hash_seed: None, alone: None, has_steady_message: false }
    }

    fn gone(id: &str, expectation: Expectation, known_from: &'a Report, missing_from: &Report) -> Self {
        let took_it = |file: &&TestResult| is_named(id, &file.id) || missing_from.collected.is_empty();
        let file = missing_from.unloaded.iter().find(took_it);
        let test = LostTest { id: id.to_owned(), now: None, message: file.map(TestResult::summary) };
        let traceback = file.and_then(|file| Some(file.failure.as_ref()?.text.clone()));
        Self { test, expectation, traceback, known_from, hash_seed: None, alone: None, has_steady_message: false }
    }

    fn is_confirmed(&self) -> bool {
        matches!(self.alone, Some(RerunVerdict::Lost | RerunVerdict::MadeFlaky))
    }

    /// `None` while more runs could tell.
    fn judged_by(&self, pairs: &[RunPair], is_final: bool) -> Option<RerunVerdict> {
        let holds: Vec<_> = pairs.iter().map(|pair| self.holds_in(pair)).collect();
        let (runs, on_base) = (holds.len(), holds.iter().filter(|holds| !holds.0).count());
        let with_patch = holds.iter().filter(|holds| !holds.1).count();
        // GREEN promised that a target passes, so it is given no benefit of the doubt.
        let enough = if self.expectation == Expectation::MustNotFail { 1 } else { FAILURES_TO_BLAME };
        match (on_base, with_patch) {
            _ if runs == 0 => None,
            (0, 0) => (is_final || runs >= PASSES_TO_GIVE_UP).then_some(RerunVerdict::Passes),
            (0, _) if with_patch == runs => (is_final || runs >= enough).then_some(RerunVerdict::Lost),
            (0, _) if with_patch >= enough => Some(RerunVerdict::MadeFlaky),
            (0, _) => is_final.then_some(RerunVerdict::Flaky),
            _ if on_base < runs || (1..runs).contains(&with_patch) => Some(RerunVerdict::Flaky),
            _ => (is_final || runs > 1).then_some(RerunVerdict::FailsOnBase),
        }
    }

    /// Whether the test does what is asked of it, unpatched and patched.
    fn holds_in(&self, pair: &RunPair) -> (bool, bool) {
        let (base, patched) = (self.result_in(&pair.base), self.result_in(&pair.patched));
        let passes = |it: &TestResult| it.outcome.is_pass() && base.is_none_or(|base| it.skips <= base.skips);
        match self.expectation {
            Expectation::MustNotFail => (true, patched.is_some_and(|result| !result.outcome.is_failure())),
            Expectation::PassedOnRerun => (base.is_some_and(passes_at_last), patched.is_some_and(passes_at_last)),
            Expectation::PassedBefore | Expectation::Unknown => (base.is_some_and(passes), patched.is_some_and(passes)),
        }
    }

    fn fails_alike_in(&self, one: &Report, other: &Report) -> bool {
        self.result_in(one).zip(self.result_in(other)).is_some_and(|(one, other)| one.fails_like(other))
    }

    fn result_in<'r>(&self, report: &'r Report) -> Option<&'r TestResult> {
        Counterparts::new(self.known_from, report).of(&self.test.id)
    }
}

/// How likely a patch is to make a test pass only by chance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FlakinessRisk {
    /// It changes operators and numbers, in files whose own results cannot vary.
    Negligible,
    /// Only by way of other code.
    Indirect,
    /// A line that it adds or removes can vary, takes things in order, or keeps them steady.
    Direct,
}

static DEPENDS_ON_ORDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"for|(?i:sort|order|seed|lock)|(?:list|tuple|iter|next|pop|join|zip|enumerate|map|extend|min|max)\(")
});

impl FlakinessRisk {
    pub fn of(patch: &Patch) -> Self {
        patch.changes.iter().map(Self::of_file).max().unwrap_or(Self::Negligible)
    }

    fn of_file(change: &FileChange) -> Self {
        let (old, new) = (python::decode(change.old_bytes()), python::decode(change.new_bytes()));
        let (old_lines, new_lines) = (BTreeSet::from_iter(old.lines()), BTreeSet::from_iter(new.lines()));
        let [removed, added] = [old_lines.difference(&new_lines), new_lines.difference(&old_lines)].map(Vec::from_iter);
        let [old_names, new_names] = [&removed, &added].map(|lines| {
            let words = lines.iter().flat_map(|line| line.split(|c: char| !c.is_alphabetic()));
            BTreeSet::from_iter(words.filter(|word| !word.is_empty()))
        });
        if old_names == new_names && !can_vary(&new) {
            Self::Negligible
        } else if removed.iter().chain(&added).any(|line| can_vary(line) || DEPENDS_ON_ORDER.is_match(line)) {
            Self::Direct
        } else {
            Self::Indirect
        }
    }
}

fn passes_at_last(result: &TestResult) -> bool {
    result.outcome.is_pass() || result.passed_on_rerun
}

fn not_run(report: &Report) -> BTreeMap<String, u32> {
    let mut files = BTreeMap::new();
    for id in report.chosen.iter().skip(report.tests.len()) {
        *files.entry(path_of(id).to_owned()).or_default() += 1;
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::patch::sample::{Tree, block};

    #[test]
    fn the_risk_of_flakiness_follows_from_the_changed_lines() {
        for (old, new, risk) in [
            ("x = a > 1", "x = a >= 2", FlakinessRisk::Negligible),
            ("x = a", "x = helper(a)", FlakinessRisk::Indirect),
            ("x = sorted(a)", "x = a", FlakinessRisk::Direct),
            ("x = a", "x = a - {1, 2}", FlakinessRisk::Direct),
        ] {
            let (old, new) = (format!("{old}\n"), format!("{new}\n"));
            let patch = Tree::of(&[("a.py", &old)]).patch(block("a.py", &old, &new)).unwrap();
            assert_eq!(FlakinessRisk::of(&patch), risk, "{new}");
        }
    }
    use crate::run::Red;

    /// `+` passes, `-` fails, and `r` passes on a plugin's rerun.
    fn report(sign: char) -> Report {
        let outcome = if sign == '+' { Outcome::Passed } else { Outcome::Failed };
        let result = TestResult { passed_on_rerun: sign == 'r', ..TestResult::new("t.py::a", outcome) };
        Report { chosen: vec![result.id.clone()], tests: vec![result], ..Report::default() }
    }

    /// The first sign of each is the suite's. The others are drawn as they are needed, and the last repeats.
    fn verdict(base: &str, patched: &str) -> &'static str {
        let run = |signs: &str, number| report(signs.chars().nth(number).or(signs.chars().last()).unwrap());
        let pair = |number| RunPair { base: run(base, number), patched: run(patched, number) };
        let (suites, mut pairs) = (pair(0), Vec::new());
        let red = Red { runs: 4, ..Red::default() };
        let criteria = GreenCriteria { targets: vec![], red: &red, red_report: &Report::default() };
        let mut check = RegressionCheck::new(&suites.base, &suites.patched, criteria);
        while pairs.len() < 16 && check.needs_more(&pairs) {
            pairs.push(pair(pairs.len() + 1));
        }
        check.ran_alone(&pairs);
        if check.needs_suite() {
            check.ran_in_suite(&pair(pairs.len() + 1));
        }
        match check.conclude() {
            (_, Some(_)) => "lost",
            (comparison, None) if comparison.flaky.is_empty() => "fine",
            _ => "flaky",
        }
    }

    #[test]
    fn a_test_is_lost_if_it_fails_again_and_again_with_the_patch_and_never_without() {
        for (base, patched, expected) in [
            ("+", "+", "fine"),
            ("+", "-", "lost"),
            ("+", "-+-++--+-+", "lost"),
            ("+", "-+++++-", "lost"),
            ("+", "-+", "flaky"),
            ("+", "--+", "flaky"),
            ("+++-+", "-+-+-", "flaky"),
            ("++-", "-", "flaky"),
            ("+", "r", "lost"),
            ("r", "-", "lost"),
            ("r", "r", "flaky"),
            ("-", "-", "fine"),
        ] {
            assert_eq!(verdict(base, patched), expected, "{base} {patched}");
        }
    }
}
