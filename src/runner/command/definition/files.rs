//! Which files of the repository a word may name.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::{DefinitionReader, SCRIPT, SHELLS, ShellState};
use crate::paths::join;
use crate::pattern::pattern;
use crate::run::FileMode;
use crate::runner::command::script::{UNKNOWN, files_named, names_in, path_from};

static MAIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^(?:\w+ +)*main *\("));

impl DefinitionReader<'_> {
    pub(super) fn programs_named(&self, shell: &ShellState, word: &str) -> Vec<String> {
        let mut files = match word {
            _ if word.contains('/') || word == UNKNOWN => self.files_like(&shell.dir, word),
            _ if word.contains('*') || !SCRIPT.is_match(word) => self.on_path(shell, word),
            _ => [self.on_path(shell, word), self.scripts_named(&shell.dir, word)].concat(),
        };
        files.retain(|path| !word.contains(UNKNOWN) || self.is_script(path));
        files
    }

    pub(super) fn on_path(&self, shell: &ShellState, name: &str) -> Vec<String> {
        let dirs = shell.variables.get("PATH").into_iter().flat_map(|path| path.split(':'));
        dirs.filter(|dir| !dir.is_empty()).flat_map(|dir| self.scripts_named(&shell.dir, &join(dir, name))).collect()
    }

    pub(super) fn python_module(&self, shell: &ShellState, module: &str) -> Vec<String> {
        let roots = shell.variables.get("PYTHONPATH").into_iter().flat_map(|path| path.split(':')).chain(["", "src"]);
        let names = roots.cartesian_product([".py", "/__main__.py"]);
        let names = names.map(|(root, end)| join(root, &(module.replace('.', "/") + end)));
        names.flat_map(|name| files_named(self.tree, &shell.dir, &name)).collect()
    }

    /// If the word names no file, the directory may have been misjudged, so every file whose path ends like it counts.
    pub(super) fn files_like(&self, dir: &str, word: &str) -> Vec<String> {
        let (files, path) = (files_named(self.tree, dir, word), path_from(dir, word).unwrap_or_default());
        let is_link = |path: &str| self.tree.listing.get(path).is_some_and(|entry| entry.mode == FileMode::Symlink);
        match path.rsplit_once('/') {
            _ if is_link(&path) => self.scripts_named("", UNKNOWN),
            Some((parent, name)) if is_link(parent) => self.scripts_named("", &join(UNKNOWN, name)),
            _ if files.is_empty() && !word.contains('*') => self.scripts_named("", &join(UNKNOWN, word)),
            _ => files,
        }
    }

    pub(super) fn scripts_named(&self, dir: &str, word: &str) -> Vec<String> {
        files_named(self.tree, dir, word).into_iter().filter(|path| self.is_script(path)).collect()
    }

    pub(super) fn is_script(&self, path: &str) -> bool {
        SCRIPT.is_match(path) || self.tree.listing[path].mode == FileMode::Executable || self.is_shell_script(path)
    }

    pub(super) fn is_shell_script(&self, path: &str) -> bool {
        let has_shebang = || {
            let text = self.tree.text(path).unwrap_or_default();
            let shebang = text.lines().next().filter(|line| line.starts_with("#!"));
            shebang.is_some_and(|line| names_in(line).any(|name| SHELLS.contains(&name)))
        };
        let name = path.rsplit('/').next().unwrap_or(path);
        name.rsplit_once('.').map_or_else(has_shebang, |(_, extension)| SHELLS.contains(&extension))
    }

    pub(super) fn note_inputs<'w>(&mut self, dir: &str, output: &str, words: impl Iterator<Item = &'w str>) {
        let Some(output) = path_from(dir, output) else { return };
        self.inputs.entry(output).or_default().extend(words.filter_map(|word| path_from(dir, word)));
    }

    /// The source that has a built program's name, as `check.c` has, and the one that holds its `main`.
    pub(super) fn drivers_of(&self, program: &str) -> Vec<String> {
        let inputs = self.inputs.get(program).into_iter().flatten();
        let sources =
            inputs.flat_map(|input| input.strip_suffix(".o").map_or(vec![input.clone()], |it| self.with_stem(it)));
        let is_driver = |path: &String| self.tree.text(path).is_some_and(|text| MAIN.is_match(&text));
        let is_copied = |path: &String| self.tree.has(path) && self.is_shell_script(path);
        sources.filter(|path| is_driver(path) || is_copied(path)).chain(self.with_stem(program)).collect()
    }

    pub(super) fn with_stem(&self, stem: &str) -> Vec<String> {
        self.tree.listing.range(format!("{stem}.")..format!("{stem}/")).map(|(path, _)| path.clone()).collect()
    }
}
