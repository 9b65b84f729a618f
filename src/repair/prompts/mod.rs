//! What each role is shown, packed by rank into a budget of tokens.
//!
//! The stable part is the same in every call of a role, so that a provider can cache it. What changes comes after
//! it, and more source fills whatever room that leaves.

mod command;
pub mod conventions;
mod earlier_runs;
mod evidence;
mod excerpts;
mod failure;
mod progress;
mod ranking;
mod room;
mod scene;

#[cfg(test)]
mod tests;

pub use self::failure::variables;
pub use self::room::{Quote, Room};
pub use self::scene::Scene;

use self::excerpts::{Excerpts, Piece};
use super::ask::Packed;
use crate::locate;
use crate::patch::Patch;
use crate::run::{Attempt, Request, Suspect};

const PLANNER: &str = include_str!("planner.md");
const CODER: &str = include_str!("coder.md");
const REVIEWER: &str = include_str!("reviewer.md");
const LOOKING: &str = include_str!("looking.md");
const COMMAND: &str = include_str!("command.md");
const GIVING_UP: &str = include_str!("giving_up.md");
pub const UNTRUSTED: &str = include_str!("untrusted.md");

/// The most that each part may take, in hundredths of the budget.
const STABLE: usize = 60;
const GUIDANCE: usize = 10;
const FAILURE: usize = 7;
const TEST: usize = 8;
const ISSUE: usize = 10;
const EARLIER_RUNS: usize = 15;
const FIRST_SOURCE: usize = 20;
const VALUES: usize = 6;
const RANKING: usize = 3;
const CONVENTIONS: usize = 4;
const KEY_FILES: usize = 6;
const MAP: usize = 3;
const PLANNED_SOURCE: usize = 15;
const DIFF: usize = 50;
const EVIDENCE: usize = 6;
const REVIEWED_SOURCE: usize = 25;

/// Masking a secret can lengthen it, and a chat template adds a little.
const SLACK_TOKENS: usize = 64;

const SUSPECTS_NAMED: usize = 10;
const SUSPECTS_EXPLAINED: usize = 5;

/// These take their room before the values, the conventions and the map do.
const FIRST_PIECES: usize = 10;

/// Whether these are the words of an example in the instructions, which a weak model copies out for an answer.
pub fn is_an_example(words: &str) -> bool {
    let (words, mut fields) =
        (words.trim(), [PLANNER, REVIEWER].into_iter().flat_map(|text| text.split('"').skip(1).step_by(2)));
    let mut reasons = GIVING_UP.lines().filter_map(|line| Some(line.strip_prefix("GIVE UP ")?.split_once(": ")?.1));
    fields.any(|field| field == words) || reasons.any(|reason| words.starts_with(reason) && !words.contains('.'))
}

pub fn planner(scene: &Scene, budget: usize) -> Packed {
    let demand = match &scene.run.dialogue.plan_fault {
        Some(fault) => format!("Your last plan was not usable. {fault} Answer with the JSON object alone."),
        None => "Answer with your plan, as the JSON object.".to_owned(),
    };
    proposer(scene, budget, PLANNER, &demand)
}

pub fn coder(scene: &Scene, budget: usize) -> Packed {
    proposer(scene, budget, CODER, "Answer with your edits, as SEARCH/REPLACE blocks.")
}

/// The evidence and the diff. The plan, the look-ups, the coder's words and the earlier attempts are withheld.
pub fn reviewer(scene: &Scene, budget: usize, attempt: &Attempt, fix: &Patch) -> Packed {
    let (code, mut room) = (&scene.code, Room::new(budget.saturating_sub(SLACK_TOKENS)));
    let system = room.say(&[REVIEWER, UNTRUSTED].join("\n"));
    let diff = attempt.proposal.iter().map(|patch| Quote::new("the diff", progress::fix_in(scene, patch)));
    let patch = room.section("The patch", DIFF, diff);
    let measured = evidence::account(&scene.run, attempt);
    let evidence = room.section("The evidence", EVIDENCE, [Quote::best_first("the test runs", measured)]);
    let closing = room.say("# Your turn\n\nAnswer with your review, as the JSON object.");

    let mut excerpts = Excerpts::new(code);
    let task = task(scene, &mut excerpts, &mut room);
    let faults = locate::faults(fix);
    let changed =
        faults.iter().filter_map(|it| code.index.definitions_in(&it.path).find(|d| d.symbol.name == it.symbol));
    let mut pieces = ranking::around_changes(code, &changed.collect::<Vec<_>>(), &scene.ran);
    if code.boundary.is_of_a_command() {
        pieces.extend(command::around_changes(fix));
    }
    let heading = room.say("# The code before the patch");
    room.share(REVIEWED_SOURCE, |room| excerpts.add(&pieces, room));
    prompt(&system, &task, &[excerpts.section(&heading), patch, evidence, closing].concat())
}

fn proposer(scene: &Scene, budget: usize, role: &str, demand: &str) -> Packed {
    let (run, mut room) = (&scene.run, Room::new(budget.saturating_sub(SLACK_TOKENS)));
    let looking = (run.caps().look_ups > 0).then_some(LOOKING);
    let parts = [Some(role), looking, run.request.command.as_ref().map(|_| COMMAND), Some(GIVING_UP), Some(UNTRUSTED)];
    let system = room.say(&parts.into_iter().flatten().collect::<Vec<_>>().join("\n"));
    let pieces = ranking::around_suspects(&scene.code, run.suspects(), &scene.ran);
    let mut excerpts = Excerpts::new(&scene.code);
    let stable = room.share(STABLE, |room| stable_part(scene, &pieces, &mut excerpts, room));

    let left = looking.map(|_| match run.look_ups_left() {
        0 => " No look-up is left.".to_owned(),
        left => format!(" Look-ups left, should you need to see more first: {left}."),
    });
    let closing = room.say(&format!("# Your turn\n\n{demand}{}", left.unwrap_or_default()));
    let history = progress::history(scene, &mut room);
    let heading = room.say("# More of the source");
    room.share(PLANNED_SOURCE, |room| excerpts.add(&progress::planned(scene), room));
    excerpts.add(&pieces, &mut room);
    prompt(&system, &stable, &[excerpts.section(&heading), history, closing].concat())
}

fn stable_part(scene: &Scene, pieces: &[Piece], excerpts: &mut Excerpts, room: &mut Room) -> String {
    let (code, suspects) = (&scene.code, scene.run.suspects());
    let task = task(scene, excerpts, room);
    let heading = room.say("# The source");
    room.share(FIRST_SOURCE, |room| excerpts.add(pieces.iter().take(FIRST_PIECES), room));
    let earlier_runs = room.share(EARLIER_RUNS, |room| earlier_runs::account(scene, room));
    let values = room.section("Values while the test ran", VALUES, failure::values(scene));

    let named = &suspects[..suspects.len().min(SUSPECTS_NAMED)];
    let line = |(place, it): (usize, &Suspect)| {
        let reason = if place < SUSPECTS_EXPLAINED { format!(". {}", it.reason) } else { String::new() };
        format!("{} at {}:{}{reason}\n", it.symbol, it.path, it.first_line)
    };
    let ranking = Quote::best_first("the ranking", named.iter().enumerate().map(line).collect::<String>());
    let ranking = room.section("Suspects, most likely first", RANKING, [ranking]);
    let conventions = room.section("The project's conventions", CONVENTIONS, conventions::quotes(code, suspects));
    let paths: Vec<&str> = named.iter().map(|suspect| suspect.path.as_str()).collect();
    let key_files = room.section("How the project is built and tested", KEY_FILES, command::key_files(code));
    let map = match code.boundary.is_of_a_command() {
        true => command::file_list(code),
        false => code.index.repo_map(&paths, &|path| code.boundary.is_oracle(path), room.text_tokens(MAP)),
    };
    let map = room.section("The project", MAP, [Quote::best_first("a map of the source", map)]);

    excerpts.add(pieces, room);
    [conventions, key_files, map, task, values, ranking, excerpts.section(&heading), earlier_runs].concat()
}

/// What is wrong, as the maintainer and the test say it.
fn task(scene: &Scene, excerpts: &mut Excerpts, room: &mut Room) -> String {
    let request = &scene.run.request;
    let guidance = room.instruction("The maintainer's guidance", GUIDANCE, &guidance(request));
    let failure = room.section("How it fails", FAILURE, failure::accounts(scene));
    let (heading, tests) = match request.command {
        Some(_) => (room.say("# The tests that seem to fail"), command::tests(scene)),
        None => (room.say("# The failing test"), failure::tests(scene)),
    };
    room.share(TEST, |room| excerpts.add(&tests, room));
    let issue = request.issue.iter().map(|issue| Quote::new("the issue", format!("{}\n\n{}", issue.title, issue.body)));
    [room.section("The issue", ISSUE, issue), guidance, excerpts.section(&heading), failure].concat()
}

fn guidance(request: &Request) -> String {
    let pinned = request.pinned_files.iter().map(|path| format!("The maintainer suspects the file {path:?}."));
    request.guidance.iter().cloned().chain(pinned).collect::<Vec<_>>().join("\n\n")
}

fn prompt(system: &str, stable: &str, user: &str) -> Packed {
    let [system, stable, user] = [system, stable, user].map(|part| part.trim_end().to_owned());
    Packed { system, stable, user }
}
