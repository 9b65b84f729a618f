//! The code blocks of a comment or a description, as a reader of the rendered page sees them.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use regex::Regex;

use crate::pattern::pattern;
use crate::supply::CodeBlock;

const PATH: &str = r"(?<path>[\w./\\-]*\w\.[A-Za-z]\w*)";
/// As in ```` ```python title="tests/test_cart.py" ```` and ```` ```python:tests/test_cart.py ````.
static IN_LABEL: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r#"(?:^|[\s:="']){PATH}["']?\s*$"#)));
static IN_FIRST_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&format!(r"(?i)\A\s*(?:#|//)[ \t]*(?:(?:file|filename|path|in):?[ \t]+)?{PATH}:?[ \t]*\n"))
});
/// The path alone on its line, or last before a colon.
static ABOVE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"(?:^[#*_`\s]*|\s[*`]*){PATH}(?<end>[*`:\s]*)$")));
static LOOSE_TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\s*(?:async +)?def +test\w*\(.*:\s*$"));
static FENCE_AT_END: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|\s)(?<fence>```|~~~)[`~]*\w*\s*$"));

pub struct Body {
    /// Empty unless one of them holds a test.
    pub blocks: Vec<CodeBlock>,
    /// The blocks that name a file of tests in another language. They stay in the text too.
    pub files: Vec<CodeBlock>,
    /// The text without the blocks that hold tests.
    pub rest: String,
    /// Markdown has then swallowed its indentation, and perhaps more.
    pub has_loose_test: bool,
}

impl Body {
    pub fn of(text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut found = blocks_in(&text);
        let has_loose_test = LOOSE_TEST.is_match(&without(&text, found.iter().map(|(range, _)| range)));
        let tests: Vec<_> = found.iter().filter(|(_, block)| block.holds_a_test()).map(|(at, _)| at.clone()).collect();
        let files = found.iter().map(|(_, block)| block).filter(|block| block.is_a_file_of_tests()).cloned().collect();
        found.retain(|_| !tests.is_empty());
        let blocks = found.into_iter().map(|(_, block)| block).collect();
        Self { blocks, files, rest: without(&text, tests.iter()), has_loose_test }
    }
}

/// A fence that was typed at the end of the command's own line belongs to the next.
pub(super) fn split_off_fence(line: &str) -> (&str, &str) {
    let fence = FENCE_AT_END.captures(line).and_then(|found| found.name("fence"));
    fence
        .filter(|fence| !line[..fence.start()].contains(fence.as_str()))
        .map_or((line, ""), |it| line.split_at(it.start()))
}

/// The author's own words: none is in a quote, a list or a code block.
pub(super) fn paragraphs(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    Parser::new(text).into_offset_iter().filter_map(move |(event, range)| {
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
        (depth == 1 && event == Event::Start(Tag::Paragraph)).then(|| &text[range])
    })
}

/// A block in an HTML comment is not shown, so nobody who points to the text can mean it.
fn blocks_in(text: &str) -> Vec<(Range<usize>, CodeBlock)> {
    let (mut blocks, mut open, mut is_hidden) = (Vec::new(), None, false);
    for (event, range) in Parser::new(text).into_offset_iter() {
        match (event, &mut open) {
            (Event::Html(html), _) => {
                is_hidden = match (html.rfind("<!--"), html.rfind("-->")) {
                    (None, None) => is_hidden,
                    (opened, closed) => opened > closed,
                }
            }
            (Event::Start(Tag::CodeBlock(kind)), _) if !is_hidden => {
                let label = if let CodeBlockKind::Fenced(label) = &kind { path_in(&IN_LABEL, label) } else { None };
                open = Some((label, String::new()));
            }
            (Event::Text(code), Some((_, all))) => all.push_str(&code),
            (Event::End(TagEnd::CodeBlock), _) => {
                let block = |(label, code): (Option<String>, String)| block(label, &code, &text[..range.start]);
                blocks.extend(open.take().map(block).map(|block| (range, block)));
            }
            _ => {}
        }
    }
    blocks
}

fn block(label: Option<String>, code: &str, above: &str) -> CodeBlock {
    // A closing fence on the last line of code closes nothing, and ends up here.
    let code = format!("{}\n", code.trim_end().trim_end_matches("```").trim_end());
    let line_above = above.trim_end_matches([' ', '\n', '>']).rsplit('\n').next().unwrap_or_default();
    let is_a_title = |found: &regex::Captures| found.get_match().start() == 0 || found["end"].contains(':');
    let title = ABOVE.captures(line_above).filter(is_a_title).map(|found| found["path"].to_owned());
    let path = label.or_else(|| path_in(&IN_FIRST_LINE, &code));
    CodeBlock { path: path.or(title), text: IN_FIRST_LINE.replace(&code, "").into_owned() }
}

fn path_in(pattern: &Regex, text: &str) -> Option<String> {
    Some(pattern.captures(text)?["path"].to_owned())
}

fn without<'a>(text: &str, ranges: impl DoubleEndedIterator<Item = &'a Range<usize>>) -> String {
    let mut text = text.to_owned();
    ranges.rev().for_each(|range| text.replace_range(range.clone(), ""));
    text
}
