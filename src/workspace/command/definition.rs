//! What a command stands for: it is followed through make's rules and npm's scripts to the files that give its verdict.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::makefile::Makefile;
use super::script::{deciding_commands, names_in};
use crate::workspace::RepoSettings;
use crate::workspace::environment::{Tree, join, resolve};

/// Of rules and scripts that call each other.
const MOST_FOLLOWED: usize = 200;

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh"];
const INTERPRETERS: &[&str] =
    &["python", "node", "deno", "tsx", "ts-node", "ruby", "perl", "php", "lua", "tclsh", "bats", "Rscript", "julia"];

/// After one of these, a file is the interpreter's subject and not its program.
const CHECKING_FLAGS: &[&str] = &["-m", "-n", "-c", "--check"];

static MAIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^(?:\w+ +)*main *\(").expect("the pattern is valid"));

#[derive(Debug, Default)]
pub struct Definition {
    /// The scripts that it runs for their exit code, and the files that it compares with. Also the names of make's
    /// targets, since a file by such a name would keep the recipe from running.
    pub files: BTreeSet<String>,
    /// Every name in it that could be a program's.
    names: BTreeSet<String>,
}

struct Reader<'a> {
    tree: Tree<'a>,
    found: Definition,
    /// Each rule or script, with the file that holds it.
    followed: BTreeSet<(String, String)>,
    /// Programs that are run for their exit code, and that git does not hold.
    built: BTreeSet<String>,
    /// What each file is made from, by a rule or by a compiler's `-o`.
    inputs: BTreeMap<String, Vec<String>>,
}

impl Definition {
    pub fn read(line: &str, settings: &RepoSettings, tree: Tree) -> Self {
        let mut reader = Reader {
            tree,
            found: Self::default(),
            followed: BTreeSet::new(),
            built: BTreeSet::new(),
            inputs: BTreeMap::new(),
        };
        let project_dir = settings.project_dir.as_deref().unwrap_or_default();
        settings.setup.iter().for_each(|script| reader.script(project_dir, script));
        reader.script("", line);
        let drivers: Vec<String> = reader.built.iter().flat_map(|program| reader.drivers_of(program)).collect();
        reader.found.files.extend(drivers);
        reader.found
    }

    /// A version after the name, as in `python3.12`, makes no difference.
    pub fn mentions(&self, programs: &[&str]) -> bool {
        self.names.iter().any(|name| programs.contains(&without_version(name)))
    }
}

impl Reader<'_> {
    fn script(&mut self, dir: &str, script: &str) {
        self.found.names.extend(names_in(script).map(str::to_owned));
        let named: Vec<String> = script.split_whitespace().filter_map(|word| self.tracked(dir, word)).collect();
        named.iter().for_each(|path| self.note_programs_of(path));
        let mut dir = dir.to_owned();
        for command in deciding_commands(script) {
            let [program, arguments @ ..] = &command.iter().map(String::as_str).collect::<Vec<_>>()[..] else {
                continue;
            };
            if let Some(pair) = arguments.windows(2).find(|pair| pair[0] == "-o") {
                self.note_inputs(&dir, pair[1], arguments.iter().copied());
            }
            match (without_version(program.rsplit('/').next().unwrap_or(program)), arguments) {
                ("cd", [folder, ..]) => dir = resolve(&dir, folder).unwrap_or(dir),
                ("make" | "gmake", _) => self.make(&dir, arguments),
                ("npm" | "yarn" | "pnpm" | "bun", _) => self.package_script(&dir, arguments),
                ("diff" | "cmp", _) => self.compared(&dir, arguments),
                (name, ["-c" | "-ec", inner, ..]) if SHELLS.contains(&name) => self.script(&dir, inner),
                (name, _) if SHELLS.contains(&name) || INTERPRETERS.contains(&name) => {
                    let mut candidates = arguments.iter().take_while(|word| !CHECKING_FLAGS.contains(word));
                    let script = candidates.find_map(|word| self.tracked(&dir, word));
                    script.into_iter().for_each(|path| self.runs(path));
                }
                _ if program.contains('/') => resolve(&dir, program).into_iter().for_each(|path| self.runs(path)),
                _ => {}
            }
        }
    }

    fn runs(&mut self, path: String) {
        self.built.extend((!self.tree.has(&path)).then(|| path.clone()));
        self.note_programs_of(&path);
        self.found.files.insert(path);
    }

    fn note_inputs<'w>(&mut self, dir: &str, output: &str, words: impl Iterator<Item = &'w str>) {
        let Some(output) = resolve(dir, output) else { return };
        self.inputs.entry(output).or_default().extend(words.filter_map(|word| resolve(dir, word)));
    }

    /// The source that has a built program's name, as `check.c` has, and the one that holds its `main`.
    fn drivers_of(&self, program: &str) -> Vec<String> {
        let named = |stem: &str| self.tree.listing.range(format!("{stem}.")..format!("{stem}/")).map(|it| it.0.clone());
        let inputs = self.inputs.get(program).into_iter().flatten();
        let sources =
            inputs.flat_map(|input| input.strip_suffix(".o").map_or(vec![input.clone()], |it| named(it).collect()));
        sources
            .filter(|path| self.tree.text(path).is_some_and(|text| MAIN.is_match(&text)))
            .chain(named(program))
            .collect()
    }

    /// What a script runs in its turn may be the code under test, so only the names are taken from it.
    fn note_programs_of(&mut self, path: &str) {
        let text = self.tree.text(path).unwrap_or_default();
        let first_line = text.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default();
        let is_shell = path.ends_with(".sh") || names_in(first_line).any(|name| SHELLS.contains(&name));
        self.found.names.extend(names_in(if is_shell { &text } else { first_line }).map(str::to_owned));
    }

    fn compared(&mut self, dir: &str, arguments: &[&str]) {
        let files: Vec<String> = arguments.iter().filter_map(|word| self.tracked(dir, word)).collect();
        self.found.files.extend(files);
    }

    fn make(&mut self, dir: &str, arguments: &[&str]) {
        let value_of = |flag: &str| arguments.windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1]);
        let Some(dir) = resolve(dir, value_of("-C").unwrap_or(".")) else { return };
        let path = value_of("-f").map_or_else(|| Makefile::path_in(self.tree, &dir), |file| resolve(&dir, file));
        let Some(path) = path else { return };
        let makefile = Makefile::read(self.tree, &dir, &path);
        self.found.files.extend(makefile.files.iter().cloned());

        let mut goals: Vec<&str> =
            arguments.iter().copied().filter(|word| makefile.rules.contains_key(*word)).collect();
        if goals.is_empty() {
            goals.extend(makefile.default_goal.as_deref());
        }
        while let Some(goal) = goals.pop() {
            let Some(rule) = makefile.rules.get(goal).filter(|_| self.is_new(&path, goal)) else { continue };
            goals.extend(rule.prerequisites.iter().map(String::as_str));
            self.note_inputs(&dir, goal, rule.prerequisites.iter().map(String::as_str));
            self.found
                .files
                .extend(resolve(&dir, goal).filter(|path| !self.tree.has(path) && !self.tree.has_folder(path)));
            for script in rule.recipe.iter().map(|step| makefile.script(step)) {
                match goal.contains(['.', '/']) {
                    // What makes a file may be the generator that is being tested.
                    true => self.found.names.extend(names_in(&script).map(str::to_owned)),
                    false => self.script(&dir, &script),
                }
            }
        }
    }

    fn package_script(&mut self, dir: &str, arguments: &[&str]) {
        let mut words =
            arguments.iter().filter(|word| !word.starts_with('-') && !matches!(**word, "run" | "run-script"));
        let Some(name) = words.next().map(|name| if *name == "t" { "test" } else { name }) else { return };
        let path = join(dir, "package.json");
        for name in ["pre", "", "post"].map(|hook| format!("{hook}{name}")) {
            if let Some(script) = package_script(self.tree, dir, &name).filter(|_| self.is_new(&path, &name)) {
                self.script(dir, &script);
            }
        }
    }

    fn is_new(&mut self, file: &str, name: &str) -> bool {
        self.followed.len() < MOST_FOLLOWED && self.followed.insert((file.to_owned(), name.to_owned()))
    }

    fn tracked(&self, dir: &str, word: &str) -> Option<String> {
        resolve(dir, word).filter(|path| self.tree.has(path))
    }
}

pub(super) fn package_script(tree: Tree, dir: &str, name: &str) -> Option<String> {
    let package: serde_json::Value = serde_json::from_str(&tree.text(&join(dir, "package.json"))?).ok()?;
    package["scripts"][name].as_str().map(str::to_owned)
}

fn without_version(program: &str) -> &str {
    program.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::patch::sample;

    const MAKEFILE: &str = "\
PY ?= python3.12
RUN = $(PY) -B
LOOP = $(LOOP) $(LOOP) $(LOOP)
include rules.in
.PHONY: all test
all: ; cargo build $(LOOP)
test: unit table.txt test
\t@$(RUN) verify.py lib.py
\t$(RUN) lib.py | diff - wanted.txt
unit:
\t$(CC) -o probe probe.c lib.c && ./probe
\t$(MAKE) -C web
quick: out/run
\tout/run
out/run: lib.o driver.o
table.txt:
\tsh generate.sh table.txt
";

    fn read(line: &str) -> Definition {
        let package =
            r#"{"scripts": {"pretest": "node --check app.js", "test": "npm run unit", "unit": "node go.js"}}"#;
        let empty = ["verify.py", "lib.py", "wanted.txt", "probe.c", "lib.c", "generate.sh", "web/app.js", "web/go.js"];
        let mut files = Vec::from(empty.map(|path| (path, "")));
        files.extend([
            ("Makefile", MAKEFILE),
            ("web/Makefile", "js:\r\n\tnpm test\r\n"),
            ("web/package.json", package),
            ("driver.c", "int\nmain(void) {}\n"),
        ]);
        files.push(("ci", "#!/bin/bash\n# not python\n. ./generate.sh\ngo vet\n"));
        let tree = sample::Tree::of(&files);
        Definition::read(line, &RepoSettings::default(), Tree { listing: &tree.listing, read: &|path| tree.read(path) })
    }

    #[test]
    fn a_command_is_followed_to_the_files_that_give_its_verdict_and_no_further() {
        for (line, files) in [
            (
                "make -j2 test",
                "Makefile probe probe.c rules.in table.txt test unit verify.py wanted.txt web/Makefile web/go.js web/js",
            ),
            ("make quick", "Makefile driver.c out/run quick rules.in"),
            ("cc lib.c driver.c -o a && ./a", "a driver.c"),
            ("cc lib.c driver.c -o a && ./a | grep 4", ""),
            ("cd web && npm t", "web/go.js"),
            ("bash -c './ci --fast'", "ci"),
            ("python3 -m doctest lib.py", ""),
            ("test \"$(sh generate.sh)\" = 1", ""),
        ] {
            assert_eq!(Vec::from_iter(read(line).files).join(" "), files, "{line}");
        }
    }

    #[test]
    fn the_programs_are_those_of_the_rules_and_scripts_that_are_reached() {
        let mentioned = |line| ["python", "cargo", "node", "go"].map(|program| read(line).mentions(&[program]));
        assert_eq!(mentioned("make test"), [true, false, true, false]);
        assert_eq!(mentioned("make"), [false, true, false, false]);
        assert_eq!(mentioned("./ci"), [false, false, false, true]);
    }
}
