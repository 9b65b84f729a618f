//! The hunks of a patch that tests could be expected to reach: a rename is one, and prose is none.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use similar::TextDiff;

use crate::patch::{FileChange, Patch};
use crate::pattern::pattern;
use crate::python;
use crate::run::{File, Place};

/// As in git.
const MIN_RENAME_SIMILARITY: f32 = 0.5;

/// Of a deleted and an added file. With more, only an unchanged file counts as renamed.
const MAX_PAIRS_COMPARED: usize = 100;

/// Documentation, changelogs, type stubs and a package's metadata.
static PROSE_FILE: LazyLock<Regex> = LazyLock::new(|| {
    let names = [
        r"[^/]+\.(?:md|mdx|markdown|rst|adoc|cff|pyi|d\.ts)|py\.typed|pyproject\.toml|setup\.cfg",
        r"(?:readme|change[-_]?log|changes|history|news|release[-_]?notes|authors|contributors)(?:\.txt)?",
        r"(?:licen[cs]e|notice|version)(?:\.txt)?",
        r"(?:changelog|changes|news)\.d/.+|(?:newsfragments|\.changeset)/.+",
    ];
    pattern(&format!(r"(?i)(?:\A|/)(?:{})\z|\A(?:docs?|changelogs?|news|release[-_]?notes)/", names.join("|")))
});

/// Such as `__version__ = "1.2.0"`, `"version": "1.2.0",` or `VERSION = (1, 2, 0)`.
static VERSION_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let name = r#"(?:\s*"version"|\s*version|_*(?:version|release)(?:_info|_tuple)?_*)"#;
    pattern(&format!(r#"(?i)\A{name}\s*(?::\s*\w+\s*=|[:=])\s*(?:["']v?\d+\.\d[\w.+-]*["']|\(\d+, ?\d[^)]*\)),?\s*\z"#))
});

/// In a language other than Python.
static COMMENT_LINE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\A\s*(?://|/\*.*\*/\s*\z|/?\*+/?\s*\z|\* |# |-- |\z)"));

pub struct CodeHunk {
    /// In the patched file.
    pub place: Place,
    /// The lines that it adds or changes; none for a rename or a removal.
    pub new_lines: BTreeSet<u32>,
    pub is_rename: bool,
    /// The whole patch but for this hunk.
    pub reverted: Patch,
}

pub fn code_hunks(fix: &Patch) -> Vec<CodeHunk> {
    let (renames, mut hunks) = (renames(fix), Vec::new());
    let is_renamed_away = |change: &FileChange| renames.iter().any(|(from, _)| from.path == change.path);
    for change in fix.changes.iter().filter(|it| !PROSE_FILE.is_match(&it.path) && !is_renamed_away(it)) {
        let source = renames.iter().find(|(_, to)| to.path == change.path).map(|(from, _)| *from);
        if let Some(source) = source {
            let others = fix.changes.iter().filter(|it| it.path != source.path && it.path != change.path);
            let (place, reverted) =
                (Place { path: change.path.clone(), line: 1 }, Patch { changes: others.cloned().collect() });
            hunks.push(CodeHunk { place, new_lines: BTreeSet::new(), is_rename: true, reverted });
        }
        let before = &source.unwrap_or(change).before;
        if *before == change.after {
            continue;
        }
        let edits = Patch { changes: vec![FileChange { before: before.clone(), ..change.clone() }] };
        for hunk in edits.hunks() {
            let rest = edits.without(std::slice::from_ref(&hunk)).changes.pop();
            let alone = FileChange { before: rest.map_or_else(|| before.clone(), |rest| rest.after), ..change.clone() };
            if !is_prose(&alone) {
                let (new_lines, reverted) = (alone.new_lines(), with_file(fix, &change.path, alone.before));
                hunks.push(CodeHunk { place: hunk.place, new_lines, is_rename: false, reverted });
            }
        }
    }
    hunks
}

/// The patch with another version of one of its files.
pub fn with_file(fix: &Patch, path: &str, file: Option<File>) -> Patch {
    let mut changes = fix.changes.clone();
    changes.iter_mut().filter(|change| change.path == path).for_each(|change| change.after.clone_from(&file));
    changes.retain(|change| change.before != change.after);
    Patch { changes }
}

/// Each deleted file with the added file that is most like it.
fn renames(fix: &Patch) -> Vec<(&FileChange, &FileChange)> {
    let deleted: Vec<_> = fix.changes.iter().filter(|change| change.after.is_none()).collect();
    let mut added: Vec<_> = fix.changes.iter().filter(|change| change.before.is_none()).collect();
    let compares_lines = deleted.len() * added.len() <= MAX_PAIRS_COMPARED;
    let similarity = |from: &FileChange, to: &FileChange| match (from.old_bytes(), to.new_bytes()) {
        (old, new) if old == new => 1.0,
        (old, new) if compares_lines => TextDiff::from_lines(&*python::decode(old), &*python::decode(new)).ratio(),
        _ => 0.0,
    };
    let mut renames = Vec::new();
    for from in deleted {
        let best = added.iter().map(|to| similarity(from, to)).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((at, _)) = best.filter(|(_, similarity)| *similarity >= MIN_RENAME_SIMILARITY) {
            renames.push((from, added.remove(at)));
        }
    }
    renames
}

/// Whether only comments, docstrings, `pass` or a version number differ.
fn is_prose(change: &FileChange) -> bool {
    let (Some(before), Some(after)) = (&change.before, &change.after) else { return false };
    let (old, new) = (python::decode(&before.bytes), python::decode(&after.bytes));
    let diff = TextDiff::from_lines(&*old, &*new);
    let changed = diff.iter_all_changes().filter(|line| line.tag() != similar::ChangeTag::Equal);
    let changed: Vec<&str> = changed.map(|line| line.value()).collect();
    match python::is_python(&change.path, &after.bytes) {
        // The file's mode is all that changed.
        _ if changed.is_empty() => false,
        true if changed.iter().all(|line| matches!(line.trim(), "" | "pass")) => true,
        true => python::has_same_code(&old, &new) || changed.iter().all(|line| is_version_in_python(line)),
        false => changed.iter().all(|line| COMMENT_LINE.is_match(line) || VERSION_LINE.is_match(line)),
    }
}

/// Inside a function or a class, it is the program's own data.
fn is_version_in_python(line: &str) -> bool {
    VERSION_LINE.is_match(line) && !line.starts_with([' ', '\t'])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::FileMode;

    /// An empty text stands for no file.
    fn patch(files: &[(&str, &str, &str)]) -> Patch {
        let file = |text: &str| (!text.is_empty()).then(|| File { mode: FileMode::Regular, bytes: text.into() });
        let change = |&(path, old, new): &(&str, &str, &str)| FileChange {
            path: path.into(),
            before: file(old),
            after: file(new),
        };
        Patch { changes: files.iter().map(change).collect() }
    }

    fn places(fix: &Patch) -> Vec<String> {
        code_hunks(fix).iter().map(|hunk| format!("{}:{}", hunk.place.path, hunk.place.line)).collect()
    }

    #[test]
    fn prose_is_no_hunk_wherever_it_stands() {
        let old = "__version__ = '1.0'\n\n\ndef f(x):\n    y = 1\n    z = 2\n    w = 3\n    return x - 1\n";
        let new = "__version__ = '1.1'\n\n\ndef f(x):\n    \"\"\"Adds.\"\"\"\n    y = 1\n    z = 2  # Why.\n    w = 3\n    return x + 1\n";
        let fix = patch(&[
            ("CHANGES", "a\n", "b\n"),
            ("changelog.d/12.bugfix", "", "Fixed.\n"),
            ("docs/conf.py", "a = 1\n", "a = 2\n"),
            ("lib.rs", "// Old.\nfn f() {}\n", "/// New.\nfn f() {}\n"),
            ("m.py", old, new),
            ("m.pyi", "def f() -> int: ...\n", "def f(x: int) -> int: ...\n"),
            ("package.json", "{\n  \"version\": \"1.0.0\",\n}\n", "{\n  \"version\": \"1.0.1\",\n}\n"),
        ]);
        assert_eq!(places(&fix), ["m.py:9"]);
    }

    #[test]
    fn data_and_code_that_resemble_prose_count() {
        for file in [
            ("words.txt", "a\n", "b\n"),
            ("m.py", "def f():\n    version = '1.0'\n", "def f():\n    version = '1.1'\n"),
            ("m.py", "class C:\n    a: int\n", "class C:\n    a: str\n"),
            ("m.py", "SQL = \"\"\"\n# a\n\"\"\"\n", "SQL = \"\"\"\n# b\n\"\"\"\n"),
            ("m.c", "#define A 1\n", "#define A 2\n"),
            ("m.c", "*p = 1;\n", "*p = 2;\n"),
        ] {
            assert_eq!(places(&patch(&[file])).len(), 1, "{file:?}");
        }
    }

    #[test]
    fn a_rename_is_one_hunk_and_only_its_edits_are_new_lines() {
        let (old, new) = ("a = 1\nb = 2\nc = 3\n", "a = 1\nb = 5\nc = 3\n");
        let plain = code_hunks(&patch(&[("new.py", "", old), ("old.py", old, "")]));
        assert!(matches!(&plain[..], [hunk] if hunk.new_lines.is_empty() && hunk.reverted.changes.is_empty()));

        let edited = code_hunks(&patch(&[("new.py", "", new), ("old.py", old, "")]));
        assert_eq!(
            edited.iter().map(|hunk| Vec::from_iter(hunk.new_lines.clone())).collect::<Vec<_>>(),
            [vec![], vec![2]]
        );
        assert_eq!(edited[1].reverted, patch(&[("new.py", "", old), ("old.py", old, "")]));
    }
}
