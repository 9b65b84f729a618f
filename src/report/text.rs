//! Makes anyone's text safe to show, wherever it is shown.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::pattern::pattern;

/// Splits what GitHub would act on, without changing how it reads.
pub(super) const BREAK: char = '\u{200b}';

/// Spells out whatever could steer a terminal, reorder a line or hide in one, but for newlines and tabs.
pub fn visible(text: &str) -> String {
    static UNSEEN: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}--\n\t]"));
    let text = text.replace("\r\n", "\n");
    let spell = |found: &Captures<'_>| {
        let found = found.get_match();
        // Emoji and several scripts are written with these.
        let is_joiner = matches!(found.as_str(), "\u{200c}" | "\u{200d}" | "\u{fe0f}");
        if is_joiner && text[..found.start()].ends_with(|before: char| !before.is_ascii()) {
            return found.as_str().to_owned();
        }
        found.as_str().chars().map(|unseen| format!("<U+{:04X}>", u32::from(unseen))).collect()
    };
    UNSEEN.replace_all(&text, spell).into_owned()
}

/// Text that can neither start a line of its own nor steer a terminal.
pub fn one_line(text: &str) -> String {
    visible(text).replace(['\n', '\t'], " ")
}

/// Keeps plain text from notifying people, linking or closing issues, turning into emoji, or skipping CI.
pub(super) fn defused(text: &str) -> String {
    static TRIGGER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)@[a-z0-9]|#[0-9]|gh-[0-9]|://|www\.|:[a-z0-9_+-]+:|\[(skip (ci|actions)|(ci|actions) skip|no ci)\]",
        )
    });
    let mut defused = String::with_capacity(text.len());
    let mut rest = text;
    // Triggers overlap, so the search goes on from inside the last one.
    while let Some(found) = TRIGGER.find(rest) {
        let (before, after) = rest.split_at(found.start() + 1);
        defused.push_str(before);
        defused.push(BREAK);
        rest = after;
    }
    defused + rest
}

/// At most `bytes` bytes, with an ellipsis where there was more.
pub(super) fn clipped(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))]).into()
}

/// The end of an output, where the verdict is.
pub(super) fn tail(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let end = &text[text.ceil_char_boundary(text.len() - bytes)..];
    format!("…\n{}", end.split_once('\n').map_or(end, |(_, whole_lines)| whole_lines)).into()
}
