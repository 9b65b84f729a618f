//! What people wrote on GitHub, told apart from what a template or a form wrote for them.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use crate::pattern::pattern;

/// Without HTML comments, which hold a template's advice, or words that no maintainer has seen.
pub fn as_shown(markdown: &str) -> String {
    static HIDDEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--.*?-->"));
    without(&markdown.replace("\r\n", "\n"), &HIDDEN)
}

/// As shown, and without the headings, checkboxes and empty fields that every issue of one form has.
pub fn own_words(markdown: &str) -> String {
    static FORM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?m)^(?:#{1,6} .*|\*\*[^*\n]+\*\*:? *|[-*] \[[ xX]\] .*|_No response_ *|```[a-z]*\s*\n```)$")
    });
    without(&as_shown(markdown), &FORM)
}

/// As shown, and without code, in which GitHub links nothing.
pub fn prose_of(markdown: &str) -> String {
    code_blanked(&as_shown(markdown))
}

/// What is inside code stays.
fn without(markdown: &str, unwanted: &Regex) -> String {
    let (mut kept, mut from) = (String::new(), 0);
    for found in unwanted.find_iter(&code_blanked(markdown)) {
        kept.push_str(&markdown[from..found.start()]);
        from = found.end();
    }
    (kept + &markdown[from..]).trim_start_matches('\n').trim_end().to_owned()
}

/// Each other byte keeps its place.
fn code_blanked(markdown: &str) -> String {
    let (mut blanked, mut from, mut is_in_a_block) = (String::new(), 0, false);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        match event {
            Event::Start(tag) => is_in_a_block = matches!(tag, Tag::CodeBlock(_)),
            Event::End(_) => is_in_a_block = false,
            Event::Text(text) if !is_in_a_block || text.trim().is_empty() => {}
            Event::Text(_) | Event::Code(_) if range.start >= from => {
                blanked.push_str(&markdown[from..range.start]);
                blanked.extend(markdown[range.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { '\0' }));
                from = range.end;
            }
            _ => {}
        }
    }
    blanked + &markdown[from..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_is_hidden_only_where_github_hides_it() {
        assert_eq!(as_shown("<!-- Say `what`\r\n\r\nhappened -->\r\nIt <!-- really -->broke."), "It broke.");
        for shown in ["`<!--` is dropped, and so is `-->`.", "```html\n<!-- größe -->\n```"] {
            assert_eq!(as_shown(shown), shown);
        }
    }

    #[test]
    fn a_form_leaves_only_what_was_typed_into_it() {
        let form = "### Checks\r\n\r\n- [x] I searched\r\n\r\n**What happened?**\r\nIt broke.\r\n\r\n### Log\r\n\r\n\
            ```shell\r\n\r\n```\r\n\r\n### More\r\n\r\n_No response_\r\n\r\n```python\r\n# here\r\n```";
        assert_eq!(own_words(form).split_whitespace().collect::<Vec<_>>().join(" "), "It broke. ```python # here ```");
    }
}
