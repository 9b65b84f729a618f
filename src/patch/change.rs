//! An applied patch as data: the files that it changes, its hunks, and digests that recognise it again.

use std::collections::BTreeSet;
use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices, group_diff_ops};

use crate::python;
use crate::run::{Digest, File, Place};

/// Gives the bytes of a regular file of the base tree.
pub type ReadFile<'a> = &'a (dyn Fn(&str) -> Option<Vec<u8>> + Sync);

/// The whole difference from the base tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patch {
    /// Sorted by path.
    pub changes: Vec<FileChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub path: String,
    /// Absent when the file is new.
    pub before: Option<File>,
    /// Absent when the file is deleted.
    pub after: Option<File>,
}

impl FileChange {
    /// Empty for a new file.
    pub fn old_bytes(&self) -> &[u8] {
        self.before.as_ref().map_or(&[], |file| &file.bytes)
    }

    /// Empty for a deleted file.
    pub fn new_bytes(&self) -> &[u8] {
        self.after.as_ref().map_or(&[], |file| &file.bytes)
    }
}

/// A run of changed lines, or all of a file that is new, deleted or changed only in its mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    /// In the patched file.
    pub place: Place,
    lines: Option<LineRanges>,
}

/// Lines of the old file and those that stand for them in the new, counted from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
struct LineRanges {
    old: Range<usize>,
    new: Range<usize>,
}

impl Patch {
    pub fn hunks(&self) -> Vec<Hunk> {
        self.changes.iter().flat_map(FileChange::hunks).collect()
    }

    /// How many lines it adds and removes.
    pub fn size(&self) -> usize {
        self.changes.iter().flat_map(FileChange::replaced).map(|lines| lines.old.len() + lines.new.len()).sum()
    }

    /// The patch with some of its own hunks taken back. It may be empty.
    pub fn without(&self, hunks: &[Hunk]) -> Patch {
        let changes = self.changes.iter().map(|change| change.without(hunks));
        Patch { changes: changes.filter(|change| change.before != change.after).collect() }
    }
}

impl FileChange {
    /// The lines that are added or changed, numbered in the patched file.
    pub fn new_lines(&self) -> BTreeSet<u32> {
        self.replaced().into_iter().flat_map(|lines| lines.new).map(|index| index as u32 + 1).collect()
    }

    /// The lines that are removed or changed, numbered in the file as it was.
    pub fn old_lines(&self) -> BTreeSet<u32> {
        self.replaced().into_iter().flat_map(|lines| lines.old).map(|index| index as u32 + 1).collect()
    }

    /// The same, with the line above each insertion.
    pub fn old_places(&self) -> Vec<u32> {
        let places = self.replaced().into_iter().flat_map(|it| (it.old.start + 1).min(it.old.end)..=it.old.end);
        places.map(|line| line as u32).collect()
    }

    fn hunks(&self) -> Vec<Hunk> {
        let hunk = |line: usize, lines| Hunk { place: Place { path: self.path.clone(), line: line as u32 }, lines };
        if self.before.is_none() || self.after.is_none() || self.old_bytes() == self.new_bytes() {
            return vec![hunk(1, None)];
        }
        let last_line = lines_of(self.new_bytes()).len().max(1);
        self.replaced().into_iter().map(|lines| hunk(last_line.min(lines.new.start + 1), Some(lines))).collect()
    }

    fn without(&self, hunks: &[Hunk]) -> FileChange {
        let own = hunks.iter().filter(|hunk| hunk.place.path == self.path);
        let after = match own.map(|hunk| hunk.lines.as_ref()).collect::<Option<Vec<_>>>() {
            Some(undone) => {
                self.after.as_ref().map(|file| File { mode: file.mode, bytes: self.bytes_without(&undone) })
            }
            None => self.before.clone(),
        };
        FileChange { path: self.path.clone(), before: self.before.clone(), after }
    }

    fn bytes_without(&self, undone: &[&LineRanges]) -> Vec<u8> {
        let (old, mut new) = (lines_of(self.old_bytes()), lines_of(self.new_bytes()));
        for lines in self.replaced().into_iter().rev().filter(|lines| undone.contains(&lines)) {
            new.splice(lines.new, old[lines.old].iter().copied());
        }
        new.concat()
    }

    fn replaced(&self) -> Vec<LineRanges> {
        let (old, new) = (lines_of(self.old_bytes()), lines_of(self.new_bytes()));
        let mut runs: Vec<LineRanges> = Vec::new();
        let (mut old_at, mut new_at) = (0, 0);
        for step in capture_diff_slices(Algorithm::Myers, &old, &new) {
            let (old_end, new_end) = (old_at + step.old_range().len(), new_at + step.new_range().len());
            if step.tag() != DiffTag::Equal {
                runs.push(LineRanges { old: old_at..old_end, new: new_at..new_end });
            }
            (old_at, new_at) = (old_end, new_end);
        }
        runs
    }
}

fn lines_of(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Enough to tell the same edit in two places apart.
const CONTEXT_LINES: usize = 1;

impl Patch {
    /// The same for two patches whose Python differs only in layout.
    pub fn shape(&self) -> Digest {
        let of_change = |change: &FileChange| {
            let of_file = |file: &File| {
                let is_python = python::is_python(&change.path, &file.bytes);
                let syntax = is_python.then(|| python::shape_of(&python::decode(&file.bytes))).flatten();
                (file.mode, syntax.ok_or_else(|| Digest::of(&file.bytes).to_string()))
            };
            let after = change.after.as_ref().map(of_file);
            (after != change.before.as_ref().map(of_file)).then(|| format!("{:?} {after:?}", change.path))
        };
        Digest::of(self.changes.iter().filter_map(of_change).collect::<String>())
    }

    /// The same for the same edit, even after the lines around it have moved.
    pub fn fingerprint(&self) -> Digest {
        let mut edits = Vec::new();
        for change in &self.changes {
            let mode = change.after.as_ref().map_or("deleted", |file| file.mode.octal());
            edits.extend(format!("{mode} {}\0", change.path).bytes());
            let [old, new] = [change.old_bytes(), change.new_bytes()]
                .map(|bytes| bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end).collect::<Vec<_>>());
            let hunks = group_diff_ops(capture_diff_slices(Algorithm::Myers, &old, &new), CONTEXT_LINES);
            for op in hunks.iter().flatten() {
                edits.extend([old[op.old_range()].join(&b'\n'), new[op.new_range()].join(&b'\n'), Vec::new()].join(&0));
            }
        }
        Digest::of(edits)
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::run::FileMode;

    fn of(before: &str, after: &str) -> Digest {
        let [before, after] = [before, after].map(|text| Some(File { mode: FileMode::Regular, bytes: text.into() }));
        Patch { changes: vec![FileChange { path: "a.py".into(), before, after }] }.fingerprint()
    }

    #[test]
    fn an_edit_is_the_same_in_a_file_that_has_grown_but_not_in_another_place() {
        let edit = of("a\nx = 1\nb\nx = 1\nc\n", "a\nx = 2\nb\nx = 1\nc\n");
        assert_eq!(edit, of("new\na\nx = 1\nb\nx = 1\nd\n", "new\na\nx = 2  \nb\nx = 1\nd\n"));
        assert_ne!(edit, of("a\nx = 1\nb\nx = 1\nc\n", "a\nx = 1\nb\nx = 2\nc\n"));
        assert_ne!(edit, of("a\nx = 1\nb\nx = 1\nc\n", "a\nx = 3\nb\nx = 1\nc\n"));
    }
}
