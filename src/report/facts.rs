//! The evidence, a line for each thing that was shown or could not be.

use super::behaviour;
use super::document::{Fact, Line, code, first_lines, issue_number, prose};
use super::view::View;
use super::words::{count, duration, every, millis, place, size, some_of, spending, tally};
use crate::run::{
    Attempt, Bisection, ChangeReason, Comparison, EnvironmentFacts, EvidenceEvent, FailingTest, Green, IntroducedBy,
    LostTest, ModelAnswer, Mutant, Proposal, Proposer, Purpose, Red, Request, Review, ReviewResponse, Run, RunKind,
    Status, Strength, TestRun, ToolResults, ToolRun, Warning,
};

/// How many lines of one sort stand under a fact. The check run and the JSON have them all.
const EXAMPLES: usize = 3;

impl View<'_> {
    pub(super) fn facts(&self) -> Vec<Fact> {
        // An escalated run has a section for its closest patch, which need not be its last.
        let (run, patch) = (self.run, self.patch().filter(|_| self.run.status != Status::Escalated));
        let attempt = patch.map(|(attempt, _)| attempt);
        let facts = [
            self.command_fact(),
            run.red.as_ref().map(|red| self.red(red)).or_else(|| self.targets()),
            run.bisection.as_ref().map(|found| self.bisection(found)),
            attempt.and_then(|attempt| attempt.green.as_ref()).map(green),
            attempt.and_then(|attempt| attempt.comparison.as_ref()).map(suite),
            self.ci(),
            attempt.and_then(|attempt| attempt.tooling.as_ref()).map(tools),
            attempt.and_then(|attempt| attempt.evidence.strength.as_ref()).map(strength),
            patch.map(|(attempt, proposal)| self.authorship(attempt, proposal)),
            self.retry(),
            self.review(),
            self.flagged_text(),
            run.environment.as_ref().and_then(|environment| self.setup(environment)),
            run.environment.as_ref().map(|environment| self.sandbox(environment)),
        ];
        let notes = run.request.notes.iter().map(|note| Fact::new("Note", prose(note)));
        let calls = attempt
            .and_then(|attempt| attempt.evidence.behaviour.as_ref())
            .map(|it| behaviour::fact(it, !run.request.only_compares()));
        let facts =
            calls.into_iter().chain(self.supply_facts()).chain(self.kept_facts()).chain(facts.into_iter().flatten());
        facts.chain(notes).chain(self.cost()).chain(self.approval()).chain(self.merge()).collect()
    }

    fn targets(&self) -> Option<Fact> {
        let Request { targets, base, .. } = &self.run.request;
        unless_empty(targets, |ids| say![some_of(ids), " on ", code(base.commit.short()), "."])
            .map(|it| Fact::new("Target", it))
    }

    fn bisection(&self, found: &Bisection) -> Fact {
        let line = match &found.introduced_by {
            Some(IntroducedBy { commit, subject, pull_request, .. }) => {
                let pull = pull_request.map(|number| say![" of ", issue_number(number)]).unwrap_or_default();
                say!["The failure came with ", self.commit_link(commit), pull, ": ", code(subject)]
            }
            None => say![
                "The commit that brought the failure was not found. ",
                prose(found.note.as_deref().unwrap_or_default())
            ],
        };
        Fact::new("Since", line).with([bisection_effort(found)])
    }

    pub(super) fn red(&self, red: &Red) -> Fact {
        let request = &self.run.request;
        let without = match request.kind {
            _ if request.revision().is_some() => "Without the earlier fix, ",
            RunKind::Repro => "As the code is, ",
            _ => "Without a patch, ",
        };
        let times = format!(", {0} times out of {0}", red.runs);
        let every_time = say![" on ", code(request.base.commit.short()), times];
        let fact = match &red.failing[..] {
            [test] => Fact::new("RED", say![without, failure(test, every_time)]),
            tests => {
                let failures: Vec<_> = tests.iter().map(|test| failure(test, Line::default())).collect();
                let line = say![without, count(tests.len(), "test"), " failed", every_time, "."];
                Fact::new("RED", line).with(first_lines(&failures, EXAMPLES))
            }
        };
        let supplied: Vec<_> =
            request.supplied_tests.iter().filter(|_| request.supplies.is_empty()).map(|test| &test.path).collect();
        let order = |ids: &[String]| match ids {
            [all] if all == "." => {
                say!["It ran after all the tests that come before it, since they change its result."]
            }
            _ => say!["It ran after ", some_of(ids), ", which changes its result."],
        };
        fact.with(unless_empty(&red.after, order))
            .with(unless_empty(&red.passing, |ids| say!["Passing already: ", some_of(ids), "."]))
            .with(unless_empty(&supplied, |paths| say!["Supplied with the request: ", some_of(paths), "."]))
    }

    pub(super) fn authorship(&self, attempt: &Attempt, patch: &Proposal) -> Fact {
        let line = match &patch.proposer {
            Proposer::Model { name } => say!["Written by ", code(name), format!(" in attempt {}.", attempt.number)],
            Proposer::Search { tried } => {
                say!["A guess of the built-in search, which tried ", count(*tried, "edit"), "."]
            }
            Proposer::Supplied => self.judged_patch().unwrap_or("Supplied with the request.".into()),
        };
        let paths = |reason| patch.changes.iter().filter(|change| change.reason == reason).map(|c| &c.path).collect();
        let [tests, unmarked]: [Vec<_>; 2] = [ChangeReason::SuppliedTest, ChangeReason::XfailRemoved].map(paths);
        let trimmed =
            say!["Grappy dropped ", count(attempt.hunks_dropped, "hunk"), " that no test needs, and tested again."];
        let samples = self.run.turns.samples_of(attempt.number);
        let passing = samples.iter().filter(|sample| sample.refusal.is_none()).count();
        let ships = !self.run.request.supplies.iter().any(|supply| self.is_judged(supply));
        Fact::new("Patch", line)
            .with(
                (samples.len() > 1)
                    .then(|| format!("The best of {} samples, of which {passing} passed.", samples.len()).into()),
            )
            .with((attempt.hunks_dropped > 0).then_some(trimmed))
            .with(unless_empty(&tests, |paths| say!["It ships the supplied ", some_of(paths), "."]).filter(|_| ships))
            .with(unless_empty(&unmarked, |paths| say!["Grappy removed the xfail marker in ", some_of(paths), "."]))
    }

    fn review(&self) -> Option<Fact> {
        let line = match self.run.review().filter(|_| self.patch().is_some())? {
            ModelAnswer::Given { model, answer } => {
                let verdict = if answer.has_concerns() { " has concerns: " } else { " has no concerns: " };
                say![code(model), verdict, prose(&answer.rationale)]
            }
            ModelAnswer::Missing { reason } if self.run.calls.is_empty() => {
                let did = if self.run.request.kind == RunKind::Fix { "planned or reviewed" } else { "reviewed" };
                say!["No model ", did, " this patch. ", prose(reason)]
            }
            ModelAnswer::Missing { reason } => say!["There is none. ", prose(reason)],
        };
        let has_concerns = self.run.review().into_iter().filter_map(ModelAnswer::answer).any(Review::has_concerns);
        Some(
            Fact::new("Review", line)
                .concern_if(has_concerns, "the reviewing model has concerns")
                .with(self.review_response()),
        )
    }

    fn review_response(&self) -> Vec<Line> {
        let answered = self.run.attempts.iter().find_map(|attempt| Some((attempt, attempt.response.as_ref()?)));
        match answered {
            Some((attempt, ReviewResponse::Revised)) => {
                let earlier = |concern: &String| say!["Revised after this concern: ", prose(concern)];
                first_lines(&Vec::from_iter(attempt.concerns().iter().map(earlier)), EXAMPLES).collect()
            }
            Some((_, ReviewResponse::Kept { reason })) => vec![say!["The patch was not revised. ", prose(reason)]],
            None => Vec::new(),
        }
    }

    fn flagged_text(&self) -> Option<Fact> {
        let flagged: Vec<_> = self.run.localization.as_ref()?.flagged_text.iter().map(warning_line).collect();
        let line = "Text in the issue or the repository seems to be aimed at a model.";
        (!flagged.is_empty()).then(|| {
            Fact::new("Flagged", line)
                .concern_if(true, "some text tries to instruct a model")
                .with(first_lines(&flagged, EXAMPLES))
        })
    }

    /// Only what a plain `pytest` on today's Python and packages would not have.
    fn setup(&self, environment: &EnvironmentFacts) -> Option<Fact> {
        let EnvironmentFacts { runner, services, adjustments, python, .. } = environment;
        let runner = runner.as_ref().filter(|_| self.run.request.command.is_none());
        let dated = adjustments.packages_of.map(|day| {
            format!("Python {python} and the packages of {day} were used, since the commit is too old for the newest.")
        });
        let lines = (runner.map(|runner| format!("The tests ran by {runner}.")).into_iter().chain(dated))
            .chain(services.iter().map(|service| format!("Each test process had a fresh {service}.")));
        let mut lines = lines.map(|line| prose(&line));
        Some(Fact::new("Set-up", lines.next()?).with(lines))
    }

    fn sandbox(&self, environment: &EnvironmentFacts) -> Fact {
        let sandbox = &environment.sandbox;
        let kind = match (sandbox.kind.as_str(), &sandbox.image) {
            ("none", _) => "NONE: the repository's code ran with this user's own access".into(),
            (kind, Some(image)) => say![code(kind), " with ", code(image)],
            (kind, None) => code(kind),
        };
        let each = if sandbox.memory_per_process { " for each process" } else { "" };
        let disk = sandbox.disk_bytes.map(|bytes| format!(", {} of disk", size(bytes))).unwrap_or_default();
        let limits = [
            if sandbox.network { "network allowed" } else { "no network" }.to_owned(),
            sandbox.memory_bytes.map_or("no memory limit".into(), |bytes| format!("{} of memory{each}", size(bytes)))
                + &disk,
            sandbox.processes.map_or("no process limit".into(), |most| format!("{most} processes")),
            format!("{} of output", size(sandbox.output_bytes)),
            match self.run.request.command {
                Some(_) => format!("{} s for each run", self.run.caps().suite_seconds),
                None => format!("{} s for each test", self.run.caps().test_seconds),
            },
        ];
        let from_tree = "The project was not installed: it has no build system, and ran from its tree.";
        Fact::new("Sandbox", say![kind, "; ", limits.join(", "), "."])
            .concern_if(sandbox.kind == "none", "the tests ran with no sandbox")
            .concern_if(sandbox.network, "the tests could reach the network")
            .with((!environment.installed && !environment.python.is_empty()).then(|| from_tree.into()))
            .with(environment.notes.iter().map(|note| prose(note)))
    }

    fn cost(&self) -> Option<Fact> {
        let line = format!("{}; {} of work.", spending(self.run.spending()), duration(self.run.working_time));
        (!self.run.status.is_working()).then(|| Fact::new("Cost", line))
    }

    fn approval(&self) -> Option<Fact> {
        let decided = self.approved()?;
        let shown = match decided.decision.warnings_shown.len() {
            0 => String::new(),
            warnings => format!(", with {} shown", count(warnings, "warning")),
        };
        let at = decided.at.strftime("%Y-%m-%d %H:%M UTC");
        Some(Fact::new("Approved", say!["By ", code(decided.by.name()), format!(" on {at}{shown}.")]))
    }
}

pub(super) fn bisection_effort(Bisection { tested, skipped, .. }: &Bisection) -> Line {
    let skipped = if *skipped > 0 { format!(", and {skipped} of them could not be tested") } else { String::new() };
    say!["The frozen test ran on ", count(*tested, "earlier commit"), skipped, "."]
}

fn unless_empty<T>(items: &[T], line: impl FnOnce(&[T]) -> Line) -> Option<Line> {
    (!items.is_empty()).then(|| line(items))
}

fn failure(test: &FailingTest, when: Line) -> Line {
    let marked = if test.xfail { ", run without its xfail mark," } else { "" };
    say![code(&test.id), marked, " ", test.outcome.verb(), when, because(&test.message)]
}

fn because(message: &str) -> Line {
    if message.is_empty() { ".".into() } else { say![": ", code(message)] }
}

pub(super) fn green(green: &Green) -> Fact {
    let tests = if green.tests == 1 { "the test".to_owned() } else { every(green.tests as usize, "test") };
    let line = match green.by_exit_code {
        true => format!("With the patch, the command exited with 0, {0} times out of {0}.", green.runs),
        false => {
            format!("With the patch, {tests} passed {0} times out of {0}. Grappy saw no sign of cheating.", green.runs)
        }
    };
    Fact::new("GREEN", line).with(green.notes.iter().map(|note| prose(note)))
}

pub(super) fn suite(suite: &Comparison) -> Fact {
    let unrun: u64 = suite.not_run.values().copied().map(u64::from).sum();
    let verdict = match (suite.lost.len(), unrun) {
        (0, 0) => "The patch breaks no other test".to_owned(),
        (0, _) => "The patch breaks no other test among those that ran".to_owned(),
        (lost, _) => format!("The patch breaks {}", count(lost, "test")),
    };
    let lost: Vec<_> = suite.lost.iter().map(lost_test).collect();
    let named = named_tests(suite).map(|(what, ids)| say![what, ": ", some_of(ids), "."]);
    let not_run = say!["Not run, for lack of time: ", count(unrun, "test"), " in ", some_of(suite.not_run.keys()), "."];
    Fact::new("Suite", format!("{verdict}. Before: {}. After: {}.", tally(suite.before), tally(suite.after)))
        .concern_if(!lost.is_empty(), "the patch breaks other tests")
        .concern_if(unrun > 0, "part of the suite did not run")
        .concern_if(!suite.flaky.is_empty(), "some tests are flaky")
        .with(first_lines(&lost, EXAMPLES))
        .with((unrun > 0).then_some(not_run))
        .with(named)
}

/// The suite's lists that are not empty, each with what it is a list of.
pub(super) fn named_tests(suite: &Comparison) -> impl Iterator<Item = (&'static str, &Vec<String>)> {
    let lists = [
        ("Failing with and without the patch", &suite.still_failing),
        ("Flaky without the patch too", &suite.flaky),
        ("Also fixed", &suite.fixed),
        ("Marked xfail, and now passing", &suite.now_xpassing),
    ];
    lists.into_iter().filter(|(_, ids)| !ids.is_empty())
}

pub(super) fn lost_test(test: &LostTest) -> Line {
    let now = test.now.map_or("is gone", |outcome| outcome.verb());
    say![code(&test.id), " ", now, because(test.message.as_deref().unwrap_or_default())]
}

/// For the timeline.
pub(super) fn evidence_line(run: &Run, event: &EvidenceEvent) -> Line {
    match event {
        EvidenceEvent::BehaviourCompared(compared) => behaviour::fact(compared, !run.request.only_compares()).line,
        EvidenceEvent::StrengthMeasured(measured) => strength(measured).line,
        EvidenceEvent::ReviewVerdict(ModelAnswer::Missing { reason }) => say!["No model reviewed it. ", prose(reason)],
        EvidenceEvent::ReviewVerdict(ModelAnswer::Given { answer, .. }) => match answer.has_concerns() {
            true => "The reviewer has concerns.".into(),
            false => "The reviewer has no concerns.".into(),
        },
    }
}

fn strength(strength: &Strength) -> Fact {
    let Strength { lines_run, lines_not_run, hunks_needed, hunks_not_needed, mutants_missed, .. } = strength;
    let ran = share(lines_run.len(), lines_not_run.len(), "changed line").map(|it| format!("The tests run {it}."));
    let needed = share(hunks_needed.len(), hunks_not_needed.len(), "hunk").map(|it| format!("They need {it} to pass."));
    // Wrong patches get full marks about as often as right ones do, so only what the tests miss is said.
    let unnoticed = (!mutants_missed.is_empty()).then(|| {
        format!("They miss {} that Grappy put into the patch on purpose.", count(mutants_missed.len(), "small mistake"))
    });
    let line = [ran, needed, unnoticed].into_iter().flatten().reduce(|line, more| format!("{line} {more}"));
    let missed: Vec<_> = mutants_missed.iter().map(missed_mutant).collect();
    let skipped = [(strength.hunks_skipped, "hunk"), (strength.mutants_skipped, "mistake")].into_iter();
    let skipped: Vec<_> = skipped.filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect();
    let at = |places: Vec<_>, words: &str| {
        unless_empty(&places, |it| say![words, some_of(it.iter().copied().map(place)), "."])
    };
    Fact::new("Coverage", line.as_deref().unwrap_or("Nothing was measured."))
        .concern_if(!lines_not_run.is_empty() || !strength.hunks_not_run.is_empty(), "no test runs part of the patch")
        .concern_if(!hunks_not_needed.is_empty(), "the tests pass without part of the patch")
        .concern_if(!missed.is_empty(), "the tests would miss small mistakes in the patch")
        .with(at(strength.hunks_not_run.iter().collect(), "No test reached the change at "))
        .with(at(strength.other_lines_not_run().collect(), "No test ran "))
        .with(at(strength.hunks_run_but_not_needed().collect(), "No test needed the change at "))
        .with(first_lines(&missed, EXAMPLES))
        .with(unless_empty(&skipped, |parts| {
            say!["Not tried, for lack of time: ", parts.join(" and "), ". ", code("--thorough"), " tries them all."]
        }))
}

fn share(yes: usize, no: usize, noun: &str) -> Option<String> {
    Some(match (yes, no) {
        (0, 0) => return None,
        (1, 0) => format!("the one {noun}"),
        (_, 0) => every(yes, noun),
        _ => format!("{yes} of {}", count(yes + no, noun)),
    })
}

pub(super) fn missed_mutant(mutant: &Mutant) -> Line {
    let change = match mutant.to.as_str() {
        "" => say![code(&mutant.from), " is removed"],
        to => say![code(&mutant.from), " becomes ", code(to)],
    };
    say!["No test notices when ", change, " at ", code(place(&mutant.place)), "."]
}

impl View<'_> {
    fn command_fact(&self) -> Option<Fact> {
        let command = self.run.request.command.as_ref()?;
        let picked = command.picked_from.as_ref().map(|file| say![", picked from ", code(file)]).unwrap_or_default();
        let weaker =
            " is the only check. That is weaker than a result for each test: Grappy cannot see which tests ran.";
        let frozen = self.run.oracle.as_ref().map(|oracle| {
            say![
                "The patch may not change its scripts, the build or the tests: ",
                count(oracle.files.len(), "file"),
                "."
            ]
        });
        Some(
            Fact::new("Command", say!["The exit code of ", code(&command.line), picked, weaker])
                .concern_if(true, "only an exit code was checked")
                .with(frozen),
        )
    }
}

pub(super) fn command_run_line(run: &TestRun) -> Line {
    let which = if run.purpose == Purpose::Red { ", without the patch" } else { ", with the patch" };
    let result = format!(": exit code {}, in {}. Tree ", run.exit_code, millis(run.millis));
    say![code(run.arguments.concat()), which, result, code(run.tree.short()), "."]
}

/// What ran the tests.
pub(super) fn toolchains(facts: &EnvironmentFacts) -> String {
    let python = (!facts.python.is_empty()).then(|| format!("Python {}", facts.python));
    let all: Vec<String> = facts.toolchains.iter().cloned().chain(python).collect();
    if all.is_empty() { "the sandbox's own".to_owned() } else { all.join(", ") }
}

pub(super) fn tools(tooling: &ToolResults) -> Fact {
    let ToolResults { format, unformatted, checks } = tooling;
    let passed = checks.iter().filter(|check| check.exit_code == 0).count();
    let line = match (checks.len(), format.len()) {
        (0, 0) => "None of the repository's commands applies to the files of this patch.".to_owned(),
        (0, _) => "The repository has a formatter, and no check for this patch.".to_owned(),
        (all, _) => format!("{passed} of the repository's {} passed.", count(all, "check")),
    };
    let formatter = |run: &ToolRun| match run.exit_code {
        0 if unformatted.is_empty() => say![code(&run.command), " leaves the patch as it is."],
        0 => say![code(&run.command), " ran."],
        _ => tool_failure(run),
    };
    let check =
        |run: &ToolRun| if run.exit_code == 0 { say![code(&run.command), " passed."] } else { tool_failure(run) };
    let unformatted = (!unformatted.is_empty()).then(|| say!["The formatter would change ", some_of(unformatted), "."]);
    let is_unmet = unformatted.is_some() || passed < checks.len() || format.iter().any(ToolRun::could_not_start);
    let fact =
        Fact::new("Checks", line).concern_if(is_unmet, "the repository's formatter or checks are not all satisfied");
    fact.with(checks.iter().map(check)).with(format.iter().map(formatter)).with(unformatted)
}

fn tool_failure(run: &ToolRun) -> Line {
    let command = code(&run.command);
    if run.could_not_start() {
        return say![command, " could not be started. Add its package to the ", code("requirements"), " setting."];
    }
    let before = if run.failed_before { " It fails without the patch too, so it shows nothing about it." } else { "" };
    say![command, format!(" failed with exit code {}.", run.exit_code), before]
}

pub(super) fn warning_line(warning: &Warning) -> Line {
    match &warning.place {
        Some(at) => say![code(place(at)), ": ", prose(&warning.message)],
        None if warning.kind == Warning::REVIEWER_CONCERN => say!["The reviewer: ", prose(&warning.message)],
        None => prose(&warning.message),
    }
}
