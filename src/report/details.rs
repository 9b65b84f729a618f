//! The evidence in detail: folded under a comment, and open in a check run.

use super::document::{Block, Line, code, prose};
use super::facts::{command_run_line, lost_test, missed_mutant, named_tests, toolchains};
use super::view::{View, test_runs};
use super::words::{count, file_link, millis, place, purpose, tally};
use crate::run::{Attempt, Status, Suspect, TestRun};

pub(super) const SUSPECTS_TITLE: &str = "Where the fault may be, most likely first";
pub(super) const SUSPECTS: usize = 10;
const TRACEBACKS: usize = 3;
const ATTEMPTS: usize = 5;

pub(super) fn titled(title: &str, blocks: Vec<Block>) -> Vec<Block> {
    let heading = (!blocks.is_empty()).then(|| Block::Heading(title.into()));
    heading.into_iter().chain(blocks).collect()
}

impl View<'_> {
    pub(super) fn folds(&self) -> impl Iterator<Item = Block> {
        let suspects_are_shown = matches!(self.run.status, Status::Reproduced | Status::Escalated);
        let suspects = if suspects_are_shown { Vec::new() } else { self.suspects(SUSPECTS) };
        let sections = [
            ("The supplied tests", self.supplied_diffs()),
            ("The failure", self.failure()),
            ("The plan", self.plan()),
            (SUSPECTS_TITLE, suspects),
            ("Patches that did not pass", self.failed_attempts()),
        ];
        let sections = sections.into_iter().filter(|(_, blocks)| !blocks.is_empty());
        sections.map(|(title, blocks)| Block::Fold { title, blocks })
    }

    pub(super) fn details(&self) -> Vec<Block> {
        let sections = [
            ("The test files, frozen before any patch existed", self.oracle()),
            ("The supplied tests", self.supplied_diffs()),
            ("The environment", self.environment()),
            ("The failure", self.failure()),
            (SUSPECTS_TITLE, self.suspects(SUSPECTS)),
            ("The plan", self.plan()),
            ("Patches that did not pass", self.failed_attempts()),
            ("Test runs", self.test_runs()),
            ("The suite, test by test", self.suite_lists()),
            ("What the tests do not cover", self.weak_spots()),
            ("The log", self.timeline()),
        ];
        sections.into_iter().flat_map(|(title, blocks)| titled(title, blocks)).collect()
    }

    pub(super) fn oracle(&self) -> Vec<Block> {
        let Some(oracle) = &self.run.oracle else { return Vec::new() };
        let trees = say![
            "Commit ",
            code(self.run.request.base.commit.as_str()),
            ", tested as tree ",
            code(oracle.tree.as_str()),
            "."
        ];
        let files = oracle.files.iter().map(|(path, hash)| say![code(path), ": SHA-256 ", code(hash.to_string())]);
        [Block::Paragraph(trees)].into_iter().chain(list(files)).collect()
    }

    pub(super) fn environment(&self) -> Vec<Block> {
        let Some(facts) = &self.run.environment else { return Vec::new() };
        let dir = if facts.project_dir.is_empty() { Line::default() } else { say![" in ", code(&facts.project_dir)] };
        let sources = match facts.declared_in.join(", ") {
            sources if sources.is_empty() => Line::default(),
            sources => say![" Dependencies came from ", prose(&sources), "."],
        };
        let packages = facts.packages.iter().map(|(name, version)| format!("{name}=={version}\n")).collect();
        let packages = Block::Fold { title: "Packages", blocks: vec![Block::Output(packages)] };
        let label = if facts.python.is_empty() { "Programs: " } else { "" };
        let programs = Block::Paragraph(say![label, toolchains(facts), dir, ".", sources]);
        [programs].into_iter().chain((!facts.packages.is_empty()).then_some(packages)).collect()
    }

    pub(super) fn failure(&self) -> Vec<Block> {
        let failing = self.run.red.iter().flat_map(|red| &red.failing).filter(|test| !test.traceback.is_empty());
        let told = failing.take(TRACEBACKS);
        told.flat_map(|test| [Block::Paragraph(code(&test.id)), Block::Output(test.traceback.clone())]).collect()
    }

    pub(super) fn plan(&self) -> Vec<Block> {
        let Some(planning) = &self.run.planning else { return Vec::new() };
        let mut blocks = Vec::from_iter(planning.note.as_deref().map(|note| Block::Paragraph(prose(note))));
        if let Some(plan) = &planning.plan {
            let author = planning.model.as_ref().map_or("Grappy, from the suspects".into(), code);
            blocks.push(Block::Paragraph(say!["By ", author, ": ", prose(&plan.cause)]));
            if !plan.steps.is_empty() {
                blocks.push(Block::Numbered(plan.steps.iter().map(|step| prose(step)).collect()));
            }
            if !plan.acceptance.is_empty() {
                blocks.push(Block::Paragraph(say!["Done when: ", prose(&plan.acceptance)]));
            }
        }
        blocks
    }

    pub(super) fn suspects(&self, most: usize) -> Vec<Block> {
        let lines: Vec<_> = self.run.suspects().iter().take(most).map(|suspect| self.suspect(suspect)).collect();
        Vec::from_iter((!lines.is_empty()).then_some(Block::Numbered(lines)))
    }

    fn suspect(&self, suspect: &Suspect) -> Line {
        let line = suspect.lines.first().unwrap_or(&suspect.first_line);
        let (label, request) = (format!("{}:{line}", suspect.path), &self.run.request);
        let repo_url = request.origin.thread().map(|thread| thread.repo_url.as_str());
        let at = file_link(&label, repo_url, request.commit_with(&suspect.path), &suspect.path, &format!("L{line}"));
        say![code(&suspect.symbol), " at ", at, ": ", prose(&suspect.reason)]
    }

    pub(super) fn failed_attempts(&self) -> Vec<Block> {
        let failed: Vec<_> = self.run.attempts.iter().filter(|attempt| attempt.refusal.is_some()).collect();
        let (earlier, recent) = failed.split_at(failed.len().saturating_sub(ATTEMPTS));
        let omitted = format!("The log also holds {}.", count(earlier.len(), "earlier attempt"));
        let omitted = (!earlier.is_empty()).then(|| Block::Paragraph(omitted.into()));
        omitted.into_iter().chain(recent.iter().flat_map(|attempt| self.failed_attempt(attempt))).collect()
    }

    fn failed_attempt(&self, attempt: &Attempt) -> impl Iterator<Item = Block> {
        let reason = attempt.refusal.as_ref().map(|refusal| prose(&refusal.cause)).unwrap_or_default();
        let said = Block::Paragraph(say![format!("Attempt {}: ", attempt.number), reason]);
        [said].into_iter().chain(attempt.proposal.as_ref().map(|patch| self.diff(patch)))
    }

    fn test_runs(&self) -> Vec<Block> {
        let described = |test_run: &TestRun| {
            let output = vec![Block::Output(self.shown(test_run.output))];
            let line =
                if self.run.request.command.is_some() { command_run_line(test_run) } else { test_run_line(test_run) };
            [Block::Paragraph(line), Block::Fold { title: "Output", blocks: output }]
        };
        test_runs(self.run).flat_map(described).collect()
    }

    pub(super) fn suite_lists(&self) -> Vec<Block> {
        let Some(suite) = self.patch().and_then(|(attempt, _)| attempt.comparison.as_ref()) else { return Vec::new() };
        let not_run = suite.not_run.iter().map(|(file, tests)| say![code(file), ": ", count(*tests, "test")]);
        let lists = [("Regressions", list(suite.lost.iter().map(lost_test))), ("Not run", list(not_run))];
        let lists = lists.into_iter().chain(named_tests(suite).map(|(what, ids)| (what, list(ids.iter().map(code)))));
        lists.filter_map(|(what, list)| Some([Block::Paragraph(say![what, ":"]), list?])).flatten().collect()
    }

    pub(super) fn weak_spots(&self) -> Vec<Block> {
        let Some(strength) = self.patch().and_then(|(attempt, _)| attempt.evidence.strength.as_ref()) else {
            return Vec::new();
        };
        let unreached =
            strength.hunks_not_run.iter().map(|at| say!["No test reached the change at ", code(place(at)), "."]);
        let lines =
            unreached.chain(strength.other_lines_not_run().map(|at| say!["No test ran ", code(place(at)), "."]));
        let hunks =
            strength.hunks_run_but_not_needed().map(|at| say!["No test needed the change at ", code(place(at)), "."]);
        Vec::from_iter(list(lines.chain(hunks).chain(strength.mutants_missed.iter().map(missed_mutant))))
    }
}

fn list(items: impl Iterator<Item = Line>) -> Option<Block> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty()).map(Block::List)
}

fn test_run_line(run: &TestRun) -> Line {
    let result = format!(": {}, exit code {}, in {}.", tally(run.counts), run.exit_code, millis(run.millis));
    let command = code(format!("PYTHONHASHSEED={} pytest {}", run.hash_seed, run.arguments.join(" ")));
    say![purpose(run.purpose), result, " Tree ", code(run.tree.short()), ", ", command]
}
