//! Which files a test command consists of, and so which a patch may not touch.
//!
//! The command is followed through the shell, make and task runners. Every program of the repository that it runs is
//! part of it, unless something else checks that program's output: then it is the code under test. Where a name is only
//! known at run time, every file that it could be counts.

mod files;
mod programs;
mod shell;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::script::{FIELD_BREAK, ROOT, UNKNOWN, Variables};
use crate::config::RepoSettings;
use crate::environment::RepoFiles;
use crate::paths::join;
use crate::pattern::pattern;

/// Past these, every script of the repository counts.
const MAX_COMMANDS: usize = 50_000;
const MAX_DEPTH: usize = 24;

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash"];
const INTERPRETERS: &[&str] = &[
    "python", "pypy", "node", "tsx", "ts-node", "ruby", "perl", "php", "lua", "luajit", "tclsh", "bats", "Rscript",
    "julia",
];
const COMPARERS: &[&str] = &["diff", "cmp", "test", "[", "[[", "grep", "egrep", "fgrep", "case"];

/// Programs that never run or check the files that they are given.
const FILE_TOOLS: &str = "echo printf cat tee head tail wc sort uniq tr cut sed ls rm mv cp ln mkdir touch chmod \
    install tar gzip true false : exit return set unset which type dirname basename";

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\A([A-Za-z_]\w*)=(.*)"));
static SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\.(?:(?:ba|z|k)?sh|py|[cm]?[jt]s|rb|pl|php|lua|tcl|exp|awk|bats|R|jl)\z"));

#[derive(Debug, Default)]
pub struct CommandDefinition {
    /// The scripts that it runs for their exit code, and the files that it compares with. Also the names of make's
    /// targets, since a file by such a name would keep the recipe from running.
    pub files: BTreeSet<String>,
    /// Every name in it that could be a program's.
    names: BTreeSet<String>,
}

struct DefinitionReader<'a> {
    tree: RepoFiles<'a>,
    found: CommandDefinition,
    /// The scripts and rules that were read, each with how it was called.
    followed: BTreeSet<String>,
    /// Programs that are run for their exit code, and that git does not hold.
    built: BTreeSet<String>,
    /// What each file is made from, by a rule or by a compiler's `-o`.
    inputs: BTreeMap<String, Vec<String>>,
    comparisons: usize,
    commands: usize,
    gave_up: bool,
}

/// The state of the shell that runs a command.
#[derive(Clone, Default)]
struct ShellState {
    dir: String,
    variables: Variables,
    /// Something else checks the result, so a program that is run here is the code under test.
    is_checked: bool,
    /// A script, unlike the command line, also calls the code under test for its exit code.
    is_in_script: bool,
    depth: usize,
}

impl CommandDefinition {
    pub fn read(line: &str, settings: &RepoSettings, tree: RepoFiles) -> Self {
        let mut reader = DefinitionReader {
            tree,
            found: Self::default(),
            followed: BTreeSet::new(),
            built: BTreeSet::new(),
            inputs: BTreeMap::new(),
            comparisons: 0,
            commands: 0,
            gave_up: false,
        };
        let shell = ShellState { variables: settings.env.clone(), ..ShellState::default() };
        let in_project = shell.in_dir(settings.project_dir.as_deref().unwrap_or_default());
        settings.setup.iter().for_each(|script| reader.script(&in_project, script));
        reader.script(&shell.in_dir(""), line);
        let drivers: Vec<String> = reader.built.iter().flat_map(|program| reader.drivers_of(program)).collect();
        let scripts = if reader.gave_up { reader.scripts_named("", UNKNOWN) } else { Vec::new() };
        reader.found.files.extend(drivers.into_iter().chain(scripts));
        reader.found
    }

    /// A version after the name, as in `python3.12`, makes no difference.
    pub fn mentions(&self, programs: &[&str]) -> bool {
        self.names.iter().any(|name| programs.contains(&program_name(name)))
    }
}

impl ShellState {
    fn in_dir(&self, dir: &str) -> Self {
        let mut moved = Self { dir: dir.to_owned(), ..self.clone() };
        moved.variables.extend([("PWD".to_owned(), join(ROOT, dir)), ("OLDPWD".to_owned(), join(ROOT, &self.dir))]);
        moved
    }

    /// With `$0`, `$1` and so on.
    fn with_arguments(&self, words: &[&str]) -> Self {
        let mut shell = self.clone();
        shell.variables.extend((0..10).map(|at| (at.to_string(), words.get(at).unwrap_or(&"").to_string())));
        shell.variables.extend(["@", "*"].map(|name| (name.to_owned(), words.iter().skip(1).join(FIELD_BREAK))));
        shell
    }
}

/// Without its directory or its version. Empty for `.`.
fn program_name(word: &str) -> &str {
    let name = word.rsplit('/').next().unwrap_or(word);
    if name == "flake8" { name } else { name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.') }
}

fn is_in(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}
