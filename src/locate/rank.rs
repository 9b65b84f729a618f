//! Weighs the signals, and makes the list of suspects, each with its reason in plain words.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::Regex;

use super::linker::Node;
use super::native::native_suspects;
use super::signals::{InFlow, InTraceback, NamedByError, RankingInput, ScoredSymbol, Signals, candidates};
use super::spectrum::{Involvement, SourceCache};
use crate::pattern::pattern;
use crate::python::{Symbol, SymbolKind, decode};
use crate::run::{Suspect, file_name};

const MAX_SUSPECTS: usize = 20;
const MAX_LINES: usize = 200;

/// Pinned files share this many places, and each has at least one.
const PINNED_PLACES: usize = 10;

/// What these call is suspected too, since a function answers for what it is given by those.
const STRONG_SUSPECTS: usize = 3;
const SHARE_FOR_CALLEES: f64 = 0.3;

/// A library's helpers for tests, such as a client or a runner of commands, share the test's words and seldom its fault.
static TEST_DRIVER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:\A|/)(?:_?test(?:ing|_?utils?)?/|_?(?:py)?test\w*\.py\z)"));

/// A shorter name could be any object's method.
static CALL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\w{7,}|\w*_\w+)\("));

/// Best first, after those in pinned files: twenty, or all that exist.
pub fn rank(input: &RankingInput) -> Vec<Suspect> {
    let mut scored: Vec<_> = candidates(input).into_iter().map(|it| (score(input, &it), it)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let strong: Vec<(f64, Node)> = scored.iter().take(STRONG_SUSPECTS).map(|(score, it)| (*score, it.node)).collect();
    for (score, callee) in scored.iter_mut().filter(|(_, it)| it.involvement == Involvement::Ran) {
        let calls_it = |(theirs, caller): &&(f64, Node)| {
            theirs > score && input.index.references.edges(*caller).contains(&callee.node)
        };
        if let Some((theirs, _)) = strong.iter().find(calls_it) {
            *score += SHARE_FOR_CALLEES * weight(input, callee) * (theirs - *score);
        }
    }
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let candidates = Vec::from_iter(scored.into_iter().map(|(_, candidate)| candidate));
    let mut suspects = to_suspects(input, &candidates);
    add_native(input, &candidates, &mut suspects);
    suspects.extend(input.pinned.iter().filter_map(|path| pinned_data_file(input, path)));
    pinned_first(suspects, input.pinned)
}

/// What an error names outweighs all the signals.
fn score(input: &RankingInput, candidate: &ScoredSymbol) -> f64 {
    let Signals { spectrum, traceback, text, graph } = candidate.signals;
    let named_by_error = if candidate.named_by_error.is_some() { 4.0 } else { 0.0 };
    let made_the_value = if candidate.flow == Some(InFlow::Made) { 0.5 } else { 0.0 };
    named_by_error + weight(input, candidate) * (2.0 * text + spectrum + 0.5 * traceback + 0.5 * graph + made_the_value)
}

/// The signals count for less the smaller the part that the symbol had.
fn weight(input: &RankingInput, candidate: &ScoredSymbol) -> f64 {
    let part = match candidate.involvement {
        Involvement::Ran => 1.0,
        Involvement::ReadBy(_) | Involvement::UsedBy(_) => 0.5,
        Involvement::RanAtImport | Involvement::ReadAtImportBy(_) => 0.25,
        Involvement::NotRun => 0.1,
    };
    // The flow misses calls that fail at their signature, and what a class keeps from its definition.
    let only_fails = input.suite.is_some() && candidate.involvement == Involvement::Ran && candidate.hits.passing == 0;
    let in_flow = match candidate.flow {
        Some(InFlow::Apart) if candidate.frame.is_none() && !only_fails => 0.5,
        Some(InFlow::Feeding) => 0.85,
        _ => 1.0,
    };
    let (path, name) = (&input.index.file_of(candidate.node).path, input.index.symbol(candidate.node).short_name());
    let is_ordinary = candidate.frame.is_none_or(|frame| frame.depth > 0) && candidate.rarest_line.passing > 0;
    let is_tested_itself = || input.red.failures().any(|test| test.path().ends_with(&format!("_{}", file_name(path))));
    let role = match name {
        _ if TEST_DRIVER.is_match(path) && !is_tested_itself() => 0.4,
        "__init__" | "__new__" if is_ordinary => 0.7,
        _ => 1.0,
    };
    part * in_flow * role
}

/// Each goes after the strong suspect that calls it. One that the test itself calls goes first.
fn add_native(input: &RankingInput, candidates: &[ScoredSymbol], suspects: &mut Vec<Suspect>) {
    let (index, sources) = (input.index, SourceCache::new(input.index, input.read));
    let ran = || candidates.iter().filter(|it| it.involvement == Involvement::Ran);
    let in_python: BTreeSet<&str> = ran().map(|it| index.symbol(it.node).short_name()).collect();
    let calls_on = |path: &str, lines: &mut dyn Iterator<Item = &u32>| -> Vec<String> {
        let Some(text) = index.file(path).map(|file| sources.of(file)) else { return Vec::new() };
        let names = lines.flat_map(|&line| CALL.captures_iter(text.get(line))).map(|found| found[1].to_owned());
        names.filter(|name| !in_python.contains(name.as_str())).collect()
    };
    let in_tests = input.red.failures().filter_map(|test| input.red.coverage_of(test)?.get_key_value(test.path()));
    let mut callers = vec![Vec::from_iter(in_tests.flat_map(|(path, lines)| calls_on(path, &mut lines.iter())))];
    callers.extend(suspects.iter().take(STRONG_SUSPECTS).map(|it| calls_on(&it.path, &mut it.lines.iter())));
    let found = native_suspects(input.listing, input.read, &callers.concat().into_iter().collect());
    let found = found.into_iter().filter(|(_, it)| !(input.is_oracle)(&it.path));
    let placed = found.filter_map(|(name, it)| Some((callers.iter().position(|names| names.contains(&name))?, it)));
    let mut placed: Vec<_> = placed.collect();
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().take(STRONG_SUSPECTS).rev().for_each(|(place, suspect)| suspects.insert(place, suspect));
}

/// One suspect for each name. A variable speaks for the module or class that it is in.
fn to_suspects(input: &RankingInput, candidates: &[ScoredSymbol]) -> Vec<Suspect> {
    let mut suspects: Vec<Suspect> = Vec::new();
    let mut places = HashMap::new();
    for candidate in candidates {
        let is_variable = input.index.symbol(candidate.node).kind == SymbolKind::Variable;
        let scope = if is_variable { input.index.parent(candidate.node) } else { candidate.node };
        let (path, symbol) = (&input.index.file_of(scope).path, input.index.symbol(scope));
        let place = *places.entry((path, &symbol.name)).or_insert(suspects.len());
        if place == suspects.len() {
            suspects.push(Suspect {
                path: path.clone(),
                symbol: symbol.name.clone(),
                first_line: symbol.first_line,
                last_line: symbol.last_line,
                lines: Vec::new(),
                reason: reason(input, candidate),
            });
        }
        let Suspect { lines, first_line, last_line, .. } = &mut suspects[place];
        for &line in candidate.lines.iter().filter(|&line| (*first_line..=*last_line).contains(line)) {
            if lines.len() < MAX_LINES && !lines.contains(&line) {
                lines.push(line);
            }
        }
    }
    suspects
}

/// A file that is not Python has no symbols, so it is a suspect as a whole.
fn pinned_data_file(input: &RankingInput, path: &str) -> Option<Suspect> {
    if input.index.file(path).is_some() || (input.is_oracle)(path) {
        return None;
    }
    Some(Suspect {
        path: path.to_owned(),
        symbol: Symbol::MODULE.to_owned(),
        first_line: 1,
        last_line: decode(&(input.read)(path)?).lines().count().max(1) as u32,
        lines: Vec::new(),
        reason: "The file is pinned.".to_owned(),
    })
}

/// A pin may be wrong, so it never takes every place.
fn pinned_first(suspects: Vec<Suspect>, pinned: &[String]) -> Vec<Suspect> {
    let share = (PINNED_PLACES / pinned.len().max(1)).max(1);
    let mut shares: HashMap<&String, usize> = pinned.iter().map(|path| (path, share)).collect();
    let (mut chosen, rest): (Vec<_>, Vec<_>) = suspects
        .into_iter()
        .partition(|suspect| shares.get_mut(&suspect.path).filter(|left| **left > 0).map(|left| *left -= 1).is_some());
    let places_left = MAX_SUSPECTS.saturating_sub(chosen.len());
    chosen.extend(rest.into_iter().take(places_left));
    chosen.sort_by_key(|suspect| !pinned.contains(&suspect.path));
    chosen
}

/// A weaker likeness than this, against the best, is not worth a mention.
const NOTABLE_TEXT: f64 = 0.3;

pub fn reason(input: &RankingInput, candidate: &ScoredSymbol) -> String {
    let is_pinned = input.pinned.contains(&input.index.file_of(candidate.node).path);
    let sentences = [
        is_pinned.then(|| "The file is pinned.".to_owned()),
        Some(candidate.named_by_error.map_or_else(|| involvement(input, candidate), named_by_error)),
        candidate.frame.map(frame),
        (candidate.flow == Some(InFlow::Made) && candidate.involvement == Involvement::Ran)
            .then(|| "It returned a value that the failing assertion holds.".to_owned()),
        candidate.used_by_test.then(|| "The test names it.".to_owned()),
        (candidate.signals.text >= NOTABLE_TEXT).then(|| shared_words(input, &candidate.shared_words)),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn named_by_error(named_by_error: NamedByError) -> String {
    match named_by_error {
        NamedByError::DoesNotParse { line } => format!("Line {line} does not parse."),
        NamedByError::Lacks => "The error says that it lacks a name or a parameter.".to_owned(),
    }
}

fn involvement(input: &RankingInput, candidate: &ScoredSymbol) -> String {
    let name = |node| &input.index.symbol(node).name;
    match candidate.involvement {
        Involvement::Ran => format!("The target ran it{}.", passing_tests(input, candidate)),
        Involvement::ReadBy(reader) => {
            format!("It sets {}, which {} used as the target ran.", name(candidate.node), name(reader))
        }
        Involvement::UsedBy(user) if input.index.parent(user) == candidate.node => {
            format!("The target ran its method {}.", input.index.symbol(user).short_name())
        }
        Involvement::UsedBy(user) => format!("{} used it as the target ran.", name(user)),
        Involvement::RanAtImport => "It ran while the target's modules were imported.".to_owned(),
        Involvement::ReadAtImportBy(reader) => {
            format!("It sets {}, which {} used during an import.", name(candidate.node), name(reader))
        }
        Involvement::NotRun => "No call to it was seen.".to_owned(),
    }
}

fn passing_tests(input: &RankingInput, candidate: &ScoredSymbol) -> String {
    let but = if candidate.rarest_line.passing == 0 { ", but it took a path that none of them took" } else { "" };
    match candidate.hits.passing {
        0 if input.suite.is_none() => String::new(),
        0 => ", and no passing test did".to_owned(),
        1 if candidate.rarest_line.passing == 0 => ", as did 1 passing test, by another path".to_owned(),
        1 => ", as did 1 passing test".to_owned(),
        tests => format!(", as did {tests} passing tests{but}"),
    }
}

fn frame(frame: InTraceback) -> String {
    match frame.depth {
        0 => format!("The traceback ends at its line {}.", frame.line),
        _ => format!("The traceback passes through its line {}.", frame.line),
    }
}

fn shared_words(input: &RankingInput, words: &[String]) -> String {
    let source =
        if input.text.trim().is_empty() { "the test or its failure" } else { "the test, its failure or the issue" };
    format!("It shares words with {source}: {}.", words.join(", "))
}
