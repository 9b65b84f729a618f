//! A makefile's plain rules and variables. Conditions, functions and patterns are not evaluated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::workspace::environment::{Tree, join, resolve};

/// In the order in which make looks for them.
const NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

const MOST_FILES: usize = 200;

/// How often variables are put in for their names, and how long a line may grow by it.
const EXPANSIONS: usize = 4;
const LONGEST_LINE: usize = 16 << 10;

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\A(?:export +)?(\w+)\s*[:?+]*=\s*(.*)").expect("the pattern is valid"));
static RULE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\A([^\s:=#][^:=#]*)::?([^;#]*)(?:;(.*))?").expect("the pattern is valid"));
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$|\$[({](\w+)[)}]").expect("the pattern is valid"));

#[derive(Default)]
pub struct Makefile {
    pub rules: BTreeMap<String, Rule>,
    pub default_goal: Option<String>,
    /// Itself and what it includes, even if that does not exist.
    pub files: BTreeSet<String>,
    variables: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Rule {
    pub prerequisites: Vec<String>,
    pub recipe: Vec<String>,
}

impl Makefile {
    pub fn path_in(tree: Tree, dir: &str) -> Option<String> {
        NAMES.iter().map(|name| join(dir, name)).find(|path| tree.has(path))
    }

    /// With the files that it includes, which count from `dir`.
    pub fn read(tree: Tree, dir: &str, path: &str) -> Self {
        let mut makefile = Self { variables: [("MAKE".to_owned(), "make".to_owned())].into(), ..Self::default() };
        makefile.parse(tree, dir, path);
        makefile
    }

    fn parse(&mut self, tree: Tree, dir: &str, path: &str) {
        if self.files.len() >= MOST_FILES || !self.files.insert(path.to_owned()) {
            return;
        }
        let text = tree.text(path).unwrap_or_default();
        let mut targets = Vec::new();
        for line in text.replace("\\\n", " ").lines() {
            if let Some(step) = line.strip_prefix('\t') {
                self.add(&targets, &[], Some(step));
            } else if let Some(found) = VARIABLE.captures(line) {
                self.variables.insert(found[1].to_owned(), found[2].to_owned());
            } else if let Some(files) = line.trim_start_matches('-').strip_prefix("include ") {
                self.words(files)
                    .iter()
                    .filter_map(|file| resolve(dir, file))
                    .for_each(|it| self.parse(tree, dir, &it));
            } else if let Some(found) = RULE.captures(line) {
                targets = self.words(&found[1]);
                self.add(&targets, &self.words(&found[2]), found.get(3).map(|step| step.as_str()));
            }
        }
    }

    /// A line of a recipe, as the shell would get it.
    pub fn script(&self, step: &str) -> String {
        self.expanded(step).trim_start_matches(['@', '-', '+', ' ', '\t']).replace("$$", "$")
    }

    fn add(&mut self, targets: &[String], prerequisites: &[String], step: Option<&str>) {
        for target in targets.iter().filter(|target| !target.starts_with('.')) {
            self.default_goal.get_or_insert_with(|| target.clone());
            let rule = self.rules.entry(target.clone()).or_default();
            rule.prerequisites.extend_from_slice(prerequisites);
            rule.recipe.extend(step.map(str::to_owned));
        }
    }

    fn words(&self, text: &str) -> Vec<String> {
        self.expanded(text).split_whitespace().map(str::to_owned).collect()
    }

    fn expanded(&self, text: &str) -> String {
        let mut room = LONGEST_LINE;
        let mut value = |found: &Captures| {
            let value = found.get(1).and_then(|name| self.variables.get(name.as_str()));
            let fitting = value.filter(|value| value.len() <= room).inspect(|value| room -= value.len());
            fitting.map_or_else(|| found[0].to_owned(), String::clone)
        };
        (0..EXPANSIONS).fold(text.to_owned(), |text, _| REFERENCE.replace_all(&text, &mut value).into_owned())
    }
}
