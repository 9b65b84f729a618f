//! An issue's route. The first rule that applies decides, and the riskiest come first.

use std::sync::LazyLock;

use regex::Regex;

use super::labels::plain;
use super::{as_shown, risk, texts};
use crate::pattern::pattern;
use crate::run::{Dossier, Route};

/// With fewer, and no code or traceback, there is little to go on.
const LEAST_WORDS: usize = 20;

type Rule = fn(&Dossier) -> Option<String>;

const RULES: [(Route, Rule); 5] = [
    (Route::Security, |dossier| mention(dossier, risk::security)),
    (Route::DataLoss, |dossier| mention(dossier, risk::data_loss)),
    (Route::ConflictingEvidence, |dossier| labels_at_odds(dossier).or(people_at_odds(dossier)).or(ci_at_odds(dossier))),
    (Route::FailingCi, failing_ci),
    (Route::Sparse, sparse),
];

/// With the reason, as a sentence.
pub fn route(dossier: &Dossier) -> (Route, String) {
    let found = RULES.iter().find_map(|(route, rule)| Some((*route, rule(dossier)?)));
    found.unwrap_or_else(|| (Route::Ordinary, "No other rule applies.".to_owned()))
}

fn mention(dossier: &Dossier, find: fn(&str) -> Option<String>) -> Option<String> {
    let label = dossier.labels.iter().find(|label| find(&label.replace('_', " ")).is_some());
    let said = || texts(dossier).find_map(|text| find(&text)).map(|words| format!("The thread says `{words}`."));
    label.map(|label| format!("It has the label `{label}`.")).or_else(said)
}

fn labels_at_odds(dossier: &Dossier) -> Option<String> {
    let among = |names: &[&str]| dossier.labels.iter().find(|label| names.contains(&plain(label).as_str()));
    let yes = among(&["bug", "confirmed", "regression"])?;
    let no = among(&["invalid", "not a bug", "works as intended", "cannot reproduce", "can't reproduce"])?;
    Some(format!("It has both the labels `{yes}` and `{no}`."))
}

fn people_at_odds(dossier: &Dossier) -> Option<String> {
    static DENIES: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?ix)\b(?: (?:can\s?not|could\s+not|(?:ca|could)n['’]?t|(?:unable|not\s+able)\s+to)\s+repro\w*
                | works\s+(?:fine\s+)?for\s+me | (?:already|is|was)\s+fixed )\b",
        )
    });
    static CONFIRMS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?ix)\b(?: can\s+(?:still\s+|also\s+)?(?:repro\w*|confirm) | same\s+(?:here|problem|issue|error)
                | still\s+(?:happen|fail|occur|broken|see|get)\w* )\b",
        )
    });
    let who = |words: &Regex, other_than: Option<&str>| {
        let mut others = dossier.comments.iter().filter(|remark| Some(remark.author.as_str()) != other_than);
        others.find(|remark| words.is_match(&as_shown(&remark.body))).map(|remark| remark.author.as_str())
    };
    let denier = who(&DENIES, None)?;
    Some(format!("`{denier}` does not see the fault, and `{}` does.", who(&CONFIRMS, Some(denier))?))
}

fn ci_at_odds(dossier: &Dossier) -> Option<String> {
    static SAYS_RED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)\b(?:CI|pipeline|workflow)\s+(?:\w+\s+){0,2}(?:fail\w*|red|broken)\b|\bfailing\s+CI\b")
    });
    let is_settled = dossier.open_pulls().all(|pull| pull.failed.is_empty() && !pull.has_checks_at_work);
    let green = dossier.open_pulls().find(|pull| is_settled && !pull.passed.is_empty())?;
    let says_red = texts(dossier).take(2).any(|text| SAYS_RED.is_match(&text));
    says_red.then(|| format!("It says that CI fails, but the checks of pull request {} pass.", green.number))
}

fn failing_ci(dossier: &Dossier) -> Option<String> {
    let pull = dossier.open_pulls().find(|pull| !pull.failed.is_empty())?;
    Some(format!("A check fails on the linked pull request {}.", pull.number))
}

fn sparse(dossier: &Dossier) -> Option<String> {
    let has_code = texts(dossier).any(|text| text.contains("```") || text.contains("Traceback (most recent"));
    // A form's headings, checkboxes and empty fields are not the reporter's words.
    let is_own = |line: &&str| !line.starts_with('#') && !line.starts_with("- [") && line.trim() != "_No response_";
    let words_in = |text: &str| text.lines().filter(is_own).flat_map(str::split_whitespace).count();
    let words: usize = texts(dossier).map(|text| words_in(&text)).sum();
    (!has_code && words < LEAST_WORDS).then(|| format!("It has under {LEAST_WORDS} words, and no code or traceback."))
}
