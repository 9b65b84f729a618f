//! Documents as HTML. The templates in `templates/report` escape all that is put into them.

mod diff;

use std::fmt;

use askama::Template;

pub(super) use self::diff::Marks;
use super::document::{Block, Fact, Kind, Line};
use super::text::visible;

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
        let span = |(kind, text): (&Kind, String)| {
            let url = match kind {
                Kind::Link(url) => Some(url.clone()),
                Kind::Reference => self.repo_url.zip(text.strip_prefix('#')).map(|(at, n)| format!("{at}/issues/{n}")),
                Kind::Text | Kind::Code => None,
            };
            let url = url.filter(|url| ["https://", "http://", "/runs/"].iter().any(|start| url.starts_with(start)));
            Span { text, is_code: matches!(kind, Kind::Code | Kind::Link(_)), url }
        };
        Html::of(&Spans(line.spans(usize::MAX).map(span).collect()))
    }

    fn diff(&self, diff: &str) -> Html {
        diff::render(self, diff)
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
