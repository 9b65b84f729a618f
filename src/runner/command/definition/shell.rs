//! The shell's own syntax: variables, loops, pipes and directories.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{
    ASSIGNMENT, COMPARERS, DefinitionReader, FILE_TOOLS, INTERPRETERS, MAX_COMMANDS, MAX_DEPTH, SCRIPT, SHELLS,
    ShellState, is_in, program_name,
};
use crate::paths::join;
use crate::pattern::pattern;
use crate::runner::command::script::{
    Expander, ROOT, ShellStep, SimpleCommand, UNKNOWN, files_named, names_in, parse, path_from,
};

/// A comparison with one of these takes the program's own word for the result.
static VERDICT: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(?i:\b(?:ok|pass(?:ed|es)?|fail(?:ed|s|ures?)?|success\w*|good|errors?)\b)";
    pattern(&format!(r#"{words}|\s-z\b|\$\?"? +(?:-eq|-ne|[!=]?=) +"?0"#))
});

impl DefinitionReader<'_> {
    pub(super) fn script(&mut self, shell: &ShellState, script: &str) {
        self.found.names.extend(names_in(script).map(str::to_owned));
        self.steps(&mut ShellState { depth: shell.depth + 1, ..shell.clone() }, &parse(script));
    }

    /// Gives what the last step prints, as far as that is known.
    fn steps(&mut self, shell: &mut ShellState, mut steps: &[ShellStep]) -> String {
        let (mut outer_dirs, mut printed, mut piped) = (Vec::new(), String::new(), Vec::new());
        while let [step, rest @ ..] = steps {
            self.commands += 1;
            if self.commands > MAX_COMMANDS || shell.depth > MAX_DEPTH {
                self.gave_up = true;
                break;
            }
            steps = rest;
            match step {
                ShellStep::OpenSubshell => outer_dirs.push(shell.dir.clone()),
                ShellStep::CloseSubshell => *shell = shell.in_dir(&outer_dirs.pop().unwrap_or_default()),
                ShellStep::Command(header) if header.words[0] == "for" => {
                    let body;
                    (body, steps) = rest.split_at(loop_len(rest));
                    self.for_loop(shell, &header.words, body);
                }
                ShellStep::Command(command) => {
                    let words = self.command(shell, command, rest, &piped);
                    printed = printed_by(shell, &words);
                    piped = if command.is_piped { words } else { Vec::new() };
                }
                ShellStep::Do | ShellStep::Done => {}
            }
        }
        printed
    }

    fn for_loop(&mut self, shell: &ShellState, header: &[String], body: &[ShellStep]) {
        let Some(name) = header.get(1) else { return };
        let mut values = self.expand(shell, header.get(3..).unwrap_or(&["$@".to_owned()]));
        values.extend(values.is_empty().then(String::new));
        for word in values {
            let files = if word.contains(UNKNOWN) { Vec::new() } else { files_named(self.tree, &shell.dir, &word) };
            let paths = files.iter().map(|path| (join(ROOT, path), Some(path)));
            for (value, case) in paths.chain(files.is_empty().then_some((word, None))) {
                let (mut turn, comparisons) =
                    (ShellState { depth: shell.depth + 1, ..shell.clone() }, self.comparisons);
                turn.variables.insert(name.clone(), value);
                self.steps(&mut turn, body);
                // A case's input decides as much as the output that is expected of it.
                if let Some(case) = case.filter(|it| self.comparisons > comparisons && !self.is_script(it)) {
                    let files = self.with_stem(case.rsplit_once('.').map_or(case, |(stem, _)| stem));
                    self.found.files.extend(files);
                }
            }
        }
    }

    fn expand(&mut self, shell: &ShellState, words: &[String]) -> Vec<String> {
        let mut substitute =
            |script: &str| self.steps(&mut ShellState { depth: shell.depth + 1, ..shell.clone() }, &parse(script));
        let mut expander = Expander { variables: &shell.variables, substitute: &mut substitute };
        words.iter().flat_map(|word| expander.fields(word)).collect()
    }

    /// `piped` are the words of the command before it in a pipeline. Gives its own.
    fn command(
        &mut self,
        shell: &mut ShellState,
        command: &SimpleCommand,
        later: &[ShellStep],
        piped: &[String],
    ) -> Vec<String> {
        let is_checked = shell.is_checked || is_output_checked(command, later);
        let is_declaration = |word: &&String| ["export", "local", "readonly", "declare"].contains(&word.as_str());
        let assignments = command.words.iter().take_while(|it| ASSIGNMENT.is_match(it) || is_declaration(it)).count();
        for found in command.words[..assignments].iter().filter_map(|word| ASSIGNMENT.captures(word)) {
            let is_checked = is_checked || is_read(later, &format!("${}", &found[1]));
            let value = self.expand(&ShellState { is_checked, ..shell.clone() }, &[found[2].to_owned()]);
            shell.variables.insert(found[1].to_owned(), value.join(" "));
        }
        let captures = is_checked || compares(command) || shell.is_in_script && !is_comparer(command);
        let mut words =
            self.expand(&ShellState { is_checked: captures, ..shell.clone() }, &command.words[assignments..]);
        let stdin = self.expand(shell, command.stdin.as_slice());
        let Some(program) = words.first().map(|word| program_name(word).to_owned()) else { return words };

        let has_input = !stdin.is_empty() || !piped.is_empty();
        let is_tested = match program.as_str() {
            "" | "source" => commands_in(later).next().is_some(),
            _ => shell.is_in_script && (has_input || commands_in(later).any(compares)),
        };
        match (program.as_str(), &words[1..]) {
            ("cd" | "pushd" | "popd", rest) => {
                let back = &shell.variables["OLDPWD"];
                let to = rest.iter().find(|word| !word.starts_with('-')).unwrap_or(back);
                *shell = shell.in_dir(&path_from(&shell.dir, to).unwrap_or_default());
            }
            ("read", names) => shell.variables.extend(names.iter().map(|name| (name.clone(), UNKNOWN.to_owned()))),
            _ => {
                let own = words.len();
                let reads_its_script = SHELLS.contains(&&*program) || INTERPRETERS.contains(&&*program);
                if program == "xargs" {
                    words.extend(printed_by(shell, piped).split(' ').map(str::to_owned));
                } else if reads_its_script && words[1..].iter().all(|word| word.starts_with('-')) {
                    words.retain(|word| word != "-");
                    words.extend(stdin.iter().chain(piped.iter().skip(1)).cloned());
                } else if COMPARERS.contains(&&*program) {
                    // A file on both sides of a pipe, as in `format a.c | diff - a.c`, is the subject.
                    words.retain(|word| !piped.iter().skip(1).contains(word));
                }
                let shell = ShellState { is_checked: is_checked || is_tested, ..shell.clone() };
                self.call(&shell, &words.iter().map(String::as_str).collect_vec());
                words.truncate(own);
            }
        }
        words
    }
}

fn commands_in(steps: &[ShellStep]) -> impl Iterator<Item = &SimpleCommand> {
    steps.iter().filter_map(|step| match step {
        ShellStep::Command(command) => Some(command),
        _ => None,
    })
}

/// Up to the `done` that closes the first `do`.
fn loop_len(steps: &[ShellStep]) -> usize {
    let mut open = 0;
    let is_last = |step: &ShellStep| {
        open += i32::from(matches!(step, ShellStep::Do)) - i32::from(matches!(step, ShellStep::Done));
        open == 0 && matches!(step, ShellStep::Done)
    };
    steps.iter().position(is_last).unwrap_or(steps.len())
}

fn is_comparer(command: &SimpleCommand) -> bool {
    COMPARERS.contains(&program_name(&command.words[0]))
}

/// Whether it holds a result against an expected one.
fn compares(command: &SimpleCommand) -> bool {
    let expected = command.words.iter().filter(|word| !word.contains("$(") && !word.contains('`')).join(" ");
    let is_diff = ["diff", "cmp"].contains(&program_name(&command.words[0]));
    is_diff || is_comparer(command) && !VERDICT.is_match(&expected)
}

/// Whether its output goes, by a pipe or a file, to something that checks it.
fn is_output_checked(command: &SimpleCommand, later: &[ShellStep]) -> bool {
    let mut last = command;
    for next in commands_in(later) {
        if !last.is_piped {
            break;
        }
        if compares(next) || !is_comparer(next) && next.words.iter().any(|word| SCRIPT.is_match(word)) {
            return true;
        }
        last = next;
    }
    last.stdout.as_ref().is_some_and(|file| file != "/dev/null" && is_read(later, file))
}

/// Whether a step checks or compiles this file or variable.
pub(super) fn is_read(steps: &[ShellStep], name: &str) -> bool {
    let plain = |word: &str| word.replace(['"', '\'', '{', '}'], "");
    let is_break = |letter: char| letter.is_whitespace() || "()<`".contains(letter);
    steps.iter().enumerate().any(|(at, step)| {
        let ShellStep::Command(command) = step else { return false };
        let words = command.words.iter().chain(&command.stdin).map(|word| plain(word)).join(" ");
        let is_named = words.split(is_break).any(|word| word.trim_start_matches("./") == plain(name));
        let is_used = || match program_name(&command.words[0]) {
            _ if is_comparer(command) => compares(command),
            program if is_in(FILE_TOOLS, program) => command.is_piped && commands_in(&steps[at + 1..]).any(compares),
            _ => true,
        };
        is_named && is_used()
    })
}

/// Only the few commands that scripts use to build a path are understood.
pub(super) fn printed_by(shell: &ShellState, words: &[String]) -> String {
    let words = words.iter().map(String::as_str).collect_vec();
    let operands = words.iter().skip(1).copied().filter(|word| !word.starts_with('-')).collect_vec();
    match (&words[..], &operands[..]) {
        (["pwd", ..], _) => join(ROOT, &shell.dir),
        (["git", "rev-parse", "--show-toplevel"], _) => ROOT.to_owned(),
        (["dirname", ..], [path]) => path.rsplit_once('/').map_or(".", |(dir, _)| dir).to_owned(),
        (["echo" | "realpath" | "readlink" | "which" | "command", ..], _) => operands.join(" "),
        (["ls", ..], [glob]) if glob.contains('*') => (*glob).to_owned(),
        (["find", dir, tests @ ..], _) => {
            let name = tests.iter().tuple_windows().find(|(test, _)| **test == "-name").map_or("*", |(_, name)| name);
            format!("{dir}/{UNKNOWN}/{name}")
        }
        _ => UNKNOWN.to_owned(),
    }
}
