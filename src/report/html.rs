//! Documents as HTML, and diffs with numbered lines, coverage and warnings. The templates in `templates/report` escape
//! all that is put into them.

use std::collections::BTreeMap;
use std::fmt;

use askama::Template;
use diffy::{Hunk, Patch};

use super::document::{Block, Fact, Line, SpanKind, code, prose};
use super::text::visible;
use crate::run::{Attempt, Place};

const FILE_START: &str = "diff --git ";

/// Markup that only a template can have made.
#[derive(Clone, Debug, Default)]
pub struct Html(String);

#[derive(Clone, Default)]
pub(super) struct Renderer<'a> {
    /// Where an issue's number leads.
    pub repo_url: Option<&'a str>,
    /// What stands beside the lines of a diff.
    pub marks: Marks,
}

struct Span {
    text: String,
    is_code: bool,
    url: Option<String>,
}

#[derive(Template)]
#[template(path = "report/line.html")]
struct Spans(Vec<Span>);

#[derive(Template)]
#[template(path = "report/blocks.html")]
struct Blocks<'a> {
    renderer: &'a Renderer<'a>,
    blocks: &'a [Block],
}

impl Html {
    fn of(template: &impl Template) -> Self {
        Self(template.render().expect("text and numbers can be written to a string"))
    }
}

impl fmt::Display for Html {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl askama::filters::HtmlSafe for Html {}

impl Renderer<'_> {
    pub fn blocks(&self, blocks: &[Block]) -> Html {
        Html::of(&Blocks { renderer: self, blocks })
    }

    pub fn line(&self, line: &Line) -> Html {
        let span = |(kind, text): (&SpanKind, String)| {
            let url = match kind {
                SpanKind::Link(url) => Some(url.clone()),
                SpanKind::Reference => {
                    self.repo_url.zip(text.strip_prefix('#')).map(|(at, n)| format!("{at}/issues/{n}"))
                }
                SpanKind::Text | SpanKind::Code => None,
            };
            let url = url.filter(|url| ["https://", "http://", "/runs/"].iter().any(|start| url.starts_with(start)));
            Span { text, is_code: matches!(kind, SpanKind::Code | SpanKind::Link(_)), url }
        };
        Html::of(&Spans(line.spans(usize::MAX).map(span).collect()))
    }

    fn diff(&self, diff: &str) -> Html {
        render_diff(self, diff)
    }
}

impl Fact {
    fn colour(&self) -> &'static str {
        match self.label {
            "RED" => "red",
            "GREEN" => "green",
            _ => "",
        }
    }
}

/// By line of the patched tree.
#[derive(Clone, Default)]
pub(super) struct Marks {
    is_run: BTreeMap<Place, bool>,
    notes: BTreeMap<Place, Vec<(&'static str, Line)>>,
}

#[derive(Template)]
#[template(path = "report/diff.html")]
struct FileDiffs(Vec<FileDiff>);

#[derive(Default)]
struct FileDiff {
    path: String,
    /// What git says of a file besides its lines, such as that it is new.
    remarks: Vec<String>,
    hunks: Vec<Vec<DiffRow>>,
    /// All of it, if it has no lines to number: it is binary, say, or a secret of several lines was masked.
    as_it_is: Option<String>,
}

struct DiffRow {
    sign: char,
    old: Option<u32>,
    new: Option<u32>,
    /// The middle part is what differs from the line's counterpart.
    parts: [String; 3],
    ends_line: bool,
    is_run: Option<bool>,
    notes: Vec<(&'static str, Html)>,
}

impl Marks {
    pub fn of(attempt: &Attempt) -> Self {
        let mut marks = Self::default();
        let in_the_diff = attempt.proposal.iter().flat_map(|patch| &patch.warnings);
        for warning in in_the_diff.chain(attempt.green.iter().flat_map(|green| &green.warnings)) {
            warning.place.iter().for_each(|at| marks.note(at, "Warning", prose(&warning.message)));
        }
        let Some(strength) = &attempt.evidence.strength else { return marks };
        marks.is_run.extend(strength.lines_run.iter().map(|at| (at.clone(), true)));
        marks.is_run.extend(strength.lines_not_run.iter().map(|at| (at.clone(), false)));
        strength.hunks_not_run.iter().for_each(|at| marks.note(at, "Weak", "No test reached this change.".into()));
        strength.hunks_run_but_not_needed().for_each(|at| marks.note(at, "Weak", "No test needed this change.".into()));
        for mutant in &strength.mutants_missed {
            let line = say!["The tests also pass with ", code(&mutant.to), " in place of ", code(&mutant.from), "."];
            marks.note(&mutant.place, "Weak", line);
        }
        marks
    }

    fn note(&mut self, at: &Place, label: &'static str, line: Line) {
        self.notes.entry(at.clone()).or_default().push((label, line));
    }
}

fn render_diff(renderer: &Renderer<'_>, diff: &str) -> Html {
    let mut texts: Vec<String> = Vec::new();
    for line in diff.split_inclusive('\n') {
        match texts.last_mut() {
            Some(text) if !line.starts_with(FILE_START) => text.push_str(line),
            _ => texts.push(line.to_owned()),
        }
    }
    let unnumbered = |text: &str| FileDiff { as_it_is: Some(visible(text)), ..FileDiff::default() };
    Html::of(&FileDiffs(
        texts.iter().map(|text| FileDiff::read(renderer, text).unwrap_or_else(|| unnumbered(text))).collect(),
    ))
}

impl FileDiff {
    fn read(renderer: &Renderer<'_>, text: &str) -> Option<Self> {
        let patch = Patch::from_str(text).ok()?;
        let path = patch.modified()?.strip_prefix("b/").or(patch.original()?.strip_prefix("a/"))?;
        let hunks: Vec<_> = patch.hunks().iter().map(|hunk| rows(renderer, path, hunk)).collect();
        // What is approved is read here, so no line that the parser passed over may go unseen.
        let body = text.lines().skip_while(|line| !line.starts_with("@@"));
        let is_whole = body.filter(|line| !line.starts_with(['@', '\\'])).count() == hunks.iter().flatten().count();
        let header = text.lines().take_while(|line| !line.starts_with("--- "));
        let remarks = header.filter(|line| !line.starts_with(FILE_START) && !line.starts_with("index ")).map(visible);
        is_whole.then(|| Self { path: visible(path), remarks: remarks.collect(), hunks, as_it_is: None })
    }

    fn count(&self, sign: &str) -> usize {
        self.hunks.iter().flatten().filter(|row| sign.starts_with(row.sign)).count()
    }
}

fn rows(renderer: &Renderer<'_>, path: &str, hunk: &Hunk<'_, str>) -> Vec<DiffRow> {
    let [mut old, mut new] = [hunk.old_range(), hunk.new_range()].map(|range| range.range().map(|line| line as u32));
    let row = |line: &diffy::Line<'_, str>| {
        let (sign, text, old, new) = match *line {
            diffy::Line::Context(text) => (' ', text, old.next(), new.next()),
            diffy::Line::Delete(text) => ('−', text, old.next(), None),
            diffy::Line::Insert(text) => ('+', text, None, new.next()),
        };
        let (place, marks) = (new.map(|line| Place { path: path.to_owned(), line }), &renderer.marks);
        let notes = place.iter().filter_map(|place| marks.notes.get(place)).flatten();
        DiffRow {
            sign,
            old,
            new,
            parts: [visible(text).trim_end_matches('\n').to_owned(), String::new(), String::new()],
            ends_line: text.ends_with('\n'),
            is_run: place.as_ref().and_then(|place| marks.is_run.get(place)).copied(),
            notes: notes.map(|(label, line)| (*label, renderer.line(line))).collect(),
        }
    };
    let mut rows: Vec<_> = hunk.lines().iter().map(row).collect();
    for change in rows.split_mut(|row| row.sign == ' ') {
        let (removed, added) = change.split_at_mut(change.iter().take_while(|row| row.sign == '−').count());
        if removed.len() == added.len() {
            removed.iter_mut().zip(added).for_each(|(before, after)| single_out(before, after));
        }
    }
    rows
}

/// Splits off what two versions of a line begin and end with alike.
fn single_out(before: &mut DiffRow, after: &mut DiffRow) {
    fn alike(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
        one.zip(other).take_while(|(one, other)| one == other).map(|(same, _)| same.len_utf8()).sum()
    }
    let (one, other) = (&before.parts[0], &after.parts[0]);
    let start = alike(one.chars(), other.chars());
    let end = alike(one[start..].chars().rev(), other[start..].chars().rev());
    for row in [before, after] {
        let text = &row.parts[0];
        row.parts = [&text[..start], &text[start..text.len() - end], &text[text.len() - end..]].map(str::to_owned);
    }
}
