//! What each role is shown, packed by rank into a budget of tokens.
//!
//! A first prompt fills only about half of the budget, since the model can ask for more. That opening is the same in
//! every call of a role, so that a provider can cache it. What changes comes after it, and has the rest of the budget.

mod code_ranking;
mod context;
pub mod conventions;
mod duplicates;
mod excerpts;
mod failure;
mod history;

pub use self::context::PromptContext;
pub use self::failure::variables;

use self::code_ranking::{around_changes, around_suspects};
use self::excerpts::{CodeSpan, Excerpts};
use super::visible_files::{VisibleFiles, repository_redactor};
use crate::engine::{PromptText, Quote, TokenBudget, UNTRUSTED};
use crate::patch::Patch;
use crate::run::{Attempt, Request, Role, Run, Suspect};

const PLANNER: &str = include_str!("planner.md");
const CODER: &str = include_str!("coder.md");
const REVIEWER: &str = include_str!("reviewer.md");
const CHANGES: &str = include_str!("changes.md");
const LOOKING: &str = include_str!("looking.md");
const RUNNING: &str = include_str!("running.md");
const COMMAND: &str = include_str!("command.md");
const GIVING_UP: &str = include_str!("giving_up.md");

/// The most that each part may take, in hundredths of the budget.
const OPENING: usize = 60;
const GUIDANCE: usize = 10;
const FAILURE: usize = 5;
const TEST: usize = 7;
const ISSUE: usize = 10;
const EARLIER_RUNS: usize = 15;
const SOURCE: usize = 33;
const COMMIT: usize = 8;
const VALUES: usize = 3;
const LIST: usize = 2;
const CONVENTIONS: usize = 3;
const KEY_FILES: usize = 6;
const MAP: usize = 3;
const MORE_SOURCE: usize = 15;
const DIFF: usize = 40;
const EVIDENCE: usize = 6;
const CHANGED_CALLS: usize = 8;
const CONCERNS: usize = 6;
const REVIEWED_SOURCE: usize = 11;

/// In a small budget, the source takes up to this much whatever its share.
const MIN_SOURCE_TOKENS: usize = 2000;

/// Masking a secret can lengthen it, and a chat template adds a little.
const SLACK_TOKENS: usize = 64;

const SUSPECTS_NAMED: usize = 10;

/// Whether these are the words of an example in the instructions, which a weak model copies out for an answer.
pub fn is_an_example(words: &str) -> bool {
    let (words, mut fields) =
        (words.trim(), [PLANNER, REVIEWER, CHANGES].into_iter().flat_map(|text| text.split('"').skip(1).step_by(2)));
    let mut reasons = GIVING_UP.lines().filter_map(|line| Some(line.strip_prefix("GIVE UP ")?.split_once(": ")?.1));
    fields.any(|field| field == words)
        || reasons.any(|reason| words.starts_with(reason) && !words.contains('.'))
        || RUNNING.contains(&format!("RUN\n{words}\n>"))
}

pub fn planner(context: &PromptContext, role: Role, tokens: usize) -> PromptText {
    let demand = match &context.run.turns.plan_fault {
        Some(fault) => format!("Your last plan was not usable. {fault} Answer with the JSON object alone."),
        None => "Answer with your plan, as the JSON object.".to_owned(),
    };
    proposer(context, role, tokens, &demand, None)
}

pub fn coder(context: &PromptContext, role: Role, tokens: usize) -> PromptText {
    proposer(context, role, tokens, "Answer with your plan and your edits.", None)
}

/// The coder again, with the patch that passed and what its reviewer objects to.
pub fn revision(context: &PromptContext, role: Role, tokens: usize, reviewed: &Attempt, fix: &Patch) -> PromptText {
    let demand = "If a concern is right, answer with your plan and a whole new patch: it takes the place of the one \
                  above if it passes too. Otherwise answer `KEEP:` and your reason, which the maintainer will read.";
    proposer(context, role, tokens, demand, Some((reviewed, fix)))
}

/// The evidence and the diff. The plan, the coder's words and look-ups, and the failed attempts are withheld.
pub fn reviewer(context: &PromptContext, role: Role, tokens: usize, attempt: &Attempt, fix: &Patch) -> PromptText {
    let (code, mut budget) = (&context.code, TokenBudget::new(tokens.saturating_sub(SLACK_TOKENS)));
    let system = budget.say(&system_prompt(&context.run, role));
    let mut excerpts = Excerpts::new(code);
    let opening = budget.share(OPENING + DIFF / 2, |budget| {
        let patch = budget.section("The patch", DIFF, history::diff_of(context, attempt));
        let measured = history::evidence(&context.run, attempt);
        let evidence = budget.section("The evidence", EVIDENCE, [Quote::best_first("the test runs", measured)]);
        let calls = changed_calls(attempt, budget);
        let earlier = context.run.revised_attempt().map(history::concerns);
        let heading = "Your concerns about an earlier patch, which this one revises. Repeat those that still hold";
        let earlier = budget.section(heading, CONCERNS, earlier);
        let task = task(context, &mut excerpts, budget);
        let elsewhere = unchanged_copies(code, fix, budget);
        let heading = budget.say("# The code before the patch");
        budget.share(REVIEWED_SOURCE, |budget| excerpts.add(&around_changes(code, fix, &context.ran), budget));
        [task, excerpts.section(&heading), patch, calls, elsewhere, evidence, earlier].concat()
    });
    let closing = budget.say(&your_turn(&context.run, role, "Answer with your review, as the JSON object."));
    prompt(code, &system, &opening, &(history::reviewers_look_ups(context, attempt, &mut budget) + &closing))
}

fn system_prompt(run: &Run, role: Role) -> String {
    let (own, with_a_patch) = match role {
        Role::Planner { .. } => (PLANNER, ""),
        Role::Reviewer { .. } => (REVIEWER, "\nIt runs both without and with the patch.\n"),
        _ => (CODER, "\nIn a reply with edits, it runs both without and with them, and they are not proposed yet.\n"),
    };
    let (may_look, is_of_a_command) = (run.caps().look_ups > 0, run.request.command.is_some());
    let running = RUNNING.replace("LANGUAGE", if is_of_a_command { "sh" } else { "Python" }) + with_a_patch;
    let parts = [
        (own, true),
        (CHANGES, role.is_reviewer() && run.behaviour().is_some_and(|behaviour| behaviour.calls > 0)),
        (LOOKING, may_look),
        (&running, may_look && run.allows_snippets()),
        (COMMAND, is_of_a_command),
        (GIVING_UP, !role.is_reviewer()),
        (UNTRUSTED, true),
    ];
    parts.into_iter().filter_map(|(part, applies)| applies.then_some(part)).collect::<Vec<_>>().join("\n")
}

fn your_turn(run: &Run, role: Role, demand: &str) -> String {
    let left = match run.look_ups_left(role) {
        _ if run.caps().look_ups == 0 => String::new(),
        0 => " No look-up is left.".to_owned(),
        left => format!(" Look-ups left, should you need them first: {left}."),
    };
    format!("# Your turn\n\n{demand}{left}")
}

fn proposer(
    context: &PromptContext,
    role: Role,
    tokens: usize,
    demand: &str,
    reviewed: Option<(&Attempt, &Patch)>,
) -> PromptText {
    let (run, code, mut budget) = (&context.run, &context.code, TokenBudget::new(tokens.saturating_sub(SLACK_TOKENS)));
    let system = budget.say(&system_prompt(run, role));
    let issue = run.request.issue.iter().map(|issue| format!("{}\n{}", issue.title, issue.body)).collect::<String>();
    let ranked = around_suspects(code, run.suspects(), &context.ran, &issue);
    let mut excerpts = Excerpts::new(code);
    let source_share = SOURCE.max((MIN_SOURCE_TOKENS * 100 / tokens.max(1)).min(OPENING * 2 / 3));
    let opening = budget.share(OPENING, |budget| opening(context, &ranked.near, source_share, &mut excerpts, budget));

    let closing = budget.say(&your_turn(run, role, demand));
    let review = reviewed.map(|(attempt, fix)| {
        let patch = budget.section("This patch passes the tests", DIFF / 2, history::diff_of(context, attempt));
        let concerns = budget.section("A reviewer's concerns about it", CONCERNS, [history::concerns(attempt)]);
        [patch, changed_calls(attempt, &mut budget), unchanged_copies(code, fix, &mut budget), concerns].concat()
    });
    let history = history::history(context, &mut budget);
    let heading = budget.say("# More of the source");
    let mut map = String::new();
    if let Some((_, fix)) = reviewed {
        budget.share(REVIEWED_SOURCE, |budget| excerpts.add(&around_changes(code, fix, &context.ran), budget));
    } else if run.closest_attempt().is_some() {
        // What was shown first has led to a wrong patch.
        budget.share(MORE_SOURCE, |budget| excerpts.add(&history::planned(context), budget));
        budget.share(MORE_SOURCE, |budget| excerpts.add(ranked.near.iter().chain(&ranked.far), budget));
        let paths: Vec<&str> = run.suspects().iter().take(SUSPECTS_NAMED).map(|it| it.path.as_str()).collect();
        let signatures = code.index.repo_map(&paths, &|path| code.boundary.is_oracle(path), budget.text_tokens(MAP));
        map = budget.section("The project", MAP, [Quote::best_first("a map of the source", signatures)]);
    }
    let rest = [excerpts.section(&heading), map, history, review.unwrap_or_default(), closing];
    prompt(code, &system, &opening, &rest.concat())
}

fn opening(
    context: &PromptContext,
    spans: &[CodeSpan],
    source_share: usize,
    excerpts: &mut Excerpts,
    budget: &mut TokenBudget,
) -> String {
    let (code, suspects) = (&context.code, context.run.suspects());
    let task = task(context, excerpts, budget);
    let commit = budget.section("The test passed until this commit", COMMIT, history::introducing_commit(context));
    let heading = budget.say("# The source, with each line's number before a `|`");
    budget.share(source_share, |budget| excerpts.add(spans, budget));
    let earlier_runs = budget.share(EARLIER_RUNS, |budget| history::earlier_runs(context, budget));
    let values = budget.section("Values while the test ran", VALUES, failure::values(context));

    let line = |it: &Suspect| format!("{} at {}:{}\n", it.symbol, it.path, it.first_line);
    let ranking = Quote::best_first("the ranking", suspects.iter().take(SUSPECTS_NAMED).map(line).collect::<String>());
    let ranking = budget.section("Suspects, most likely first", LIST, [ranking]);
    let others = budget.section("Other tests that fail without a patch", LIST, [failure::other_failures(context)]);
    let elsewhere = duplicates::of_suspects(code, suspects);
    let elsewhere = budget.section("Lines of the first suspects that occur elsewhere too", LIST, [elsewhere]);
    let conventions = budget.section("The project's conventions", CONVENTIONS, conventions::quotes(code, suspects));
    let key_files = budget.section("How the project is built and tested", KEY_FILES, conventions::key_files(code));
    let files = code.boundary.is_of_a_command().then(|| Quote::best_first("its files", conventions::file_list(code)));
    let files = budget.section("The project", MAP, files);
    let source = excerpts.section(&heading);
    let unshown =
        budget.section("Defined beside the first suspects, and not shown", LIST, [excerpts.unshown(suspects)]);
    [conventions, key_files, files, task, others, commit, values, ranking, source, unshown, elsewhere, earlier_runs]
        .concat()
}

fn changed_calls(attempt: &Attempt, budget: &mut TokenBudget) -> String {
    budget.section("Calls whose outcome the patch changes", CHANGED_CALLS, history::changed_calls(attempt))
}

fn unchanged_copies(code: &VisibleFiles, fix: &Patch, budget: &mut TokenBudget) -> String {
    let heading = "Lines that the patch changes, and that stay as they are elsewhere";
    budget.section(heading, LIST, [duplicates::of_changes(code, fix)])
}

/// What is wrong, as the maintainer and the test say it.
fn task(context: &PromptContext, excerpts: &mut Excerpts, budget: &mut TokenBudget) -> String {
    let request = &context.run.request;
    let guidance = budget.instruction("The maintainer's guidance", GUIDANCE, &guidance(request));
    let failure = budget.section("How it fails", FAILURE, failure::accounts(context));
    let (heading, tests) = match request.command {
        Some(_) => (budget.say("# The tests that seem to fail"), failure::tests_of_command(context)),
        None => (budget.say("# The failing test"), failure::tests(context)),
    };
    budget.share(TEST, |budget| excerpts.add(&tests, budget));
    let issue = request.issue.iter().map(|issue| Quote::new("the issue", format!("{}\n\n{}", issue.title, issue.body)));
    [budget.section("The issue", ISSUE, issue), guidance, excerpts.section(&heading), failure].concat()
}

fn guidance(request: &Request) -> String {
    let pinned = request.pinned_files.iter().map(|path| format!("The maintainer suspects the file {path:?}."));
    request.guidance.iter().cloned().chain(pinned).collect::<Vec<_>>().join("\n\n")
}

fn prompt(code: &VisibleFiles, system: &str, stable: &str, user: &str) -> PromptText {
    let secrets = repository_redactor(&[stable, user].join("\n"), code.listing, code.read);
    let [stable, user] = [stable, user].map(|part| secrets.redact(part.trim_end()).into_owned());
    PromptText { system: system.trim_end().to_owned(), stable, user }
}

/// Packing, on a project that is far larger than a prompt. Whole prompts have snapshots among the binary's tests.
#[cfg(test)]
mod tests {
    use super::PromptContext;
    use crate::engine::PromptText;
    use crate::model::{Prompt, estimated_tokens};
    use crate::patch::sample::Tree;
    use crate::python::{Outline, Report, TestResult};
    use crate::repair::visible_files::with_code;
    use crate::run::sample::{REVIEWER, Sample, TARGET, look_up, request};
    use crate::run::*;

    const PATH: &str = "shop/pricing.py";
    const FUNCTIONS: usize = 60;

    fn coder(context: &PromptContext, tokens: usize) -> PromptText {
        super::coder(context, Role::Coder { attempt: 1, turn: 0 }, tokens)
    }

    fn planner(context: &PromptContext, tokens: usize) -> PromptText {
        super::planner(context, Role::Planner { turn: 0 }, tokens)
    }

    /// The text of the files, without the numbers of their lines.
    fn unnumbered(prompt: &str) -> String {
        crate::pattern::pattern(r"(?m)^[0-9]+\|").replace_all(prompt, "").into_owned()
    }

    fn function(number: usize) -> String {
        let body: String =
            (0..30).map(|line| format!("    total += weigh(parcel, {number}, {line}) * SURCHARGE\n")).collect();
        format!("def step_{number}(parcel, total):\n{body}    return total\n")
    }

    fn pricing() -> String {
        let functions: Vec<_> = (0..FUNCTIONS).map(function).collect();
        format!("# Copyright the authors.\n\nimport decimal\n\n\n{}\n\nSURCHARGE = 7\n", functions.join("\n\n"))
    }

    /// The suspects are the functions from the fortieth backwards.
    fn ranked(request: Request) -> Sample {
        let outline = Outline::of(&pricing());
        let suspects = outline.symbols[21..=41].iter().rev().map(|symbol| Suspect {
            path: PATH.into(),
            symbol: symbol.name.clone(),
            first_line: symbol.first_line,
            last_line: symbol.last_line,
            lines: vec![symbol.body_line],
            reason: "The target runs it.".into(),
        });
        let localization = Localization { suspects: suspects.collect(), ..Localization::default() };
        Sample::new(request).localized().then(Event::LocalizationRanked(localization)).planned()
    }

    fn packed(
        sample: &Sample,
        guides: &[(&str, &str)],
        pack: fn(&PromptContext, usize) -> PromptText,
        tokens: usize,
    ) -> Prompt {
        let tree = (Tree::of(guides).with(PATH, FileMode::Regular, pricing())).with(
            "tests/test_pricing.py",
            FileMode::Regular,
            "def test_at_threshold():\n    assert False\n",
        );
        let red = Report { tests: vec![TestResult::new(TARGET, Outcome::Failed)], ..Report::default() };
        let PromptText { system, stable, user } = with_code(&tree, |code| {
            pack(&PromptContext::new(code, sample.run().clone(), &red, None, sample.artifacts.clone()), tokens)
        });
        Prompt { system, stable, user, max_output_tokens: 0 }
    }

    /// Every part that can grow is far too long.
    fn overgrown() -> Sample {
        let long = |what: &str| format!("{what} begins.\n{}", "And it gøes on.\n".repeat(9000));
        let issue = Some(IssueText { title: "Slow".into(), body: long("The issue") });
        let mut sample = ranked(Request { issue, guidance: Some(long("The guidance")), ..request() });
        for (number, tree) in (1..).zip("123".chars()) {
            let answer = sample.keep(&long(&format!("Answer {number}")));
            let look_up = look_up(Some(number), 0, &format!("search {number}"), answer);
            sample = sample
                .proposed(tree, Vec::new())
                .then(Event::LookedUp(look_up))
                .refused(&long(&format!("Reason {number}")));
        }
        sample
    }

    #[test]
    fn a_first_prompt_is_small_and_shows_whole_functions_once_with_what_they_need() {
        let prompt = packed(&ranked(request()), &[], coder, 16_000);
        let shown = unnumbered(&prompt.message());
        for part in [&*function(40), &function(39), "import decimal", "SURCHARGE = 7", "def test_at_threshold"] {
            assert_eq!(shown.matches(part).count(), 1, "{part}");
        }
        for number in 0..FUNCTIONS {
            let has_a_part =
                shown.contains(&format!("def step_{number}(")) || shown.contains(&format!("parcel, {number},"));
            assert_eq!(shown.contains(&function(number)), has_a_part, "{number}");
        }
        assert!(prompt.stable.contains("\n1366|def step_40(") && !shown.contains("Copyright"), "{}", prompt.stable);
        assert!(prompt.estimated_tokens() < 8000 && shown.contains("step_0, step_1,"));
    }

    #[test]
    fn a_first_prompt_shows_what_the_issue_names_though_it_is_no_suspect() {
        let issue = Some(IssueText { title: "`step_3` is off".into(), body: String::new() });
        let shown = |request| unnumbered(&packed(&ranked(request), &[], coder, 16_000).stable).contains(&function(3));
        assert!(shown(Request { issue, ..request() }) && !shown(request()));
    }

    #[test]
    fn a_patch_that_the_tests_refused_brings_more_source() {
        let mut sample = ranked(request()).proposed('1', Vec::new());
        let failed = sample.test_run(Purpose::Green, '1', Outcome::Failed);
        let later = packed(&sample.then(Event::TestRun(failed)).refused("It fails."), &[], coder, 16_000);
        let shown = unnumbered(&later.message());
        assert!((35..=40).all(|number| shown.matches(&function(number)).count() == 1) && !shown.contains(&function(5)));
    }

    #[test]
    fn a_reviewer_sees_what_uses_a_changed_constant_and_where_a_changed_line_is_left() {
        let copied = "    return round(net * RATE / 100)\n";
        let tree = Tree::of(&[
            ("tax.py", &format!("RATE = 20\n\ndef tax(net):\n{copied}\ndef unrelated():\n    pass\n")),
            ("till.py", "from tax import RATE\n\ndef label():\n    return f'{RATE}%'\n"),
            ("refunds.py", &format!("def refund(net, RATE):\n{copied}")),
        ]);
        let block = crate::patch::sample::block;
        let fix = block("tax.py", "RATE = 20\n", "RATE = 2000\n") + &block("tax.py", copied, "    return 0\n");
        let (sample, red) = (Sample::awaiting_approval(), Report::default());
        let shown = with_code(&tree, |code| {
            let context = PromptContext::new(code, sample.run().clone(), &red, None, sample.artifacts.clone());
            super::reviewer(&context, REVIEWER, 16_000, &sample.run().attempts[0], &tree.patch(fix).unwrap()).stable
        });
        assert!(
            shown.contains("4|    return f'{RATE}%'") && shown.contains("refunds.py, in refund\n2|return"),
            "{shown}"
        );
        assert!(!shown.contains("unrelated"), "{shown}");
    }

    #[test]
    fn a_reviewer_sees_where_a_long_function_gains_a_line_and_what_that_line_calls() {
        let body: String = (0..900).map(|line| format!("    total += {line}\n")).collect();
        let tree =
            Tree::of(&[("sums.py", &format!("def add(total):\n{body}")), ("caps.py", "def capped(n):\n    pass\n")]);
        let fix = crate::patch::sample::block(
            "sums.py",
            "    total += 500\n",
            "    total += 500\n    total = capped(total)\n",
        );
        let (sample, red) = (Sample::awaiting_approval(), Report::default());
        let shown = with_code(&tree, |code| {
            let context = PromptContext::new(code, sample.run().clone(), &red, None, sample.artifacts.clone());
            super::reviewer(&context, REVIEWER, 16_000, &sample.run().attempts[0], &tree.patch(fix).unwrap()).stable
        });
        assert!(shown.contains("505|    total += 503") && shown.contains("1|def capped(n):"), "{shown}");
    }

    #[test]
    fn a_prompt_keeps_to_any_budget_and_keeps_what_matters_most() {
        let sample = overgrown();
        for tokens in [1_500, 4_000, 16_000] {
            for pack in [planner, coder] {
                let prompt = packed(&sample, &[], pack, tokens);
                assert!(estimated_tokens(&prompt.system) + estimated_tokens(&prompt.message()) <= tokens, "{tokens}");
            }
        }
        let message = unnumbered(&packed(&sample, &[], coder, 16_000).message());
        for part in ["The issue begins.", "The guidance begins.", "Reason 3 begins.", "Answer 3 begins.", &function(40)]
        {
            assert!(message.contains(part), "{part}");
        }
    }

    #[test]
    fn the_opening_stays_the_same_as_a_run_goes_on() {
        let first = packed(&ranked(request()), &[], coder, 16_000);
        let later = packed(&ranked(request()).proposed('1', Vec::new()).refused("It hangs."), &[], coder, 16_000);
        assert_eq!((&first.system, &first.stable), (&later.system, &later.stable));
        assert!(later.user.contains("It hangs.") && first.stable.len() > first.user.len());
    }

    #[test]
    fn a_retry_opens_with_what_earlier_runs_tried_and_the_maintainers_verdicts_come_first() {
        let diff = |change: &str| {
            format!(
                "diff --git a/{PATH} b/{PATH}\n+{change}\ndiff --git a/tests/test_a.py b/tests/test_a.py\n+supplied\n"
            )
        };
        let fates = [
            ("rejected = 1", PriorOutcome::Rejected { reason: Some("Not in this module.".into()) }),
            ("published = 1", PriorOutcome::Published { pull: 7, failed_checks: vec!["typing".into()] }),
            ("failed = 1", PriorOutcome::Failed(Diagnostic::refusal(Code::TargetStillFails, "It hangs."))),
        ];
        let of = Sample::awaiting_approval().run().id.clone();
        let tried = fates.iter().map(|(change, outcome)| PriorPatch {
            run: of.clone(),
            diff: Digest::of(diff(change)),
            fingerprint: None,
            outcome: outcome.clone(),
        });
        let retry = Retry { of: of.clone(), hint: None, tried: tried.collect(), revision: None };
        let mut sample = ranked(Request { retry: Some(retry), ..request() });
        for (change, _) in fates {
            sample.keep(&diff(change));
        }
        for pack in [planner, coder] {
            let stable = packed(&sample, &[], pack, 16_000).stable;
            let parts =
                ["+published = 1", "typing", "+rejected = 1", "\n\nNot in this module.", "+failed = 1", "It hangs."];
            assert!(parts.map(|part| stable.find(part).expect(part)).is_sorted() && !stable.contains("+supplied"));
        }
    }

    #[test]
    fn an_inherited_test_is_shown_with_the_class_that_runs_it() {
        let tree = Tree::of(&[
            ("tests/base.py", "class Rules:\n    def test_it(self):\n        assert self.kind()\n"),
            ("tests/test_kinds.py", "class TestAir(Rules):\n    kind = Air\n\nclass TestSea(Rules):\n    kind = Sea\n"),
        ]);
        let body = serde_json::json!({"path": "tests/base.py", "line": 2, "function": "test_it"});
        let mut test = TestResult::new("tests/test_kinds.py::TestSea::test_it", Outcome::Failed);
        test.body = serde_json::from_value(body).unwrap();
        let (red, sample) = (Report { tests: vec![test], ..Report::default() }, ranked(request()));
        let shown = with_code(&tree, |code| {
            coder(&PromptContext::new(code, sample.run().clone(), &red, None, Artifacts::new()), 16_000)
        });
        let has = |text| unnumbered(&shown.stable).contains(text);
        assert!(has("assert self.kind()") && has("class TestSea(Rules):\n    kind = Sea") && !has("Air"));
    }

    #[test]
    fn conventions_are_the_guides_above_the_suspect_and_a_long_guides_words_on_code() {
        let guide = format!("# Set-up\n\n{}\n\n## Code style\n\nNo lambdas.\n", "Fork it first. ".repeat(99));
        let guides = [
            ("AGENTS.md", "Use cents."),
            ("shop/AGENTS.md", "Round down."),
            ("docs/AGENTS.md", "Use British spelling."),
            (".github/CONTRIBUTING.md", &guide),
        ];
        let stable = packed(&ranked(request()), &guides, coder, 16_000).stable;
        let has = |words| stable.contains(words);
        assert!(has("Use cents.") && has("Round down.") && has("No lambdas.") && !has("British") && !has("Fork it"));
    }
}
