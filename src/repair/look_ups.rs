//! Answers a model's questions about the code, from tracked files or by running a snippet. Nothing is written.

use std::ops::RangeInclusive;

use super::reply_actions::{LookUpQuery, LookUpRequest, ReplyAction, action_in, has_edits};
use super::visible_files::{VisibleFiles, numbered, shortened};
use crate::engine::{ModelReply, StepError, StepOutput};
use crate::python::{Watch, code_lines};
use crate::run::{Artifact, Event, FinishReason, GaveUp, LookUp, Role};
use rayon::prelude::*;

use super::localize::observe;
use super::prompts::variables;
use super::reproduce::Unpatched;
use super::steps::Steps;
use crate::locate::{SymbolDefinition, identifiers};

/// As many as the next prompt has room for.
const MAX_IN_A_REPLY: u32 = 4;

const MAX_LINES: u32 = 150;
const MAX_LISTED: usize = 40;
const MAX_DEFINITIONS_WHOLE: usize = 2;
const MAX_HITS_IN_A_FILE: usize = 12;

/// What a reply came to.
pub enum Turn {
    /// It is meant as the plan or the patch.
    Answered,
    Served(StepOutput),
    /// It asks for look-ups, and may have none.
    OutOfLookUps,
    GaveUp(GaveUp),
}

impl Steps<'_> {
    pub(super) async fn take_turn(
        &self,
        unpatched: &Unpatched,
        reply: &ModelReply,
        role: Role,
    ) -> Result<Turn, StepError> {
        let allowed = self.run().look_ups_left(role).min(MAX_IN_A_REPLY) as usize;
        let asked = match action_in(&reply.text).filter(|_| reply.finish == FinishReason::Complete) {
            None => return Ok(Turn::Answered),
            Some(ReplyAction::GiveUp(reason, explanation)) => {
                return Ok(Turn::GaveUp(GaveUp { model: reply.model.clone(), reason, explanation }));
            }
            // Edits that cannot be tried out first are proposed as they are.
            Some(ReplyAction::LookUps(_))
                if has_edits(&reply.text) && (allowed == 0 || !self.run().allows_snippets()) =>
            {
                return Ok(Turn::Answered);
            }
            Some(ReplyAction::LookUps(_)) if allowed == 0 => return Ok(Turn::OutOfLookUps),
            Some(ReplyAction::LookUps(asked)) => asked,
        };
        let (mut output, turn, by_reviewer) = (StepOutput::default(), self.run().turns.turn, role.is_reviewer());
        let attempt = if by_reviewer { Some(self.attempt()?.number) } else { role.attempt() };
        for LookUpRequest { written, question } in asked.into_iter().take(allowed) {
            let is_snippet = matches!(question, LookUpQuery::Snippet(_));
            let (Ok(answer) | Err(answer)) = self.serve(unpatched, question, reply, role).await?;
            let answer = Artifact::redacted(self.engine.store.redactor(), &answer);
            let look_up = LookUp { attempt, turn, question: written, answer: answer.digest(), by_reviewer, is_snippet };
            output.events.push(Event::LookedUp(look_up));
            output.artifacts.push(answer);
        }
        Ok(Turn::Served(output))
    }

    async fn serve(
        &self,
        unpatched: &Unpatched,
        question: LookUpQuery,
        reply: &ModelReply,
        role: Role,
    ) -> Result<LookUpResult, StepError> {
        let code = VisibleFiles::of(self.workspace, unpatched, self.engine.store.redactor());
        Ok(match question {
            LookUpQuery::Snippet(snippet) => {
                let edits = has_edits(&reply.text).then_some(reply);
                Ok(self.run_snippet(unpatched, &snippet, edits, role).await?)
            }

            // Only Python is indexed.
            LookUpQuery::Symbol(name) | LookUpQuery::Callers(name)
                if !self.workspace.observes().each_test && code.index.definitions_named(&name).is_empty() =>
            {
                tokio::task::block_in_place(|| search(&code, &name))
            }
            LookUpQuery::Values(..) | LookUpQuery::Unclear if !self.workspace.observes().values => {
                Err("Ask to read, search, symbol or callers, in its form. Values cannot be seen inside a command."
                    .to_owned())
            }

            LookUpQuery::Values(path, line) => match statement(&code, &path, &line) {
                Ok(statement) => Ok(self.values_before(&code, unpatched, statement).await?),
                Err(why) => Err(why),
            },
            LookUpQuery::Unclear => Err("That is not one of the five look-ups, in its form.".to_owned()),
            question => look_up_in_files(&code, question),
        })
    }

    async fn values_before(
        &self,
        code: &VisibleFiles<'_>,
        unpatched: &Unpatched,
        (path, first, last): (String, u32, u32),
    ) -> Result<String, StepError> {
        let (Ok(statement) | Err(statement)) = read(code, &path, first..=last);
        let watch = Watch { statement: Some((path, first, last)), ..Watch::default() };
        Ok(match &observe(self.workspace, unpatched, &watch).await?.at_statement[..] {
            [] => format!("{statement}\n\nThe failing test was not seen to reach this."),
            sightings => format!("{statement}\n\nJust before this ran:\n{}", variables(sightings)),
        })
    }
}

/// The error is an answer too: it tells the model what to ask instead.
type LookUpResult<T = String> = Result<T, String>;

/// The look-ups that run nothing.
pub fn look_up_in_files(code: &VisibleFiles, question: LookUpQuery) -> LookUpResult {
    tokio::task::block_in_place(|| match question {
        LookUpQuery::Read(path, lines) => read(code, &path, lines),
        LookUpQuery::Search(text) => search(code, &text),
        LookUpQuery::Symbol(name) => symbol(code, &name),
        LookUpQuery::Callers(name) => callers(code, &name),
        _ => Err("Ask to read, search, symbol or callers, in its form.".to_owned()),
    })
}

fn read(code: &VisibleFiles, written: &str, wanted: RangeInclusive<u32>) -> LookUpResult {
    let dir = format!("{}/", from_root(written).trim_end_matches('/'));
    let inside = code.listing.keys().filter(|path| path.starts_with(&dir) || dir == "./");
    if let Some(files) = listed(inside.cloned().collect()) {
        return Ok(files);
    }
    let path = file_named(code, written)?;
    let lines: Vec<String> = text_of(code, path)?.lines().map(shortened).collect();
    let (first, total) = (1.max(*wanted.start()), lines.len() as u32);
    if first > total {
        return Err(format!("{path} has {total} lines of text."));
    }
    let last = total.min(*wanted.end()).min(first + MAX_LINES - 1).max(first);
    let shown: String = (first..=last).map(|line| numbered(line, &lines[line as usize - 1])).collect();
    let cut = match last < total.min(*wanted.end()) {
        true => format!("\n[A look-up shows {MAX_LINES} lines at most. The rest begins at line {}.]", last + 1),
        false => String::new(),
    };
    Ok(format!("[{path}, of {total} lines]\n{}{cut}", shown.trim_end_matches('\n')))
}

/// Source comes before tests, and Python before the rest.
fn search(code: &VisibleFiles, text: &str) -> LookUpResult {
    let hits = |matches: &(dyn Fn(&str) -> bool + Sync)| {
        let in_file = |path| Some((path, hits_in(path, &code.text(path)?, matches))).filter(|it| !it.1.is_empty());
        let mut found: Vec<_> = code.listing.par_iter().filter_map(|(path, _)| in_file(path.as_str())).collect();
        found.sort_by_cached_key(|(path, _)| (!path.ends_with(".py"), code.boundary.is_oracle(path)));
        listed(found.into_iter().flat_map(|(_, hits)| hits).collect())
    };
    let lower = text.to_lowercase();
    hits(&|line| line.contains(text))
        .or_else(|| hits(&|line| line.to_lowercase().contains(&lower)))
        .ok_or_else(|| "No tracked file holds that text. It is taken literally, and not as a pattern.".to_owned())
}

fn symbol(code: &VisibleFiles, name: &str) -> LookUpResult {
    let found = defined(code, name)?;
    let (whole, others) = found.split_at(found.len().min(MAX_DEFINITIONS_WHOLE));
    let mut parts = whole.iter().map(|it| read(code, it.path, it.symbol.lines())).collect::<LookUpResult<Vec<_>>>()?;
    let place = |it: &SymbolDefinition| format!("{}:{}: {}", it.path, it.symbol.first_line, it.symbol.name);
    parts.extend(listed(others.iter().map(place).collect()).map(|others| format!("[also]\n{others}")));
    Ok(parts.join("\n\n"))
}

fn callers(code: &VisibleFiles, name: &str) -> LookUpResult {
    let mut places = Vec::new();
    for called in defined(code, name)?.into_iter().take(MAX_LISTED) {
        // Nobody names a constructor.
        let called = if called.symbol.short_name() == "__init__" { called.parent() } else { called };
        for user in called.users() {
            let text = code.lines(user.path);
            let is_own = |line: u32| user.symbol.lines().contains(&line) && !is_in_a_member(user, line);
            let names_it = |text: &str| identifiers(text).any(|word| word == called.symbol.short_name());
            let uses = (1..).zip(&text).filter(|(line, text)| names_it(text) && is_own(*line));
            let place = |(line, text): (u32, &String)| {
                let told = format!("{}:{line}, in {}: {}", user.path, user.symbol.name, text.trim());
                ((code.boundary.is_oracle(user.path), user.path, line), told)
            };
            places.extend(uses.map(place));
        }
    }
    places.sort();
    places.dedup();
    listed(places.into_iter().map(|(_, told)| told).collect())
        .ok_or_else(|| "No code names it. It may be reached through an operator, a string or another name.".to_owned())
}

/// The statement at a line that is given by its number or its text. A line that does not run stands for the next.
fn statement(code: &VisibleFiles, written: &str, line: &str) -> LookUpResult<(String, u32, u32)> {
    let path = file_named(code, written)?;
    let text = text_of(code, path)?;
    let number = line.parse().or_else(|_| only_line_with(path, &text, line))?;
    let function = code.index.scope_at(path, number).filter(|scope| scope.symbol.kind.is_function());
    let from = function.map_or(number, |function| number.max(function.symbol.body_line));
    let found = code_lines(&text).split_off(&from).into_values().next();
    let lines = found.ok_or_else(|| format!("{path} has no code at or after line {number}."))?;
    Ok((path.to_owned(), *lines.start(), *lines.end()))
}

fn text_of(code: &VisibleFiles, path: &str) -> LookUpResult {
    code.text(path).ok_or_else(|| format!("{path} is not shown: it may hold secrets, or is a link, binary or huge."))
}

fn only_line_with(path: &str, text: &str, wanted: &str) -> LookUpResult<u32> {
    let mut holding = (1..).zip(text.lines()).filter(|(_, line)| line.contains(wanted));
    match (holding.next(), holding.next()) {
        (Some((number, _)), None) => Ok(number),
        (None, _) => Err(format!("No line of {path} holds that text.")),
        _ => {
            let hits = hits_in(path, text, &|line| line.contains(wanted));
            Err(format!("Several lines hold that text. Ask for one by its number:\n{}", hits.join("\n")))
        }
    }
}

fn is_in_a_member(outer: SymbolDefinition, line: u32) -> bool {
    outer.members().any(|member| member.symbol.lines().contains(&line))
}

fn hits_in(path: &str, text: &str, matches: &(dyn Fn(&str) -> bool + Sync)) -> Vec<String> {
    let mut hits = (1..).zip(text.lines()).filter(|(_, line)| matches(line));
    let told = |(number, line): (u32, &str)| format!("{path}:{number}: {}", shortened(line.trim()));
    let mut first: Vec<String> = hits.by_ref().take(MAX_HITS_IN_A_FILE).map(told).collect();
    first.extend(Some(hits.count()).filter(|more| *more > 0).map(|more| format!("[{more} more in {path}]")));
    first
}

fn defined<'a>(code: &VisibleFiles<'a>, name: &str) -> LookUpResult<Vec<SymbolDefinition<'a>>> {
    let mut found = code.index.definitions_named(name);
    found.sort_by_cached_key(|definition| code.boundary.is_oracle(definition.path));
    if found.is_empty() {
        return Err("The project defines no function, class or variable of that name. Try a search.".to_owned());
    }
    Ok(found)
}

/// The end of a path is enough, if only one file has it.
fn file_named<'a>(code: &VisibleFiles<'a>, written: &str) -> LookUpResult<&'a str> {
    let path = from_root(written);
    if let Some((known, _)) = code.listing.get_key_value(&path) {
        return Ok(known);
    }
    let ending = |end: &str| -> Vec<&'a String> {
        let end = format!("/{end}");
        code.listing.keys().filter(|known| known.ends_with(&end)).collect()
    };
    if let [only] = ending(&path)[..] {
        return Ok(only);
    }
    let namesakes = listed(ending(path.rsplit('/').next().unwrap_or(&path)).into_iter().cloned().collect());
    Err(match namesakes {
        Some(namesakes) => format!("No tracked file has that path. These have its name:\n{namesakes}"),
        None => "No tracked file has that path. Paths start at the repository's root.".to_owned(),
    })
}

fn from_root(written: &str) -> String {
    let path = written.replace('\\', "/");
    path.strip_prefix("./").filter(|rest| !rest.is_empty()).unwrap_or(&path).to_owned()
}

fn listed(mut items: Vec<String>) -> Option<String> {
    if items.len() > MAX_LISTED {
        let more = items.split_off(MAX_LISTED).len();
        items.push(format!("[{more} more]"));
    }
    (!items.is_empty()).then(|| items.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::{callers, read, search, statement, symbol};
    use crate::engine::ModelReply;
    use crate::patch::sample::Tree;
    use crate::repair::visible_files::with_code;
    use crate::run::{FileMode, FinishReason};

    const TAX: &str = "\
RATE = 20

class Till:
    def __init__(self):
        self.net = 0

    def tax(self):
        '''In cents.'''
        return round(
            self.net * RATE
        )

def receipt():
    return Till().tax()
";

    const ALL: std::ops::RangeInclusive<u32> = 1..=u32::MAX;

    fn shop() -> Tree {
        Tree::of(&[
            ("shop/tax.py", TAX),
            ("README.md", "The RATE is fixed.\n"),
            (
                "tests/test_tax.py",
                "from shop.tax import RATE, Till\n\ndef test_it():\n    assert Till().tax() == RATE\n",
            ),
        ])
    }

    #[test]
    fn lines_are_read_within_the_file_and_a_directory_is_listed() {
        let tree = shop().with("long.txt", FileMode::Regular, "x\n".repeat(900));
        with_code(&tree, |code| {
            let end = "[shop/tax.py, of 14 lines]\n13|def receipt():\n14|    return Till().tax()";
            for path in ["shop/tax.py", "./shop/tax.py", "shop\\tax.py", "tax.py"] {
                assert_eq!(read(&code, path, 13..=99).unwrap(), end);
            }
            assert_eq!(read(&code, "shop/tax.py", 15..=16).unwrap_err(), "shop/tax.py has 14 lines of text.");
            let cut = "\n150|x\n[A look-up shows 150 lines at most. The rest begins at line 151.]";
            assert!(read(&code, "long.txt", ALL).unwrap().ends_with(cut));
            assert_eq!(read(&code, "shop/", ALL).unwrap(), "shop/tax.py");
            assert!(read(&code, "src/tax.py", ALL).unwrap_err().ends_with("These have its name:\nshop/tax.py"));
        });
    }

    #[test]
    fn a_search_lists_source_first_and_takes_its_text_literally() {
        with_code(&shop(), |code| {
            let found = search(&code, "RATE").unwrap();
            let places: Vec<_> = found.lines().map(|line| line.split(": ").next().unwrap()).collect();
            let tests = ["tests/test_tax.py:1", "tests/test_tax.py:4"];
            assert_eq!(places, ["shop/tax.py:1", "shop/tax.py:10", tests[0], tests[1], "README.md:1"]);
            assert_eq!(search(&code, "net * rate").unwrap(), "shop/tax.py:10: self.net * RATE");
            assert!(search(&code, "R.*E").is_err());
        });
    }

    #[test]
    fn a_symbol_and_its_callers_are_found_by_the_end_of_its_name() {
        with_code(&shop(), |code| {
            for name in ["tax", "Till.tax", "shop.tax.Till.tax"] {
                assert!(symbol(&code, name).unwrap().starts_with("[shop/tax.py, of 14 lines]\n7|    def tax"));
            }
            let uses = "shop/tax.py:14, in receipt: return Till().tax()\n\
                    tests/test_tax.py:4, in test_it: assert Till().tax() == RATE";
            assert_eq!(callers(&code, "Till.tax").unwrap(), uses);
            assert_eq!(callers(&code, "Till.__init__").unwrap(), uses);
            assert!(callers(&code, "receipt").is_err() && symbol(&code, "ax").is_err());
        });
    }

    #[test]
    fn any_line_of_a_statement_or_above_it_names_that_statement() {
        with_code(&shop(), |code| {
            for line in ["7", "8", "10", "net * RATE"] {
                assert_eq!(statement(&code, "tax.py", line), Ok(("shop/tax.py".into(), 9, 10)), "{line}");
            }
            assert!(statement(&code, "tax.py", "self.net").unwrap_err().contains("shop/tax.py:5: self.net = 0"));
            assert!(statement(&code, "tax.py", "99").unwrap_err().contains("no code"));
        });
    }

    #[test]
    fn nothing_outside_the_tree_and_no_part_of_a_secret_is_shown() {
        let key =
            format!("KEY = '''-----BEGIN {0}-----\nhunter2\nhunter2\n-----END {0}-----'''\nLAST = 1\n", "PRIVATE KEY");
        let tree = (shop().with("out.py", FileMode::Symlink, "../hunter2"))
            .with("deploy/.env.local", FileMode::Regular, "PASSWORD=hunter2\n")
            .with(".env.example", FileMode::Regular, "PASSWORD=\n")
            .with("shop/keys.py", FileMode::Regular, key);
        with_code(&tree, |code| {
            for path in ["../shop/tax.py", "/shop/tax.py", "shop/../../x", ".git/config", "out.py", "deploy/.env.local"]
            {
                assert!(read(&code, path, ALL).is_err() && statement(&code, path, "1").is_err(), "{path}");
            }
            assert!(search(&code, "hunter").is_err() && read(&code, ".env.example", ALL).is_ok());
            assert_eq!(
                read(&code, "keys.py", 3..=5).unwrap(),
                "[shop/keys.py, of 5 lines]\n3|[redacted]\n4|[redacted]'''\n5|LAST = 1"
            );
        });
        let near_miss = tree.patch(crate::patch::sample::block("deploy/.env.local", "PASSWORD=hunter\n", ""));
        assert_eq!(near_miss.unwrap_err().detail, None);
        let why_not =
            |search| tree.patch(crate::patch::sample::block("shop/keys.py", search, "")).unwrap_err().detail.unwrap();
        let nearest = why_not("[redacted]'''\nLAST = 2\n");
        assert!(nearest.contains("LAST = 1") && !why_not("a\nb\nLAST = 1\n").contains("hunter"), "{nearest}");
        assert!(why_not("[redacted]'''\nLAST = 1\n").contains("hold a secret"));
    }

    #[test]
    fn no_edit_brings_a_file_of_secrets_into_a_diff() {
        let tree = shop().with(".env", FileMode::Regular, "PASSWORD=hunter2\n");
        for reply in [
            "*** Begin Patch\n*** Delete File: .env\n*** End Patch",
            "*** Begin Patch\n*** Update File: .env\n@@\n+DEBUG=1\n*** End Patch",
            "*** Begin Patch\n*** Update File: .env\n*** Move to: notes.txt\n*** End Patch",
            "diff --git a/.env b/notes.txt\nsimilarity index 100%\ncopy from .env\ncopy to notes.txt\n",
        ] {
            assert!(tree.patch(reply).is_ok(), "{reply}");
            let reply =
                ModelReply { model: "m".into(), text: reply.into(), verbatim: None, finish: FinishReason::Complete };
            assert_eq!(with_code(&tree, |code| code.patch_in(&reply)).unwrap_err().cause, "`.env` could not be read.");
        }
    }
}
