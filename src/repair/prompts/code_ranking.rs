//! Ranks the code that a prompt may show, around the suspects or around a patch.
//!
//! A span's distance is its suspect's rank, times how remote its relation to that suspect is, times its bulk.
//! So the imports of the first suspect come before the tenth suspect, and a long function waits for short ones.

use std::collections::BTreeSet;

use itertools::Itertools as _;

use super::excerpts::{CodeSpan, MAX_WHOLE_LINES, definition_of};
use crate::locate::{SymbolDefinition, identifiers};
use crate::patch::{FileChange, Hunk, Patch};
use crate::python::{Coverage, Outline, SymbolKind, decode};
use crate::repair::visible_files::VisibleFiles;
use crate::run::Suspect;

/// A span up to this long has a bulk of 1.
const USUAL_LINES: f64 = 60.0;

const ITSELF: f64 = 1.0;
const DATA_THAT_IT_NAMES: f64 = 3.0;
const IMPORTS: f64 = 4.0;
const CLASS_OR_FILE: f64 = 5.0;
const CONSTRUCTOR: f64 = 5.0;
const CALLER_OR_CALLEE_THAT_RAN: f64 = 6.0;
const NEIGHBOUR: f64 = 8.0;
const CALLEE_THAT_DID_NOT_RUN: f64 = 12.0;
const SIBLING: f64 = 14.0;
const NAMESAKE: f64 = 16.0;

/// The distance of whatever else the failing test ran.
const RAN: f64 = 30.0;

/// What is further is shown only after a patch has failed.
const NEAR: f64 = RAN;

/// Of a suspect that is too long to show whole.
const HOTTEST_LINES: usize = 6;
const AROUND_A_HOT_LINE: u32 = 6;
const AROUND_A_LINE_THAT_RAN: u32 = 3;

/// Each search for callers or namesakes is a pass over the whole index.
const SUSPECTS_WITH_CALLERS: usize = 5;

/// A name with more definitions than this is a protocol's, such as `__init__`.
const MAX_NAMESAKES: usize = 4;

/// The first definitions that the issue names stand among the suspects, at these ranks.
const RANKS_FROM_AN_ISSUE: [f64; 2] = [1.5, 3.5];
const MAX_NAMES_FROM_AN_ISSUE: usize = 30;

/// Of the definitions that a name may mean.
const MAX_GUESSES: usize = 2;

const AROUND_A_CHANGE: u32 = 25;

struct Ranking<'a> {
    code: &'a VisibleFiles<'a>,
    ran: &'a Coverage,
    spans: Vec<(f64, CodeSpan<'a>)>,
}

/// Each nearest first.
pub struct RankedSpans<'a> {
    pub near: Vec<CodeSpan<'a>>,
    pub far: Vec<CodeSpan<'a>>,
}

/// `ran` holds the lines that the failing tests ran.
pub fn around_suspects<'a>(
    code: &'a VisibleFiles<'a>,
    suspects: &'a [Suspect],
    ran: &'a Coverage,
    issue: &str,
) -> RankedSpans<'a> {
    let mut ranking = Ranking { code, ran, spans: Vec::new() };
    for (place, suspect) in suspects.iter().enumerate() {
        let rank = (place + 1) as f64;
        let Some(definition) = definition_of(code, suspect) else {
            ranking.add_unindexed(rank, suspect);
            continue;
        };
        ranking.add_itself(rank, definition, &suspect.lines);
        ranking.add_surroundings(rank, definition);
        if definition.symbol.kind.is_function() {
            ranking.add_what_it_names(rank, definition);
            if place < SUSPECTS_WITH_CALLERS {
                ranking
                    .add_users(rank * CALLER_OR_CALLEE_THAT_RAN, definition.users().filter(|user| has_run(ran, *user)));
                ranking.add_namesakes(rank, definition);
            }
        }
    }
    for (definition, rank) in named_in(code, issue).zip(RANKS_FROM_AN_ISSUE) {
        ranking.add_itself(rank, definition, &[]);
        ranking.add_surroundings(rank, definition);
    }
    for path in ran.keys().filter(|path| !code.boundary.is_oracle(path)) {
        for function in code.index.definitions_in(path).filter(|it| has_run(ran, *it)) {
            ranking.add(RAN, CodeSpan::whole(function));
        }
    }
    ranking.nearest_first()
}

/// The functions and classes that a text names beyond doubt: no plain word, and no name that several have.
fn named_in<'a>(code: &'a VisibleFiles<'a>, text: &str) -> impl Iterator<Item = SymbolDefinition<'a>> {
    let is_code = |name: &&str| {
        name.contains(char::is_lowercase) && name.chars().skip(1).any(|it| it == '_' || it.is_uppercase())
    };
    identifiers(text).filter(is_code).unique().take(MAX_NAMES_FROM_AN_ISSUE).filter_map(|name| {
        let found = code.index.definitions_named(name).into_iter();
        found
            .filter(|it| it.symbol.kind != SymbolKind::Variable && !code.boundary.is_oracle(it.path))
            .exactly_one()
            .ok()
    })
}

/// What a reviewer needs: the changed definitions, and what else may notice the change.
pub fn around_changes<'a>(code: &'a VisibleFiles<'a>, fix: &'a Patch, ran: &'a Coverage) -> Vec<CodeSpan<'a>> {
    let mut ranking = Ranking { code, ran, spans: Vec::new() };
    for (place, definition) in fix.changes.iter().flat_map(|change| changed_in(code, change)).enumerate() {
        let lines = fix.changes.iter().filter(|it| it.path == definition.path).flat_map(FileChange::old_places);
        ranking.add_itself(
            ITSELF,
            definition,
            &Vec::from_iter(lines.filter(|it| definition.symbol.lines().contains(it))),
        );
        if definition.symbol.kind.is_function() {
            ranking.add_what_it_names(ITSELF, definition);
        }
        if place < SUSPECTS_WITH_CALLERS {
            // A constant means nothing without the code that reads it.
            let is_data = definition.symbol.kind == SymbolKind::Variable;
            ranking.add_users(if is_data { ITSELF } else { CALLER_OR_CALLEE_THAT_RAN }, definition.users());
        }
    }
    fix.changes.iter().for_each(|change| ranking.add_newly_called(change));
    let mut spans = ranking.nearest_first().near;
    if code.boundary.is_of_a_command() {
        spans.extend(around_hunks(fix));
    }
    spans
}

/// For each changed line, the innermost definition around it that the base has too.
fn changed_in<'a>(code: &VisibleFiles<'a>, change: &FileChange) -> Vec<SymbolDefinition<'a>> {
    let old: Vec<_> = code.index.definitions_in(&change.path).skip(1).collect();
    if old.is_empty() {
        return old;
    }
    let (new, old_lines, new_lines) =
        (Outline::of(&decode(change.new_bytes())), change.old_lines(), change.new_lines());
    let removed = old_lines.iter().filter_map(|line| old.iter().rfind(|it| it.symbol.lines().contains(line)));
    let added = new_lines.iter().filter_map(|line| {
        let mut around = new.symbols.iter().rev().filter(|symbol| symbol.lines().contains(line));
        around.find_map(|symbol| old.iter().rfind(|it| it.symbol.name == symbol.name))
    });
    removed.chain(added).copied().unique_by(|it| (it.symbol.first_line, &it.symbol.name)).collect()
}

impl<'a> Ranking<'a> {
    fn add(&mut self, distance: f64, span: CodeSpan<'a>) {
        self.spans.push((distance * bulk(&span), span));
    }

    fn add_itself(&mut self, rank: f64, suspect: SymbolDefinition<'a>, lines: &[u32]) {
        if !matches!(suspect.symbol.kind, SymbolKind::Module | SymbolKind::Class) {
            let whole = CodeSpan::whole(suspect);
            let (is_long, distance) =
                (whole.line_count() > MAX_WHOLE_LINES as usize, rank * ITSELF * bulk(&whole).sqrt());
            self.spans.push((distance, whole));
            if is_long {
                // These add nothing unless there was no room for all of it.
                let hottest = lines.iter().copied().take(HOTTEST_LINES);
                self.spans.push((distance, CodeSpan::around(suspect, lines.iter().copied(), AROUND_A_LINE_THAT_RAN)));
                self.spans.push((distance, CodeSpan::around(suspect, hottest, AROUND_A_HOT_LINE)));
            }
        } else if let Some(all) = CodeSpan::all_of(self.code, suspect) {
            self.add(rank * ITSELF, all);
        } else {
            for &line in lines.iter().take(HOTTEST_LINES) {
                let member = suspect.members().find(|it| it.symbol.lines().contains(&line));
                match member {
                    Some(data) if data.symbol.kind == SymbolKind::Variable => {
                        self.add(rank * ITSELF, CodeSpan::whole(data))
                    }
                    Some(_) => {}
                    None => self.add(rank * ITSELF, CodeSpan::around(suspect, [line], 0)),
                }
            }
            if suspect.symbol.kind == SymbolKind::Class {
                // What a class lacks is added among its attributes, or at its end.
                let attributes = suspect.members().filter(|it| it.symbol.kind == SymbolKind::Variable);
                for member in suspect.members().last().into_iter().chain(attributes) {
                    self.add(rank * ITSELF, CodeSpan::whole(member));
                }
            }
        }
    }

    fn add_surroundings(&mut self, rank: f64, suspect: SymbolDefinition<'a>) {
        if let Some(imports) = CodeSpan::imports(self.code, suspect.path) {
            self.add(rank * IMPORTS, imports);
        }
        let file = self.code.index.definitions_in(suspect.path).next();
        for outer in suspect.enclosing().chain(file).filter_map(|outer| CodeSpan::all_of(self.code, outer)) {
            self.add(rank * CLASS_OR_FILE, outer);
        }
        let class = [suspect].into_iter().chain(suspect.enclosing()).find(|it| it.symbol.kind == SymbolKind::Class);
        if let Some(constructor) = class.and_then(|it| it.members().find(|it| it.symbol.short_name() == "__init__")) {
            self.add(rank * CONSTRUCTOR, CodeSpan::whole(constructor));
        }
        let siblings: Vec<SymbolDefinition> = suspect.parent().members().collect();
        for pair in siblings.windows(2).filter(|pair| pair.contains(&suspect)) {
            let neighbour = if pair[0] == suspect { pair[1] } else { pair[0] };
            if neighbour.symbol.kind != SymbolKind::Class {
                self.add(rank * NEIGHBOUR, CodeSpan::whole(neighbour));
            }
        }
        // Methods that work on the same attributes may need the same change.
        let lines = if suspect.symbol.kind == SymbolKind::Method { self.code.lines(suspect.path) } else { Vec::new() };
        let own = attributes_in(&lines, suspect);
        for sibling in siblings.into_iter().filter(|it| it.symbol.kind == SymbolKind::Method) {
            let shared = attributes_in(&lines, sibling).intersection(&own).count();
            if shared > 0 {
                self.add(rank * SIBLING + 1.0 / shared as f64, CodeSpan::whole(sibling));
            }
        }
    }

    /// The same method of other classes: it is overridden there, or has the same bug, or shows how to do it right.
    fn add_namesakes(&mut self, rank: f64, suspect: SymbolDefinition<'a>) {
        let mut namesakes = self.code.index.definitions_named(suspect.symbol.short_name());
        namesakes.retain(|it| *it != suspect && it.symbol.kind.is_function() && !self.code.boundary.is_oracle(it.path));
        if namesakes.len() > MAX_NAMESAKES {
            namesakes.retain(|it| it.path == suspect.path && !it.symbol.short_name().starts_with("__"));
        }
        namesakes.into_iter().take(MAX_NAMESAKES).for_each(|it| self.add(rank * NAMESAKE, CodeSpan::whole(it)));
    }

    fn add_what_it_names(&mut self, rank: f64, suspect: SymbolDefinition<'a>) {
        let named: Vec<_> = suspect.uses().filter(|used| !self.code.boundary.is_oracle(used.path)).collect();
        let ran = self.ran;
        // The index knows no types, so `x.pop` names every `pop`. One that ran is the one that was meant, and a guess
        // among many is no help.
        let is_meant = |used: &SymbolDefinition| {
            let rivals = || named.iter().filter(|other| other.symbol.short_name() == used.symbol.short_name());
            has_run(ran, *used) || rivals().count() <= MAX_GUESSES && !rivals().any(|other| has_run(ran, *other))
        };
        for used in named.iter().copied().filter(is_meant) {
            let (relation, span) = match used.symbol.kind {
                SymbolKind::Module => continue,
                SymbolKind::Class => (CALLEE_THAT_DID_NOT_RUN, CodeSpan::all_of(self.code, used)),
                SymbolKind::Variable => (DATA_THAT_IT_NAMES, Some(CodeSpan::whole(used))),
                _ if has_run(self.ran, used) => (CALLER_OR_CALLEE_THAT_RAN, Some(CodeSpan::whole(used))),
                _ => (CALLEE_THAT_DID_NOT_RUN, Some(CodeSpan::whole(used))),
            };
            span.into_iter().for_each(|span| self.add(rank * relation, span));
        }
    }

    /// The index has the base, and so does not know that the changed code calls these.
    fn add_newly_called(&mut self, change: &FileChange) {
        let (text, new_lines) = (decode(change.new_bytes()), change.new_lines());
        let added = (1..).zip(text.lines()).filter(|(number, _)| new_lines.contains(number));
        let called = added.flat_map(|(_, line)| identifiers(line).filter(|name| line.contains(&format!("{name}("))));
        for name in called.unique() {
            let mut found = self.code.index.definitions_named(name);
            found.retain(|it| it.symbol.kind.is_function() && !self.code.boundary.is_oracle(it.path));
            if found.len() <= MAX_GUESSES {
                found.into_iter().for_each(|callee| self.add(DATA_THAT_IT_NAMES, CodeSpan::whole(callee)));
            }
        }
    }

    fn add_users(&mut self, distance: f64, users: impl Iterator<Item = SymbolDefinition<'a>>) {
        let is_small = |user: &SymbolDefinition| !matches!(user.symbol.kind, SymbolKind::Module | SymbolKind::Class);
        for user in users.filter(|user| is_small(user) && !self.code.boundary.is_oracle(user.path)) {
            self.add(distance, CodeSpan::whole(user));
        }
    }

    /// What is not Python: whole, or its beginning.
    fn add_unindexed(&mut self, rank: f64, suspect: &'a Suspect) {
        self.add(rank * ITSELF, CodeSpan::lines(&suspect.path, suspect.first_line..=suspect.last_line));
        let beginning = suspect.first_line..=suspect.last_line.min(suspect.first_line + USUAL_LINES as u32);
        self.add(rank * ITSELF, CodeSpan::lines(&suspect.path, beginning));
        if self.code.boundary.is_of_a_command() {
            // The suspect is one span, and its file's top has the imports and the constants.
            let last = self.code.lines(&suspect.path).len() as u32;
            self.add(rank * IMPORTS, CodeSpan::lines(&suspect.path, 1..=last.min(USUAL_LINES as u32)));
            self.add(rank * CLASS_OR_FILE, CodeSpan::lines(&suspect.path, 1..=last));
        }
    }

    fn nearest_first(mut self) -> RankedSpans<'a> {
        self.spans.sort_by(|a, b| a.0.total_cmp(&b.0));
        let near = self.spans.partition_point(|(distance, _)| *distance <= NEAR);
        let mut spans = self.spans.into_iter().map(|(_, span)| span);
        RankedSpans { near: spans.by_ref().take(near).collect(), far: spans.collect() }
    }
}

fn attributes_in<'t>(lines: &'t [String], method: SymbolDefinition) -> BTreeSet<&'t str> {
    let own = method.symbol.lines().filter_map(|line| lines.get(line as usize - 1));
    own.flat_map(|line| line.split("self.").skip(1).filter_map(|rest| identifiers(rest).next())).collect()
}

fn bulk(span: &CodeSpan) -> f64 {
    (span.line_count() as f64 / USUAL_LINES).max(1.0)
}

fn has_run(ran: &Coverage, function: SymbolDefinition) -> bool {
    let body = function.symbol.body_line..=function.symbol.last_line.max(function.symbol.body_line);
    function.symbol.kind.is_function() && ran.get(function.path).is_some_and(|ran| ran.range(body).next().is_some())
}

/// With a command there is no index of definitions.
fn around_hunks(fix: &Patch) -> Vec<CodeSpan<'_>> {
    let span = |hunk: Hunk| {
        let (change, line) = (fix.changes.iter().find(|it| it.path == hunk.place.path)?, hunk.place.line);
        let lines = line.saturating_sub(AROUND_A_CHANGE)..=line.saturating_add(AROUND_A_CHANGE);
        change.before.is_some().then(|| CodeSpan::lines(&change.path, lines))
    };
    fix.hunks().into_iter().filter_map(span).collect()
}
