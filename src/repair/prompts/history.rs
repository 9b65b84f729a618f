//! What a prompt says of the work so far: earlier runs, the plan, earlier attempts, look-ups and the evidence.

use std::collections::BTreeSet;

use super::context::{PromptContext, last_reply, tried_out};
use super::excerpts::CodeSpan;
use crate::engine::{Quote, TokenBudget};
use crate::patch;
use crate::python::SymbolKind;
use crate::repair::visible_files::SNIPPET;
use crate::run::{
    Attempt, BehaviourChange, ChangeReason, Diagnostic, LookUp, Place, Plan, PriorOutcome, PriorPatch, Proposal,
    Redactor, Run, Strength, Warning,
};

/// In hundredths of the budget.
const PLAN: usize = 5;
const LATEST_ATTEMPT: usize = 14;
const OLDER_ATTEMPT: usize = 5;
const OTHER_SAMPLE: usize = 3;
const TRIED_OUT: usize = 8;
const LATEST_LOOK_UPS: usize = 30;
const OLDER_LOOK_UP: usize = 10;

const MAX_NAMES_IN_A_PLAN: usize = 8;

/// A name with more definitions than this says little.
const MAX_NAMESAKES: usize = 2;

/// In hundredths of the budget.
const ONE_PATCH: usize = 5;
const A_REASON: usize = 3;

/// The newest take their room first, so it is the oldest that are left out.
pub fn history(context: &PromptContext, budget: &mut TokenBudget) -> String {
    let run = &context.run;
    let mut failed = run.attempts.iter().rev().filter(|attempt| attempt.refusal.is_some());
    let (latest, older) = by_age(run.turns.look_ups.iter());

    let mut attempts = Vec::from_iter(failed.next().map(|it| attempt(context, it, LATEST_ATTEMPT, budget)));
    let plan = budget.section("A plan, which may be wrong", PLAN, plan_of(context).map(plan));
    let reply = tried_out(run).map(|reply| patch::without_thinking(&context.text(reply)));
    let edits = reply.map(|reply| Quote::new("your reply", SNIPPET.replace_all(&reply, "").trim()));
    let edits = budget.section("What you wrote with your last snippet. None of it is proposed yet", TRIED_OUT, edits);
    let latest = latest_look_ups(context, &latest, budget);
    attempts.extend(failed.map(|it| attempt(context, it, OLDER_ATTEMPT, budget)));
    attempts.extend(other_samples(context, budget));
    let older = older_look_ups(context, &older, budget);
    attempts.into_iter().rev().chain([plan, older, edits, latest]).collect()
}

/// Only those about this patch.
pub fn reviewers_look_ups(context: &PromptContext, reviewed: &Attempt, budget: &mut TokenBudget) -> String {
    let own = context.run.turns.look_ups.iter().filter(|it| it.by_reviewer && it.attempt == Some(reviewed.number));
    let (latest, older) = by_age(own);
    let latest = latest_look_ups(context, &latest, budget);
    older_look_ups(context, &older, budget) + &latest
}

/// Those of the latest reply, and the others. Each list is newest first, and no answer is there twice.
fn by_age<'a>(look_ups: impl DoubleEndedIterator<Item = &'a LookUp>) -> (Vec<&'a LookUp>, Vec<&'a LookUp>) {
    let (mut seen, mut newest) = (BTreeSet::new(), None);
    let distinct = look_ups.rev().filter(|it| seen.insert((&it.question, it.answer)));
    distinct.partition(|it| {
        let reply = (it.attempt, it.by_reviewer, it.turn);
        *newest.get_or_insert(reply) == reply
    })
}

fn latest_look_ups(context: &PromptContext, look_ups: &[&LookUp], budget: &mut TokenBudget) -> String {
    budget.section("The latest look-ups", LATEST_LOOK_UPS, look_ups.iter().rev().map(|it| answer(context, it)))
}

fn older_look_ups(context: &PromptContext, look_ups: &[&LookUp], budget: &mut TokenBudget) -> String {
    let sections = look_ups.iter().map(|it| budget.section("An earlier look-up", OLDER_LOOK_UP, [answer(context, it)]));
    sections.collect::<Vec<_>>().into_iter().rev().collect()
}

fn answer(context: &PromptContext, look_up: &LookUp) -> Quote {
    match look_up.is_snippet {
        true => Quote::new("a snippet, and what it printed", context.text(look_up.answer)),
        false => Quote::best_first(format!("LOOK {}", look_up.question), context.text(look_up.answer)),
    }
}

pub fn diff_of(context: &PromptContext, attempt: &Attempt) -> Option<Quote> {
    attempt.proposal.as_ref().map(|patch| Quote::new("the diff", fix_in(context, patch)))
}

pub fn introducing_commit(context: &PromptContext) -> Option<Quote> {
    let commit = context.run.introduced_by()?;
    let diff = diff_without(&context.text(commit.diff), |_| false);
    Some(Quote::best_first("its subject and its diff", format!("{}\n\n{diff}", commit.subject)))
}

pub fn concerns(attempt: &Attempt) -> Quote {
    Quote::best_first("the reviewer", attempt.concerns().iter().map(|it| format!("- {it}\n")).collect::<String>())
}

pub fn changed_calls(attempt: &Attempt) -> Option<Quote> {
    let behaviour = attempt.evidence.behaviour.as_ref()?;
    let row = |label: String, BehaviourChange { call, before, after, .. }: &BehaviourChange| {
        format!("{label}: {call}\n  before: {before}\n  after:  {after}\n")
    };
    let others = behaviour.unexpected().map(|(number, change)| row(format!("Row {number}"), change));
    let asked = behaviour.changes.iter().filter(|it| it.expected).map(|it| row("As the test asks".into(), it));
    let count = format!("Of {} calls that were compared, {} change.\n", behaviour.calls, behaviour.changed);
    let gaps = behaviour.not_compared.iter().map(|why| format!("Not compared: {why}\n"));
    let lines = (behaviour.calls > 0).then_some(count).into_iter().chain(others).chain(asked).chain(gaps);
    Some(Quote::best_first("the comparison", lines.collect::<String>()))
}

/// The functions and classes that the plan names, which the suspects may not hold.
pub fn planned<'a>(context: &'a PromptContext<'a>) -> Vec<CodeSpan<'a>> {
    let sentences = plan_of(context).into_iter().flat_map(|plan| [&plan.cause].into_iter().chain(&plan.steps));
    let words = sentences.flat_map(|text| text.split(|it: char| !it.is_alphanumeric() && !"_.`".contains(it)));
    let is_code = |word: &&str| word.contains(['_', '.', '`']) || word.chars().skip(1).any(char::is_uppercase);
    let mut seen = BTreeSet::new();
    let names = words.map(|word| word.trim_end_matches('.')).filter(is_code).map(|word| word.trim_matches('`'));
    let named = names.filter(|name| seen.insert(*name)).take(MAX_NAMES_IN_A_PLAN).flat_map(|name| {
        let mut found = context.code.index.definitions_named(name);
        found.retain(|it| it.symbol.kind != SymbolKind::Module && !context.code.boundary.is_oracle(it.path));
        if found.len() <= MAX_NAMESAKES { found } else { Vec::new() }
    });
    named.map(CodeSpan::whole).collect()
}

/// Without the supplied tests and removed markers, which are Grappy's doing.
fn fix_in(context: &PromptContext, patch: &Proposal) -> String {
    let is_grappys = |path: &str| patch.changes.iter().any(|it| it.path == path && it.reason != ChangeReason::Fix);
    diff_without(&context.text(patch.diff), is_grappys)
}

/// Git's own headers go too.
fn diff_without(diff: &str, is_left_out: impl Fn(&str) -> bool) -> String {
    let mut is_shown = true;
    let is_kept = |line: &&str| match line.strip_prefix("diff --git ") {
        Some(paths) => {
            is_shown = !paths.trim_end().rsplit_once(" b/").is_some_and(|(_, path)| is_left_out(path));
            false
        }
        None => is_shown && !line.starts_with("index "),
    };
    Redactor::mask_key_lines(diff).split_inclusive('\n').filter(is_kept).collect()
}

fn why_it_failed(refusal: &Diagnostic) -> Quote {
    Quote::new("why it failed", format!("{}\n{}", refusal.cause, refusal.detail.as_deref().unwrap_or_default()))
}

/// Only the planner's. A coder's went with its patch, and without a model the plan is the built-in search's.
fn plan_of<'a>(context: &'a PromptContext) -> Option<&'a Plan> {
    context.run.turns.separate_plan.as_ref().filter(|planning| planning.model.is_some())?.plan.as_ref()
}

fn plan(Plan { cause, steps, acceptance }: &Plan) -> Quote {
    Quote::best_first("the planner", format!("{cause}\n- {}\nDone when: {acceptance}", steps.join("\n- ")))
}

/// Those of finished attempts that were not chosen, each change once.
fn other_samples(context: &PromptContext, budget: &mut TokenBudget) -> Vec<String> {
    let (run, mut told) = (&context.run, Vec::<&Proposal>::new());
    let mut sections = Vec::new();
    for sample in run.turns.samples.iter().rev().filter(|it| (it.attempt as usize) < run.attempts.len()) {
        let (Some(patch), Some(refusal)) = (&sample.proposal, &sample.refusal) else { continue };
        if run.attempts_with(patch).next().is_none() && !told.iter().any(|it| it.is_same_change_as(patch)) {
            told.push(patch);
            let quotes = [Quote::new("its patch", fix_in(context, patch)), Quote::new("why it failed", &refusal.cause)];
            sections.push(budget.section("Another patch that failed", OTHER_SAMPLE, quotes));
        }
    }
    sections
}

fn attempt(context: &PromptContext, attempt: &Attempt, percent: usize, budget: &mut TokenBudget) -> String {
    let tried = match &attempt.proposal {
        Some(patch) => Some(Quote::new("its patch", fix_in(context, patch))),
        None => last_reply(&context.run, attempt).map(|reply| {
            Quote::new("its reply, of which nothing was applied", patch::without_thinking(&context.text(reply)))
        }),
    };
    let why = attempt.refusal.as_ref().map(why_it_failed);
    budget.section(&format!("Attempt {} failed", attempt.number), percent, tried.into_iter().chain(why))
}

/// What the runs before a retry tried. A maintainer's verdicts come before the tests', and newer before older.
pub fn earlier_runs(context: &PromptContext, budget: &mut TokenBudget) -> String {
    let mut tried: Vec<&PriorPatch> = context.run.request.retry.iter().flat_map(|retry| &retry.tried).rev().collect();
    tried.sort_by_key(|tried| matches!(tried.outcome, PriorOutcome::Failed(_)));
    tried.into_iter().map(|tried| earlier_patch(context, tried, budget)).collect()
}

fn earlier_patch(context: &PromptContext, tried: &PriorPatch, budget: &mut TokenBudget) -> String {
    let diff = diff_without(&context.text(tried.diff), |path| context.code.boundary.is_oracle(path));
    let patch = Quote::new("its patch, which the code shown does not have", diff);
    match &tried.outcome {
        PriorOutcome::Failed(refusal) => {
            budget.section("An earlier run's patch failed", ONE_PATCH, [patch, why_it_failed(refusal)])
        }
        PriorOutcome::Rejected { reason } => {
            let heading = "The maintainer's reason for rejecting an earlier patch";
            let reason = budget.instruction(heading, A_REASON, reason.as_deref().unwrap_or_default());
            budget.section("An earlier run's patch passed, and the maintainer rejected it", ONE_PATCH, [patch])
                + &reason
        }
        PriorOutcome::Published { failed_checks, .. } => {
            let checks = Quote::best_first("the checks of the project's CI that fail on it", failed_checks.join("\n"));
            let heading = "An earlier run's patch passed, and the maintainer wants another in its place";
            budget.section(heading, ONE_PATCH, [patch, checks])
        }
    }
}

/// For the reviewer of a passing patch. One fact a line, the gravest first.
pub fn evidence(run: &Run, attempt: &Attempt) -> String {
    let suite = attempt.comparison.iter().map(|suite| {
        let left_out = match suite.not_run.values().sum::<u32>() {
            0 => String::new(),
            tests => format!(" Tests that there was no time to run: {tests}."),
        };
        format!(
            "With the patch the target passes, and no test that passed is lost. Passing: {}.{left_out}",
            suite.after.passed
        )
    });
    let command = (run.request.command.iter())
        .map(|_| "With the patch the command exits with 0. Nothing shows which tests it ran.".to_owned());
    // An earlier review is no measurement, and has a section of its own.
    let warnings =
        run.warnings().into_iter().filter(|warning| warning.kind != Warning::REVIEWER_CONCERN).map(|warning| {
            match &warning.place {
                Some(place) => format!("A warning about {}: {}", at(place), warning.message),
                None => format!("A warning: {}", warning.message),
            }
        });
    suite
        .chain(command)
        .chain(warnings)
        .chain(attempt.evidence.strength.iter().flat_map(weak_spots))
        .collect::<Vec<_>>()
        .join("\n")
}

fn weak_spots(strength: &Strength) -> Vec<String> {
    let unreached = strength.hunks_not_run.iter().map(|place| format!("No test reached the change at {}.", at(place)));
    let lines = strength.other_lines_not_run().map(|place| format!("No test ran the new line {}.", at(place)));
    let hunks = strength.hunks_run_but_not_needed().map(|place| format!("No test needed the change at {}.", at(place)));
    let mutants = (strength.mutants_missed.iter())
        .map(|it| format!("No test notices `{}` in place of `{}` at {}.", it.to, it.from, at(&it.place)));

    unreached.chain(lines).chain(hunks).chain(mutants).collect()
}

fn at(place: &Place) -> String {
    format!("{}:{}", place.path, place.line)
}
