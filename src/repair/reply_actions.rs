//! Reads what a reply asks for in place of a patch: look-ups, snippets, or giving up. Any model can write these.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use super::prompts::is_an_example;
use super::visible_files::SNIPPET;
use crate::patch;
use crate::pattern::pattern;
use crate::run::GiveUpReason;

const MAX_QUESTION_LEN: usize = 300;
const MAX_SNIPPET_TITLE_LEN: usize = 80;
const MAX_EXPLANATION_LEN: usize = 1000;

/// On either side of a line that is asked for alone.
const AROUND: u32 = 20;

/// What Markdown puts before a line's first word.
pub const MARKUP: &str = r"\A(?:[\s*_`>#•-]|[0-9]+[.)]\s)*";

pub static EDIT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?mi)^\s*(?:<{5,9} ?SEARCH|@@ |diff --git |\*\*\* Begin Patch)"));
static LOOK: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?i){MARKUP}(look)(?:[\s_-]?up)?[:*`]*\s+(\w+)[:*`]*(?:\s+(.*))?\z")));
static GIVE_UP: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?:(?:I(?: must| have to)?\s+)?give|I(?:['’]m| am) giving|(?-i:GIVING))[\s_-]up";
    pattern(&format!(r"(?is){MARKUP}({words})\b[\s:*`(,.–—-]*(?:(test|missing)[)*`]*\s*(?:[:–—\n-]|\z)[\s*]*)?(.*)"))
});
/// Where one of the forms begins in the midst of a line. Giving up has to begin a sentence.
static AMID_PROSE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(LOOK (?:read|search|symbol|callers|values) )|[.!?]\s+[*`]*(GIVE UP (?:test|missing):)")
});
static WRONG_TEST: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\btest\s(?:is|looks|seems)\s(?:wrong|incorrect)"));
/// A path with an extension may hold spaces.
static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\A(.+?\.\w+|[^\s:`]+)(?:\.?\z|[\s:#,;`'"”’*](.*))"#));
static LINES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\A\W*(?:lines?\s+|L)?([0-9]+)\b(?:\s*(?:[-–,:\s]|\.\.|to)\s*L?([0-9]+|end))?"));
static NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\A(?:(?:of|def|class)\s+`?|\S+\.py[:\s]+)?(\w+(?:(?:\.|::)\w+)*)"));
static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\A(.+?\.pyw?)[`'"”’]?[\s:,]+(?:line\s+)?(.+)\z"#));

#[derive(Debug, PartialEq)]
pub enum ReplyAction {
    LookUps(Vec<LookUpRequest>),
    GiveUp(GiveUpReason, String),
}

#[derive(Debug, PartialEq)]
pub struct LookUpRequest {
    /// Without `LOOK`, and without markup.
    pub written: String,
    pub question: LookUpQuery,
}

#[derive(Debug, PartialEq)]
pub enum LookUpQuery {
    Read(String, RangeInclusive<u32>),
    Search(String),
    Symbol(String),
    Callers(String),
    /// A file, and the number or the text of one of its lines.
    Values(String, String),
    Snippet(String),
    Unclear,
}

pub fn has_edits(reply: &str) -> bool {
    EDIT.is_match(&SNIPPET.replace_all(&patch::without_thinking(reply), ""))
}

/// A reply that holds an edit is a patch, unless a snippet is to try it out. One that asks a question has not given up.
pub fn action_in(reply: &str) -> Option<ReplyAction> {
    let text = patch::without_thinking(reply);
    let mut asked: Vec<LookUpRequest> = SNIPPET.captures_iter(&text).filter_map(|found| snippet(&found[1])).collect();
    let text = SNIPPET.replace_all(&text, "");
    let in_words = || action_in_lines(&text).or_else(|| action_in_lines(&AMID_PROSE.replace_all(&text, "\n$1$2")));
    match (!EDIT.is_match(&text)).then(in_words).flatten() {
        Some(ReplyAction::LookUps(look_ups)) => asked.extend(look_ups),
        action if asked.is_empty() => return action,
        _ => {}
    }
    Some(ReplyAction::LookUps(asked))
}

fn snippet(block: &str) -> Option<LookUpRequest> {
    let code = block.lines().filter(|line| !line.starts_with("```")).collect::<Vec<_>>().join("\n");
    let title = code.trim().lines().collect::<Vec<_>>().join("; ");
    let written = title[..title.floor_char_boundary(MAX_SNIPPET_TITLE_LEN)].to_owned();
    (!title.is_empty() && !is_an_example(&code))
        .then_some(LookUpRequest { written, question: LookUpQuery::Snippet(code) })
}

fn action_in_lines(text: &str) -> Option<ReplyAction> {
    let (lines, mut seen) = (text.trim().lines().collect::<Vec<_>>(), BTreeSet::new());
    let asked = lines.iter().filter_map(|line| look_up(line.trim_end()));
    let asked: Vec<LookUpRequest> = asked.filter(|asked| seen.insert(asked.written.clone())).collect();
    if asked.is_empty() { giving_up(&lines) } else { Some(ReplyAction::LookUps(asked)) }
}

/// In lower case it may be prose, so there it has to be a question that can be answered. A remark may follow it.
fn look_up(line: &str) -> Option<LookUpRequest> {
    let found = LOOK.captures(&line[..line.floor_char_boundary(MAX_QUESTION_LEN)])?;
    let (verb, rest) = (found[2].to_lowercase(), found.get(3).map_or("", |rest| rest.as_str()));
    let subject = bare(rest);
    let name = || Some(NAME.captures(subject)?[1].replace("::", "."));
    let question = match verb.as_str() {
        _ if subject.is_empty() => None,
        "read" => reading(subject),
        "search" => Some(LookUpQuery::Search(quoted(rest).to_owned())),
        "symbol" => name().map(LookUpQuery::Symbol),
        "callers" => name().map(LookUpQuery::Callers),
        "values" => PLACE.captures(subject).map(|place| {
            let number = LINES.captures(&place[2]).filter(|_| place[2].starts_with(char::is_alphanumeric));
            LookUpQuery::Values(place[1].to_owned(), number.map_or(quoted(&place[2]).to_owned(), |it| it[1].to_owned()))
        }),
        _ => None,
    };
    let question = question.or((&found[1] == "LOOK").then_some(LookUpQuery::Unclear))?;
    Some(LookUpRequest { written: format!("{verb} {subject}").trim_end().to_owned(), question })
}

fn reading(subject: &str) -> Option<LookUpQuery> {
    let found = PATH.captures(subject)?;
    let number = |digits: &str| digits.parse().unwrap_or(u32::MAX);
    let lines = found.get(2).and_then(|rest| LINES.captures(rest.as_str())).map_or(1..=u32::MAX, |range| {
        match (number(&range[1]), range.get(2).map(|last| number(last.as_str()))) {
            (first, Some(last)) => first.min(last)..=first.max(last),
            (line, None) => line.saturating_sub(AROUND)..=line.saturating_add(AROUND),
        }
    });
    Some(LookUpQuery::Read(found[1].to_owned(), lines))
}

/// Up to the quote that closes it, or the backtick that closes the whole question.
fn quoted(text: &str) -> &str {
    let closers: &[char] = if text.starts_with('"') { &['`', '"'] } else { &['`'] };
    bare(bare(text).split(closers).next().unwrap_or_default())
}

/// It ends the run, so in lower case it counts only with its ground, or as the reply's first words.
fn giving_up(lines: &[&str]) -> Option<ReplyAction> {
    let gives_up = |at: &usize| {
        GIVE_UP.captures(lines[*at]).is_some_and(|it| *at == 0 || it[1].ends_with("UP") || it.get(2).is_some())
    };
    let rest = lines[(0..lines.len()).find(gives_up)?..].join("\n");
    let found = GIVE_UP.captures(&rest)?;
    let blames_the_test = match found.get(2) {
        Some(reason) => reason.as_str().eq_ignore_ascii_case("test"),
        None => WRONG_TEST.is_match(&found[3]),
    };
    let words = found[3].split_whitespace().filter(|word| !word.starts_with("```")).collect::<Vec<_>>().join(" ");
    let explanation = if words.is_empty() { "No reason given." } else { &words };
    if is_an_example(explanation) {
        return None;
    }
    Some(ReplyAction::GiveUp(
        if blames_the_test { GiveUpReason::TestLooksWrong } else { GiveUpReason::LacksSomething },
        explanation[..explanation.floor_char_boundary(MAX_EXPLANATION_LEN)].to_owned(),
    ))
}

fn bare(text: &str) -> &str {
    text.trim_matches(|letter: char| letter.is_whitespace() || "`*\"'“”‘’".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snippet_is_a_question_even_beside_edits_and_its_text_asks_for_nothing() {
        let run = "<<<<<<< RUN\n```python\nprint('''\nLOOK search x\n@@ ''')\n```\n>>>>>>> END\n";
        let code = LookUpQuery::Snippet("print('''\nLOOK search x\n@@ ''')".into());
        let with_edit = format!("a.py\n<<<<<<< SEARCH\n=======\nx\n>>>>>>> REPLACE\n{run}");
        assert_eq!([&question(run), &question(&with_edit)], [&code; 2]);
        assert!(has_edits(&with_edit) && !has_edits(run));
        assert_eq!(action_in(include_str!("prompts/running.md")), None);
    }

    fn question(reply: &str) -> LookUpQuery {
        match action_in(reply) {
            Some(ReplyAction::LookUps(mut asked)) if asked.len() == 1 => asked.remove(0).question,
            other => panic!("{reply:?} was read as {other:?}"),
        }
    }

    #[test]
    fn a_question_is_understood_however_it_is_dressed() {
        for reply in [
            "LOOK read shop/tax 2.py 10-30",
            "\u{feff}First:\r\n\r\n```\r\nLOOK read shop/tax 2.py:10-30\r\n```\r\n",
            "- `LOOK read shop/tax 2.py lines 10 to 30`",
            "1. **Look-up** read\u{a0}“shop/tax 2.py” 30–10",
            "LOOK symbol draft\n</think>LOOK: READ `shop/tax 2.py` 10 30",
        ] {
            assert_eq!(question(reply), LookUpQuery::Read("shop/tax 2.py".into(), 10..=30), "{reply}");
        }
        assert_eq!(question("LOOK read v2/a.py"), LookUpQuery::Read("v2/a.py".into(), 1..=u32::MAX));
        assert_eq!(question("LOOK search \"rate = 5\""), LookUpQuery::Search("rate = 5".into()));
        assert_eq!(question("LOOK callers a.py::Table.lookup()"), LookUpQuery::Callers("Table.lookup".into()));
        assert_eq!(question("LOOK values a.py:7"), LookUpQuery::Values("a.py".into(), "7".into()));
        assert_eq!(question("LOOK values a.py `x = 5`"), LookUpQuery::Values("a.py".into(), "x = 5".into()));
        assert_eq!(question("LOOK run rm -r ."), LookUpQuery::Unclear);
    }

    #[test]
    fn a_question_is_told_from_the_words_around_it() {
        for reply in [
            "### LOOK read a.py 10-30.",
            "• `LOOK read a.py 10-30` to see b.py, line 7",
            "I need more. LOOK read a.py (lines 10-30)",
            "Let me try `LOOK read a.py 10-30` first.",
            "LOOK read a.py#L10-L30  # the 2 callers",
        ] {
            assert_eq!(question(reply), LookUpQuery::Read("a.py".into(), 10..=30), "{reply}");
        }
        assert_eq!(
            question("LOOK read v1.2/Makefile 10-end"),
            LookUpQuery::Read("v1.2/Makefile".into(), 10..=u32::MAX)
        );
        assert_eq!(question("`LOOK read shop/` for its files"), LookUpQuery::Read("shop/".into(), 1..=u32::MAX));
        for reply in [
            "`LOOK symbol tax` to see it",
            "LOOK symbol def tax(net)",
            "LOOK symbol a.py tax.",
            "LOOK symbol tax\nLOOK symbol tax",
        ] {
            assert_eq!(question(reply), LookUpQuery::Symbol("tax".into()), "{reply}");
        }
        for reply in ["`LOOK search a = b` finds it", "LOOK search \"a = b\" (its source)", "LOOK search a = b"] {
            assert_eq!(question(reply), LookUpQuery::Search("a = b".into()), "{reply}");
        }
        assert_eq!(question("LOOK values a.py 7 # the sum"), LookUpQuery::Values("a.py".into(), "7".into()));
    }

    #[test]
    fn giving_up_is_understood_in_other_words() {
        for reply in [
            "## GIVE UP test\nIt is 5.",
            "I have read it. GIVE UP test: It is 5.",
            "I tried `LOOK search sum`.\n\nGive up — test: It is 5.",
            "I'm giving up (test): It is 5.",
            "Hm.\nGIVING UP test: It is 5.",
        ] {
            assert_eq!(
                action_in(reply),
                Some(ReplyAction::GiveUp(GiveUpReason::TestLooksWrong, "It is 5.".into())),
                "{reply}"
            );
        }
    }

    #[test]
    fn giving_up_has_a_ground_and_an_explanation() {
        let gave_up = |reason, why: &str| Some(ReplyAction::GiveUp(reason, why.into()));
        assert_eq!(
            action_in("I see.\n**GIVE UP test:** It expects\n2 + 2 to be 5."),
            gave_up(GiveUpReason::TestLooksWrong, "It expects 2 + 2 to be 5.")
        );
        assert_eq!(
            action_in("Give up: test data is gone."),
            gave_up(GiveUpReason::LacksSomething, "test data is gone.")
        );
        assert_eq!(
            action_in("I give up. The test looks wrong."),
            gave_up(GiveUpReason::TestLooksWrong, "The test looks wrong.")
        );
        assert_eq!(action_in("GIVE UP"), gave_up(GiveUpReason::LacksSomething, "No reason given."));
    }

    #[test]
    fn prose_thinking_edits_and_the_copied_instructions_ask_for_nothing() {
        for reply in [
            "Look at the bound.\nGive up the cache, I say.",
            "Giving up would be early, so I do not say GIVE UP test: it is right.",
            include_str!("prompts/giving_up.md"),
            "<think>\nGIVE UP test: no\n</think>\nHm.",
            "LOOK read a.py\na.py\n<<<<<<< SEARCH\nGIVE UP\n=======\n>>>>>>> REPLACE",
            "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-GIVE UP\n+LOOK search x",
        ] {
            assert_eq!(action_in(reply), None, "{reply}");
        }
    }
}
