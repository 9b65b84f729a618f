//! The programs that a command calls: interpreters, make and task runners.

use std::collections::VecDeque;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::shell::{is_read, printed_by};
use super::{
    ASSIGNMENT, COMPARERS, DefinitionReader, FILE_TOOLS, INTERPRETERS, MAX_COMMANDS, MAX_DEPTH, SHELLS, ShellState,
    is_in, program_name,
};
use crate::paths::join;
use crate::pattern::pattern;
use crate::runner::command::makefile::Makefile;
use crate::runner::command::script::{ROOT, UNKNOWN, files_named, names_in, parse, path_from};
use crate::runner::command::tasks::{PACKAGE_MANAGERS, PackageScript, scripts_run_by, task_files, task_script};

/// They find their tests by name, and take source files as arguments too.
const TEST_RUNNERS: &[&str] = &["jest", "vitest", "mocha", "ava", "tap", "tape", "jasmine", "playwright", "rspec"];
/// Programs that read source files without running them.
const SOURCE_TOOLS: &str = "cc c++ gcc g++ clang clang++ rustc javac tsc esbuild babel git indent shellcheck shfmt \
    mypy pyright ruff flake8 pylint pyflakes pycodestyle black isort bandit py_compile compileall eslint prettier \
    biome standard xo rubocop luacheck pip";
/// Of an interpreter or a runner, each before a file that is loaded ahead of the tests.
const LOADING_FLAGS: &[&str] = &["-r", "--require", "--import", "--loader", "--file", "-c", "--config", "--env-file"];
static GENERATED_SOURCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\.(?:[cho]|[ch]pp|cc|inc|go|rs|java|py|[jt]s)\z"));
static PATH_IN_CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w./-]+"));
static CHECKER_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"verif(?:y|ier|ication)|check(?:s|er)?|assert\w*|ci|smoke|judge|grader?|regress\w*|harness|sanity";
    pattern(&format!(r"(?i)(?:\A|/)(?:(?:run|self|do)[-_]?)?(?:{words})(?:[-_./]|\z)"))
});
static PRINTS_VERDICT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?:echo|printf?|puts|log)\b.*\b(?:PASS(?:ED)?|FAIL(?:ED)?|not ok)\b"));

impl DefinitionReader<'_> {
    pub(super) fn call(&mut self, shell: &ShellState, words: &[&str]) {
        let [program, arguments @ ..] = words else { return };
        if let Some((_, output)) = arguments.iter().tuple_windows().find(|(flag, _)| **flag == "-o") {
            self.note_inputs(&shell.dir, output, arguments.iter().copied());
        }
        let (name, shell) = (program_name(program), &ShellState { depth: shell.depth + 1, ..shell.clone() });
        let own = self.programs_named(shell, program);
        let is_unknown = name == UNKNOWN;
        own.iter().filter(|_| !is_unknown).for_each(|path| self.run(shell, path, arguments));
        match name {
            _ if shell.depth > MAX_DEPTH => self.gave_up = true,
            "make" | "gmake" => self.make(shell, arguments),
            "diff" | "cmp" => self.compare(shell, arguments),
            "eval" => self.script(shell, &arguments.join(" ")),
            "run-parts" => arguments.iter().for_each(|dir| self.call(shell, &[&format!("{dir}/*")])),
            "find" => {
                let (search, action) = arguments
                    .split_at(arguments.iter().position(|it| it.starts_with("-exec")).unwrap_or(arguments.len()));
                let found = printed_by(shell, &["find"].iter().chain(search).map(|it| it.to_string()).collect_vec());
                let action = action.iter().skip(1).map(|word| word.replace("{}", &found)).collect_vec();
                self.call(shell, &action.iter().map(String::as_str).collect_vec());
            }
            "go" if arguments.first() == Some(&"run") => self.interpret(shell, name, &arguments[1..]),
            _ if name.is_empty() || name == "source" || SHELLS.contains(&name) || INTERPRETERS.contains(&name) => {
                self.interpret(shell, name, arguments);
            }
            _ if TEST_RUNNERS.contains(&name) || arguments.contains(&"--doctest-modules") => {
                self.load(shell, arguments)
            }
            _ if COMPARERS.contains(&name) || is_in(FILE_TOOLS, name) || is_in(SOURCE_TOOLS, name) => {}
            _ if !own.is_empty() && !is_unknown => {}
            _ => {
                let is_task_runner = self.tasks(shell, name, arguments);
                let is_wrapper = self.wrapped(shell, arguments);
                if is_unknown && !is_wrapper && !arguments.contains(&"-o") {
                    own.iter().for_each(|path| self.run(shell, path, arguments));
                } else if program.contains('/') && !is_task_runner && !shell.is_checked && !is_unknown {
                    let built = path_from(&shell.dir, program);
                    self.built.extend(built.clone());
                    self.found.files.extend(built);
                }
            }
        }
    }

    /// Any program that is not known may be a wrapper such as `timeout` or `uv run`, and run its arguments.
    fn wrapped(&mut self, shell: &ShellState, arguments: &[&str]) -> bool {
        let (mut shell, mut is_wrapper) = (shell.clone(), false);
        for (at, word) in arguments.iter().enumerate() {
            let (name, file) = (program_name(word), word.split("::").next().unwrap_or(word));
            let is_known = [SHELLS, INTERPRETERS, TEST_RUNNERS, PACKAGE_MANAGERS, &["make", "gmake", "go"]];
            let is_known = is_known.concat().contains(&name) || is_in(SOURCE_TOOLS, name) || name == "pytest";
            if is_known || task_files(self.tree, &shell.dir, name, &[]).is_some() {
                self.call(&shell, &arguments[at..]);
                return true;
            } else if let Some(found) = ASSIGNMENT.captures(word) {
                shell.variables.insert(found[1].to_owned(), found[2].to_owned());
            } else if at > 0 && ["-C", "--chdir", "--directory"].contains(&arguments[at - 1]) {
                shell = shell.in_dir(&path_from(&shell.dir, word).unwrap_or_default());
            } else if word.contains(' ') {
                self.script(&shell, word);
            } else if word.starts_with("./") && !self.tree.has_dir(&path_from(&shell.dir, word).unwrap_or_default()) {
                self.call(&shell, &[&[file], &arguments[at + 1..]].concat());
                return true;
            } else if *word != UNKNOWN {
                let file = file.rsplit('=').next().unwrap_or(file);
                for path in self.scripts_named(&shell.dir, file).into_iter().chain(self.on_path(&shell, file)) {
                    self.run(&shell, &path, &[]);
                    is_wrapper = true;
                }
            }
        }
        is_wrapper
    }

    fn interpret(&mut self, shell: &ShellState, interpreter: &str, arguments: &[&str]) {
        let is_shell = interpreter.is_empty() || interpreter == "source" || SHELLS.contains(&interpreter);
        for (at, word) in arguments.iter().enumerate() {
            let is_flag = |letter: char| word.starts_with('-') && !word.starts_with("--") && word.ends_with(letter);
            match &arguments[at + 1..] {
                _ if *word == "--check" || is_shell && *word == "-n" => return,
                inline @ [script, ..] if is_shell && is_flag('c') => {
                    return self.script(&shell.with_arguments(&inline[1..]), script);
                }
                ["doctest", files @ ..] if *word == "-m" => {
                    return self.compare(shell, &files.iter().copied().filter(|it| !it.ends_with(".py")).collect_vec());
                }
                command @ [module, rest @ ..] if is_flag('m') && !is_shell => {
                    let files = self.python_module(shell, module);
                    files.iter().for_each(|path| self.run(shell, path, rest));
                    if files.is_empty() {
                        self.call(shell, command);
                    }
                    return;
                }
                [code, ..] if !is_shell && (is_flag('c') || is_flag('e')) => {
                    // Code that asserts nothing itself leaves the verdict to what it calls.
                    let is_checked = shell.is_checked || code.contains("assert") || code.contains("==");
                    return self.mentioned_in(&ShellState { is_checked, ..shell.clone() }, code, true);
                }
                _ if word.starts_with('-') || at > 0 && !is_shell && LOADING_FLAGS.contains(&arguments[at - 1]) => {}
                rest => {
                    let endings = ["", ".js", "/index.js", "/__main__.py", "/*.go"].map(|end| format!("{word}{end}"));
                    let mut files =
                        endings.iter().flat_map(|name| self.files_like(&shell.dir, name)).unique().collect_vec();
                    if word.contains(UNKNOWN) {
                        files.retain(|path| if is_shell { self.is_shell_script(path) } else { self.is_script(path) });
                    }
                    files.iter().for_each(|path| self.run_as(shell, path, rest, is_shell));
                    if !files.is_empty() {
                        return self.load(shell, &arguments[..at]);
                    }
                }
            }
        }
        self.load(shell, arguments);
    }

    fn run(&mut self, shell: &ShellState, path: &str, arguments: &[&str]) {
        self.run_as(shell, path, arguments, self.is_shell_script(path));
    }

    /// A file of the repository is run.
    fn run_as(&mut self, shell: &ShellState, path: &str, arguments: &[&str], is_shell: bool) {
        if !self.followed.insert(format!("{path} {arguments:?} {} {}", shell.dir, shell.is_checked)) {
            return;
        }
        let text = self.tree.text(path).unwrap_or_default();
        let shebang = text.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default();
        self.found.names.extend(names_in(if is_shell { &text } else { shebang }).map(str::to_owned));
        let has_operands = arguments.iter().any(|word| !word.starts_with('-'));
        let is_under_test = shell.is_checked || shell.is_in_script && has_operands;
        if is_under_test && !CHECKER_NAME.is_match(path) && !PRINTS_VERDICT.is_match(&text) {
            return;
        }
        self.found.files.insert(path.to_owned());
        if is_shell {
            let shell = shell.with_arguments(&[&[join(ROOT, path).as_str()], arguments].concat());
            let mut shell = ShellState { is_checked: false, is_in_script: true, ..shell };
            shell.variables.insert("BASH_SOURCE".to_owned(), join(ROOT, path));
            self.script(&shell, &text);
        } else {
            let code = format!("{text} {}", arguments.join(" "));
            self.mentioned_in(&ShellState { is_checked: true, ..shell.clone() }, &code, false);
        }
    }

    /// The scripts that code in another language names, and so may run.
    fn mentioned_in(&mut self, shell: &ShellState, code: &str, with_imports: bool) {
        let shell = &ShellState { depth: shell.depth + 1, ..shell.clone() };
        self.gave_up |= shell.depth > MAX_DEPTH;
        for word in PATH_IN_CODE.find_iter(code).map(|word| word.as_str()).unique().filter(|_| shell.depth <= MAX_DEPTH)
        {
            let mut files = self.scripts_named(&shell.dir, word);
            if with_imports && !shell.is_checked {
                files.extend(self.python_module(shell, word));
                files.extend(self.scripts_named(&shell.dir, &format!("{word}.js")));
            }
            files.iter().for_each(|path| self.run(shell, path, &[]));
        }
    }

    fn load(&mut self, shell: &ShellState, arguments: &[&str]) {
        let words = arguments.iter().flat_map(|word| word.splitn(2, '='));
        let named = words.tuple_windows().filter(|(flag, _)| LOADING_FLAGS.contains(flag));
        // Node finds a module without its extension.
        let names = named.flat_map(|(_, name)| [name.to_owned(), format!("{name}.js")]);
        self.found.files.extend(names.flat_map(|name| files_named(self.tree, &shell.dir, &name)));
    }

    fn compare(&mut self, shell: &ShellState, arguments: &[&str]) {
        let known = arguments.iter().filter(|word| !word.contains(UNKNOWN));
        let files = known.flat_map(|word| files_named(self.tree, &shell.dir, word)).collect_vec();
        self.comparisons += files.len();
        self.found.files.extend(files);
    }

    fn make(&mut self, shell: &ShellState, arguments: &[&str]) {
        let (mut shell, mut paths, mut goals) = (ShellState { is_in_script: false, ..shell.clone() }, vec![], vec![]);
        let mut words = arguments.iter().copied();
        while let Some(word) = words.next() {
            let mut value_of = |flags: &[&str]| {
                let rest = flags.iter().find_map(|flag| word.strip_prefix(flag))?.trim_start_matches('=');
                if rest.is_empty() { words.next() } else { Some(rest) }
            };
            if let Some(dir) = value_of(&["-C", "-sC", "--directory"]) {
                shell = shell.in_dir(&path_from(&shell.dir, dir).unwrap_or_default());
            } else if let Some(file) = value_of(&["-f", "-sf", "--file", "--makefile"]) {
                paths.push(file);
            } else if let Some(found) = ASSIGNMENT.captures(word) {
                shell.variables.insert(found[1].to_owned(), found[2].to_owned());
            } else if !word.starts_with('-') && word.parse::<f64>().is_err() {
                goals.push(word.trim_start_matches("./").to_owned());
            }
        }
        let mut paths = paths.iter().filter_map(|file| path_from(&shell.dir, file)).collect_vec();
        if paths.is_empty() {
            paths.extend(Makefile::path_in(self.tree, &shell.dir));
        }
        if paths.is_empty() || !paths.iter().any(|path| self.tree.has(path)) {
            // The makefile is generated, or its directory is not known.
            let checkers = self.scripts_named("", UNKNOWN).into_iter().filter(|path| CHECKER_NAME.is_match(path));
            return self.found.files.extend(checkers);
        }
        let makefile = Makefile::read(self.tree, &shell.dir, &paths, &shell.variables);
        self.found.files.extend(makefile.files.iter().cloned());
        shell.variables.extend(makefile.exported());
        if goals.is_empty() {
            goals = makefile.default_goals();
        }
        self.recipes(&shell, &makefile, &goals);
    }

    fn recipes(&mut self, shell: &ShellState, makefile: &Makefile, goals: &[String]) {
        let (mut waiting, mut reached) = (VecDeque::from(goals.to_vec()), Vec::new());
        while let Some(target) = waiting.pop_front().filter(|_| self.commands <= MAX_COMMANDS) {
            let call = format!("{:?} {target} {} {:?}", makefile.files, shell.is_checked, shell.variables);
            if !self.followed.insert(call) {
                continue;
            }
            let recipe = makefile.recipe(&target);
            self.commands += target.len();
            self.note_inputs(&shell.dir, &target, recipe.prerequisites.iter().map(String::as_str));
            let is_absent = |path: &String| !self.tree.has(path) && !self.tree.has_dir(path);
            self.found
                .files
                .extend(path_from(&shell.dir, &target).filter(is_absent).filter(|_| makefile.has_target(&target)));
            waiting.extend(recipe.prerequisites);
            reached.extend(recipe.scripts.into_iter().map(|script| (target.clone(), parse(&script), script)));
        }
        self.gave_up |= self.commands > MAX_COMMANDS;
        for (target, _, script) in &reached {
            // What makes a file that is compiled or checked may be the generator that is being tested.
            let is_used = || reached.iter().any(|(other, steps, _)| other != target && is_read(steps, target));
            let is_made = !goals.contains(target) && !makefile.is_phony(target) && target.contains(['.', '/']);
            let is_checked = shell.is_checked || is_made && (GENERATED_SOURCE.is_match(target) || is_used());
            self.script(&ShellState { is_checked, ..shell.clone() }, script);
        }
    }

    fn tasks(&mut self, shell: &ShellState, program: &str, arguments: &[&str]) -> bool {
        let shell = ShellState { is_in_script: false, ..shell.clone() };
        if PACKAGE_MANAGERS.contains(&program) {
            let extra = arguments.iter().skip_while(|word| **word != "--").skip(1).join(" ");
            for PackageScript { dir, name, text } in scripts_run_by(self.tree, &shell.dir, program, arguments) {
                if self.followed.insert(format!("{dir}/package.json {name} {}", shell.is_checked)) {
                    self.script(&shell.in_dir(&dir), &format!("{text} {extra}"));
                }
            }
            return true;
        }
        let Some(paths) = task_files(self.tree, &shell.dir, program, arguments) else { return false };
        for path in paths {
            if self.followed.insert(format!("{path} {program} {arguments:?} {}", shell.is_checked)) {
                let script = task_script(&path, &self.tree.text(&path).unwrap_or_default(), program, arguments);
                self.script(&shell.in_dir(path.rsplit_once('/').map_or("", |(dir, _)| dir)), &script);
                self.found.files.insert(path);
            }
        }
        true
    }
}
