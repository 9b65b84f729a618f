//! Writes parts of files into a prompt: whole definitions, each once, in the order of their file.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use itertools::Itertools as _;

use crate::engine::{Quote, TokenBudget};
use crate::locate::SymbolDefinition;
use crate::model::estimated_tokens;
use crate::python::SymbolKind;
use crate::repair::visible_files::{VisibleFiles, numbered};
use crate::run::Suspect;

/// Comments and blank lines on either side of a definition come with it, up to this many.
const MARGIN: usize = 4;

/// A gap this short costs no more to show than to mark.
const SHORT_GAP: u32 = 3;
const GAP: &str = "...\n";

const MAX_IMPORT_LINES: u32 = 40;

/// A longer class or file is shown member by member, and a longer function in part if it does not fit.
pub const MAX_WHOLE_LINES: u32 = 100;

const SUSPECTS_WITH_OUTLINES: usize = 3;

/// Lines of one file that are shown together or not at all.
pub struct CodeSpan<'a> {
    path: &'a str,
    /// The `class` and `def` lines that the others stand under.
    headers: Vec<RangeInclusive<u32>>,
    ranges: Vec<RangeInclusive<u32>>,
    has_margin: bool,
    /// A function, which is shown again in full rather than in two halves.
    unbroken: Option<RangeInclusive<u32>>,
}

impl<'a> CodeSpan<'a> {
    pub fn lines(path: &'a str, lines: RangeInclusive<u32>) -> Self {
        Self { ranges: vec![lines], ..Self::inside(path, std::iter::empty()) }
    }

    pub fn whole(definition: SymbolDefinition<'a>) -> Self {
        Self { has_margin: true, ..Self::alone(definition) }
    }

    /// For code that is only to be read.
    pub fn alone(definition: SymbolDefinition<'a>) -> Self {
        let (lines, outer) = (definition.symbol.lines(), Self::inside(definition.path, definition.enclosing()));
        Self { unbroken: definition.symbol.kind.is_function().then(|| lines.clone()), ranges: vec![lines], ..outer }
    }

    /// Its first line, and so many lines around each of these.
    pub fn around(definition: SymbolDefinition<'a>, lines: impl IntoIterator<Item = u32>, margin: u32) -> Self {
        let (symbol, itself) = (definition.symbol, Some(definition).filter(|it| it.symbol.kind != SymbolKind::Module));
        let near = |line: u32| {
            line.saturating_sub(margin).max(symbol.first_line)..=line.saturating_add(margin).min(symbol.last_line)
        };
        Self {
            ranges: lines.into_iter().map(near).collect(),
            ..Self::inside(definition.path, definition.enclosing().chain(itself))
        }
    }

    /// From the first import to the first definition after the last, without the licence or docstring above.
    pub fn imports(code: &VisibleFiles, path: &'a str) -> Option<Self> {
        let symbols = code.index.symbols(path).get(1..)?;
        let first_block = symbols.iter().find(|symbol| symbol.kind != SymbolKind::Variable);
        let top = (1..first_block.map_or(u32::MAX, |symbol| symbol.first_line)).zip(code.lines(path));
        let is_import =
            |text: &str| text.starts_with("import ") || text.starts_with("from ") && text.contains(" import ");
        let imports: Vec<u32> = top.filter(|(_, text)| is_import(text.trim_start())).map(|(line, _)| line).collect();
        let (first, last) = (*imports.first()?, *imports.last()?);
        let next = symbols.iter().map(|symbol| symbol.first_line).find(|line| *line > last).unwrap_or(u32::MAX);
        Some(Self::lines(path, first..=(next - 1).min(first + MAX_IMPORT_LINES)))
    }

    /// A short class, or a short file without the licence or docstring at its top.
    pub fn all_of(code: &VisibleFiles, scope: SymbolDefinition<'a>) -> Option<Self> {
        let span = match scope.symbol.kind {
            SymbolKind::Module => {
                let imports = Self::imports(code, scope.path).map(|imports| *imports.ranges[0].start());
                let first = imports.into_iter().chain(scope.members().next().map(|it| it.symbol.first_line)).min()?;
                Self::lines(scope.path, first..=scope.symbol.last_line)
            }
            _ => Self::whole(scope),
        };
        (span.line_count() <= MAX_WHOLE_LINES as usize).then_some(span)
    }

    pub fn line_count(&self) -> usize {
        self.numbers(u32::MAX).len()
    }

    fn inside(path: &'a str, outer: impl Iterator<Item = SymbolDefinition<'a>>) -> Self {
        let header = |it: SymbolDefinition| {
            it.symbol.first_line..=it.symbol.first_line.max(it.symbol.body_line.saturating_sub(1))
        };
        Self { path, headers: outer.map(header).collect(), ranges: Vec::new(), has_margin: false, unbroken: None }
    }

    fn numbers(&self, last: u32) -> BTreeSet<u32> {
        self.headers
            .iter()
            .chain(&self.ranges)
            .flat_map(|range| 1.max(*range.start())..=last.min(*range.end()))
            .collect()
    }
}

pub struct Excerpts<'a> {
    code: &'a VisibleFiles<'a>,
    /// In the order in which they were first wanted.
    files: Vec<FileExcerpt>,
}

struct FileExcerpt {
    path: String,
    text: Vec<String>,
    chosen: BTreeSet<u32>,
    /// In an earlier section.
    written: BTreeSet<u32>,
}

impl<'a> Excerpts<'a> {
    pub fn new(code: &'a VisibleFiles<'a>) -> Self {
        Self { code, files: Vec::new() }
    }

    /// Each in turn, if there is room for what it adds.
    pub fn add<'p>(&mut self, spans: impl IntoIterator<Item = &'p CodeSpan<'p>>, budget: &mut TokenBudget) {
        for span in spans {
            let file = self.file(span.path);
            let new = file.lacking(span);
            if !new.is_empty() && budget.take(file.cost_of(&new)) {
                file.chosen.extend(new);
            }
        }
    }

    /// What was added since the last section. `heading` is what [`TokenBudget::say`] gave.
    pub fn section(&mut self, heading: &str) -> String {
        let quotes: String =
            self.files.iter_mut().filter(|file| !file.chosen.is_empty()).map(FileExcerpt::write).collect();
        if quotes.is_empty() { quotes } else { format!("{heading}{quotes}") }
    }

    /// The names in the first suspects' classes and files that no section has shown, so that the model can ask.
    pub fn unshown(&self, suspects: &[Suspect]) -> Quote {
        let is_shown = |it: &SymbolDefinition| {
            self.files.iter().any(|file| file.path == it.path && file.written.contains(&it.symbol.first_line))
        };
        let definitions = suspects.iter().take(SUSPECTS_WITH_OUTLINES).filter_map(|it| definition_of(self.code, it));
        let scopes = definitions.map(|it| if it.symbol.kind.is_function() { it.parent() } else { it });
        let told = scopes.unique_by(|scope| (scope.path, &scope.symbol.name)).filter_map(|scope| {
            let unshown = scope.members().filter(|it| it.symbol.kind != SymbolKind::Variable && !is_shown(it));
            let names = unshown.map(|it| it.symbol.short_name()).unique().join(", ");
            (!names.is_empty()).then(|| format!("{} in {}: {names}\n", scope.symbol.name, scope.path))
        });
        Quote::best_first("the index", told.collect::<String>())
    }

    fn file(&mut self, path: &str) -> &mut FileExcerpt {
        let at = self.files.iter().position(|file| file.path == path).unwrap_or(self.files.len());
        if at == self.files.len() {
            let (chosen, written) = Default::default();
            self.files.push(FileExcerpt { path: path.to_owned(), text: self.code.lines(path), chosen, written });
        }
        &mut self.files[at]
    }
}

impl FileExcerpt {
    fn lacking(&self, span: &CodeSpan) -> Vec<u32> {
        let (last, is_written) = (self.text.len() as u32, |line: &u32| self.written.contains(line));
        let again = span.unbroken.clone().filter(|lines| !lines.clone().all(|line| is_written(&line)));
        let mut lines = span.numbers(last);
        lines.retain(|line| !is_written(line) || again.as_ref().is_some_and(|again| again.contains(line)));
        if lines.is_empty() {
            return Vec::new();
        }
        // New lines come with the `class` and `def` lines above them, even if those were shown before.
        lines.extend(span.headers.iter().cloned().flatten().filter(|line| *line <= last));
        for range in span.ranges.iter().filter(|range| span.has_margin && *range.end() <= last) {
            let holds_no_code =
                |line: &u32| matches!(self.text[*line as usize - 1].trim_start().chars().next(), None | Some('#'));
            lines.extend((1..*range.start()).rev().take(MARGIN).take_while(holds_no_code));
            lines.extend(
                (range.end() + 1..=last)
                    .take(MARGIN)
                    .take_while(|line| self.text[*line as usize - 1].trim().is_empty()),
            );
        }
        let all: Vec<u32> = lines.union(&self.chosen).copied().collect();
        lines.extend(all.windows(2).filter(|pair| pair[1] - pair[0] <= SHORT_GAP + 1).flat_map(|it| it[0] + 1..it[1]));
        lines.difference(&self.chosen).copied().collect()
    }

    fn cost_of(&self, new: &[u32]) -> usize {
        let frame = if self.chosen.is_empty() { Quote::frame_tokens(&self.source()) } else { 0 };
        frame + estimated_tokens(GAP) * runs(new).count() + estimated_tokens(&self.text_of(new))
    }

    fn write(&mut self) -> String {
        let chosen = Vec::from_iter(std::mem::take(&mut self.chosen));
        let text = runs(&chosen).map(|run| self.text_of(run)).join(GAP);
        self.written.extend(chosen);
        Quote::whole(&self.source(), text.strip_suffix('\n').unwrap_or(&text))
    }

    fn source(&self) -> String {
        format!("{}, of {} lines", self.path, self.text.len())
    }

    fn text_of(&self, lines: &[u32]) -> String {
        lines.iter().map(|&line| numbered(line, &self.text[line as usize - 1])).collect()
    }
}

fn runs(lines: &[u32]) -> impl Iterator<Item = &[u32]> {
    lines.chunk_by(|line, next| line + 1 == *next)
}

pub fn definition_of<'a>(code: &VisibleFiles<'a>, suspect: &Suspect) -> Option<SymbolDefinition<'a>> {
    let mut definitions = code.index.definitions_in(&suspect.path);
    definitions.find(|it| it.symbol.name == suspect.symbol && it.symbol.first_line == suspect.first_line)
}
