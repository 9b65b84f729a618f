//! Grappy's own bare copies of a repository. No sandbox ever sees one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use base64::Engine as _;
use jiff::Timestamp;
use reqwest::Url;
use secrecy::{ExposeSecret as _, SecretString};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::command::{Git, GitCommand, records};
use super::lfs::{LfsFiles, LfsSource};
use super::limits::TreeSize;
use super::sandbox_repo::SandboxRepos;
use crate::config::RepoSettings;
use crate::run::{Diagnostic, File, FileMode, Listing, ObjectId, TreeEntry};

/// A checkout holds the committed bytes exactly, whatever `.gitattributes` asks for.
const NO_CONVERSIONS: &str = "* -text -filter -ident -working-tree-encoding\n";

const MAX_SUBMODULES: usize = 200;

/// A few new commits on an old one do not make its code new.
const DATED_COMMITS: usize = 10;

#[derive(Clone, Debug)]
pub enum Remote {
    Local(PathBuf),
    Http { url: String, token: SecretString },
}

/// The nearest tag behind a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NearestTag {
    pub tag: String,
    pub distance: u32,
}

/// One commit, with its submodules.
pub struct Repo {
    program: Git,
    git: GitCommand,
    remote: Remote,
    /// Each submodule's commit by its path, with `None` for one that could not be had.
    submodules: Vec<(String, Option<ObjectId>)>,
    commit: ObjectId,
    /// A repository that has the commits before this one.
    history: OnceCell<GitCommand>,
    dir: TempDir,
}

impl Repo {
    pub async fn open(program: &Git, remote: &Remote, commit: &ObjectId, scratch: &Path) -> Result<Self> {
        let dir = new_dir_in(scratch).await?;
        let git = init(program, dir.path(), commit).await?;
        let mut repo = Self {
            program: program.clone(),
            git,
            remote: remote.clone(),
            submodules: Vec::new(),
            commit: commit.clone(),
            history: OnceCell::new(),
            dir,
        };
        repo.import(remote, commit).await?;
        let mut size = TreeSize::default();
        size.add(&repo.listing(commit).await?)?;
        repo.submodules = repo.import_submodules(commit).await?;
        for submodule in repo.submodules.iter().filter_map(|(_, commit)| commit.as_ref()) {
            size.add(&repo.listing(submodule).await?)?;
        }
        Ok(repo)
    }

    /// A local repository's objects are borrowed where they lie; a server's are fetched.
    async fn import(&self, remote: &Remote, commit: &ObjectId) -> Result<()> {
        match remote {
            Remote::Local(path) => {
                let args = ["rev-parse", "--path-format=absolute", "--git-path", "objects"];
                let objects = self.program.for_work_tree(path).line(&args).await?;
                let alternates = self.dir.path().join("objects/info/alternates");
                let borrowed = tokio::fs::read_to_string(&alternates).await.unwrap_or_default();
                tokio::fs::write(&alternates, format!("{borrowed}{objects}\n")).await?;
                let found = self.tree_of(commit).await;
                found.map(drop).with_context(|| format!("{} has no commit {commit}", path.display()))
            }
            Remote::Http { url, token } => {
                authorized(&self.git, token).fetch(&["--no-tags", "--depth=1", "--", url, commit.as_str()]).await
            }
        }
    }

    /// One more commit from the same remote, without its submodules.
    pub async fn fetch(&self, commit: &ObjectId) -> Result<()> {
        if self.tree_of(commit).await.is_ok() { Ok(()) } else { self.import(&self.remote, commit).await }
    }

    /// Those of any commit of the remote.
    pub async fn settings_at(&self, commit: &ObjectId) -> Result<Result<RepoSettings, Diagnostic>> {
        self.fetch(commit).await?;
        let listing = self.listing(commit).await?;
        let entries = RepoSettings::FILES.into_iter().filter_map(|path| Some((path, listing.get(path)?)));
        let readable = entries.filter(|(_, entry)| entry.mode.is_file() && entry.size <= RepoSettings::MAX_FILE_BYTES);
        let (paths, ids): (Vec<_>, Vec<_>) = readable.map(|(path, entry)| (path, entry.id.clone())).unzip();
        let files: BTreeMap<_, _> = paths.into_iter().zip(self.blobs(&ids).await?).collect();
        Ok(RepoSettings::read(&listing, &|path| files.get(path).cloned()))
    }

    pub async fn tree_of(&self, commit: &ObjectId) -> Result<ObjectId> {
        self.git.object(&format!("{commit}^{{tree}}")).await
    }

    pub async fn listing(&self, tree: &ObjectId) -> Result<Listing> {
        self.git.listing(tree).await
    }

    pub async fn blobs(&self, ids: &[ObjectId]) -> Result<Vec<Vec<u8>>> {
        self.git.blobs(ids).await
    }

    pub async fn write_tree(&self, on: &ObjectId, files: &BTreeMap<String, Option<File>>) -> Result<ObjectId> {
        self.git.write_tree(on, files).await
    }

    pub async fn tree_with(&self, on: &ObjectId, entries: &BTreeMap<&str, Option<TreeEntry>>) -> Result<ObjectId> {
        self.git.tree_with(on, entries).await
    }

    /// Byte-exact for `git apply`.
    pub async fn diff(&self, from: &ObjectId, to: &ObjectId) -> Result<Vec<u8>> {
        self.git.bytes(&["diff-tree", "-p", "--binary", "--no-renames", from.as_str(), to.as_str()]).await
    }

    /// With the base commit's submodules, and with no `.git`.
    pub async fn checkout(&self, tree: &ObjectId, into: &Path) -> Result<()> {
        let into = std::path::absolute(into)?;
        self.git.checkout(tree, &into).await?;
        self.check_out_submodules(&into).await
    }

    async fn check_out_submodules(&self, into: &Path) -> Result<()> {
        for (path, commit) in &self.submodules {
            if let Some(commit) = commit {
                self.git.checkout(commit, &into.join(path)).await?;
            }
        }
        Ok(())
    }

    pub fn missing_submodules(&self) -> impl Iterator<Item = &str> {
        self.submodules.iter().filter(|(_, commit)| commit.is_none()).map(|(path, _)| path.as_str())
    }

    /// Each submodule by its path, outermost first, with its commit if that could be had.
    async fn import_submodules(&self, commit: &ObjectId) -> Result<Vec<(String, Option<ObjectId>)>> {
        let mut found = Vec::new();
        let mut parents = vec![(String::new(), self.remote.clone(), commit.clone())];
        while let Some((prefix, remote, commit)) = parents.pop() {
            for (path, url) in self.declared_submodules(&commit).await {
                let Some(pinned) = self.pinned_commit(&commit, &path).await? else { continue };
                let full_path = format!("{prefix}{path}");
                match remote_of(&remote, &path, &url).filter(|_| found.len() < MAX_SUBMODULES) {
                    Some(remote) if self.import(&remote, &pinned).await.is_ok() => {
                        parents.push((format!("{full_path}/"), remote, pinned.clone()));
                        found.push((full_path, Some(pinned)));
                    }
                    _ => found.push((full_path, None)),
                }
            }
        }
        Ok(found)
    }

    /// The paths and URLs in `.gitmodules`. Git fails when there is no such file.
    async fn declared_submodules(&self, commit: &ObjectId) -> Vec<(String, String)> {
        let args = ["config", "-z", "--list", "--no-includes", "--blob", &format!("{commit}:.gitmodules")];
        let output = self.git.bytes(&args).await.unwrap_or_default();
        let settings: Vec<String> = records(&output).collect();
        let value = |key: &str| settings.iter().find_map(|line| line.strip_prefix(key)?.strip_prefix('\n'));
        let submodule = |line: &String| {
            let (key, path) = line.split_once('\n')?;
            Some((path.to_owned(), value(&format!("{}.url", key.strip_suffix(".path")?))?.to_owned()))
        };
        settings.iter().filter_map(submodule).collect()
    }

    /// Only a path that the tree itself lists as a submodule is one, so none can lead out of it.
    async fn pinned_commit(&self, commit: &ObjectId, path: &str) -> Result<Option<ObjectId>> {
        let entry = self.listing(commit).await?.remove(path);
        Ok(entry.filter(|entry| entry.mode == FileMode::Submodule).map(|entry| entry.id))
    }

    async fn history(&self) -> Result<&GitCommand> {
        let open = || async {
            Ok(match &self.remote {
                Remote::Local(path) => self.program.for_work_tree(path),
                Remote::Http { url, token } => {
                    // Commits and tags alone, apart from the shallow copy.
                    let history = init(&self.program, &self.dir.path().join("history"), &self.commit).await?;
                    let args = ["--filter=tree:0", "--", url, &format!("{}:refs/heads/base", self.commit)];
                    authorized(&history, token).fetch(&args).await?;
                    history
                }
            })
        };
        self.history.get_or_try_init(open).await
    }

    /// A record in this format for the commit and each of its first parents, newest first.
    async fn log(&self, format: &str, max_count: usize) -> Result<Vec<String>> {
        let (format, count) = (format!("--format={format}"), format!("--max-count={max_count}"));
        let args = ["log", "-z", "--first-parent", "--no-show-signature", &format, &count, self.commit.as_str()];
        Ok(records(&self.history().await?.bytes(&args).await?).collect())
    }

    /// The commit and its first parents, newest first, each with its subject.
    pub async fn first_parents(&self, max_count: usize) -> Result<Vec<(ObjectId, String)>> {
        let read =
            |record: String| record.split_once(' ').and_then(|(id, subject)| Some((id.parse().ok()?, subject.into())));
        Ok(self.log("%H %s", max_count).await?.into_iter().filter_map(read).collect())
    }

    async fn latest_dates(&self) -> Result<Vec<Timestamp>> {
        let dates = self.log("%ct", DATED_COMMITS).await?;
        Ok(dates.iter().filter_map(|date| Timestamp::from_second(date.parse().ok()?).ok()).collect())
    }

    pub async fn nearest_tag(&self) -> Result<Option<NearestTag>> {
        let args = ["describe", "--tags", "--long", "--always", "--match", "*[0-9]*", self.commit.as_str()];
        let described = self.history().await?.line(&args).await?;
        let [_, distance, tag] = described.rsplitn(3, '-').collect::<Vec<_>>()[..] else { return Ok(None) };
        Ok(Some(NearestTag { tag: tag.to_owned(), distance: distance.parse()? }))
    }
}

/// Makes the checkouts that tests run in, which have what a clone would: a `.git`, and the contents of Git LFS.
pub struct TestCheckouts {
    repo: Arc<Repo>,
    own_repos: SandboxRepos,
    lfs: LfsFiles,
    /// Of the commit and the last few before it, newest first.
    pub dates: Vec<Timestamp>,
    pub nearest_tag: Option<NearestTag>,
}

impl TestCheckouts {
    /// `tree` is the commit's, with any supplied tests in it.
    pub async fn new(repo: Arc<Repo>, tree: &ObjectId, listing: &Listing) -> Result<Self> {
        let dir = repo.dir.path();
        let (dates, nearest_tag, lfs) = tokio::try_join!(
            repo.latest_dates(),
            repo.nearest_tag(),
            LfsFiles::of(&repo.git, listing, dir.join("lfs"))
        )?;
        if !lfs.missing().is_empty() {
            let source = match &repo.remote {
                Remote::Http { url, token } => LfsSource::Server { url, token },
                Remote::Local(path) => {
                    let args = ["rev-parse", "--path-format=absolute", "--git-common-dir"];
                    LfsSource::Directory(
                        Path::new(&repo.program.for_work_tree(path).line(&args).await?).join("lfs/objects"),
                    )
                }
            };
            // The tests may not need them, and the evidence names those that are missing.
            if let Err(error) = lfs.fetch(source).await {
                tracing::warn!(error = format!("{error:#}"), "could not fetch the files of Git LFS");
            }
        }
        let date = dates.first().copied().unwrap_or_else(Timestamp::now);
        let own_repos = SandboxRepos::new(&repo.git, dir.join("sandbox"), (tree, listing), date);
        Ok(Self { repo, own_repos, lfs, dates, nearest_tag })
    }

    pub async fn checkout(&self, tree: &ObjectId, into: &Path) -> Result<()> {
        let (into, tag) = (std::path::absolute(into)?, self.nearest_tag.as_ref().map(|it| it.tag.as_str()));
        self.own_repos.checkout(tree, tag, &into).await?;
        self.repo.check_out_submodules(&into).await?;
        self.lfs.put_into(&into).await
    }

    pub fn missing_lfs_files(&self) -> Vec<&String> {
        self.lfs.missing()
    }
}

/// A commit or a tag of a repository that needs no credentials. A branch is refused, since it moves.
pub async fn check_out_public(
    program: &Git,
    url: &str,
    revision: &str,
    scratch: &Path,
    into: &Path,
) -> Result<ObjectId> {
    let commit = match revision.parse() {
        Ok(commit) => commit,
        Err(_) => {
            let dir = new_dir_in(scratch).await?;
            let git = init(program, dir.path(), &"0".repeat(40).parse()?).await?;
            git.fetch(&["--filter=tree:0", "--", url, "refs/heads/*:refs/branches/*", "refs/tags/*:refs/tags/*"])
                .await?;
            git.object(&format!("{revision}^{{commit}}"))
                .await
                .with_context(|| format!("`{revision}` is no commit or tag"))?
        }
    };
    let remote = Remote::Http { url: url.to_owned(), token: "".into() };
    Repo::open(program, &remote, &commit, scratch).await?.checkout(&commit, into).await.map(|()| commit)
}

/// A server's commits without their files: enough to find one by name, and to see where two parted.
pub struct CommitHistory {
    git: GitCommand,
    url: String,
    _dir: TempDir,
}

impl CommitHistory {
    /// With all that leads up to `commit`.
    pub async fn of(commit: &ObjectId, program: &Git, url: &str, token: &SecretString, scratch: &Path) -> Result<Self> {
        let dir = new_dir_in(scratch).await?;
        let git = authorized(&init(program, dir.path(), commit).await?, token);
        let history = Self { git, url: url.to_owned(), _dir: dir };
        history.add(commit).await?;
        Ok(history)
    }

    pub async fn add(&self, commit: &ObjectId) -> Result<()> {
        self.fetch(&[&format!("{commit}:refs/added/{commit}")]).await
    }

    /// Adds every branch and tag, and gives their names.
    pub async fn add_all(&self) -> Result<Vec<String>> {
        self.fetch(&["refs/heads/*:refs/heads/*", "refs/tags/*:refs/tags/*"]).await?;
        let names = self.git.line(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads", "refs/tags"]).await?;
        Ok(names.lines().map(str::to_owned).collect())
    }

    /// By anything that git takes for one. A whole id is asked of the server, since no branch may lead to it.
    pub async fn commit(&self, name: &str) -> Option<ObjectId> {
        if let Ok(commit) = name.parse() {
            self.add(&commit).await.ok()?;
        }
        self.git.object(&format!("{name}^{{commit}}")).await.ok()
    }

    /// `None` if they have no history in common.
    pub async fn merge_base(&self, one: &ObjectId, other: &ObjectId) -> Option<ObjectId> {
        self.git.merge_base(one, other).await
    }

    /// The name that the commit gives, which nobody has checked.
    pub async fn author_of(&self, commit: &ObjectId) -> Result<String> {
        self.git.line(&["log", "--max-count=1", "--no-mailmap", "--format=%an", commit.as_str()]).await
    }

    async fn fetch(&self, refspecs: &[&str]) -> Result<()> {
        self.git.fetch(&[&["--no-tags", "--filter=tree:0", "--", &self.url], refspecs].concat()).await
    }
}

/// A repository may not send Grappy, or its token, to another host.
fn remote_of(parent: &Remote, path: &str, url: &str) -> Option<Remote> {
    match parent {
        Remote::Local(dir) => Some(Remote::Local(dir.join(path))),
        Remote::Http { url: parent_url, token } => {
            let base = Url::parse(&format!("{parent_url}/")).ok()?;
            let over_ssh = url.strip_prefix(&format!("git@{}:", base.host_str()?));
            let url = base.join(&over_ssh.map_or(url.to_owned(), |path| format!("/{path}"))).ok()?;
            (url.origin() == base.origin()).then(|| Remote::Http { url: url.into(), token: token.clone() })
        }
    }
}

async fn init(program: &Git, dir: &Path, commit: &ObjectId) -> Result<GitCommand> {
    tokio::fs::create_dir_all(dir.join("info")).await?;
    tokio::fs::write(dir.join("info/attributes"), NO_CONVERSIONS).await?;
    let git = program.for_own_repo(dir);
    let format = if commit.as_str().len() == 40 { "--object-format=sha1" } else { "--object-format=sha256" };
    git.bytes(&["init", "--quiet", "--bare", "--template=", format]).await?;
    Ok(git)
}

/// The token travels in the environment, since anyone on the machine can read a process's arguments.
fn authorized(git: &GitCommand, token: &SecretString) -> GitCommand {
    if token.expose_secret().is_empty() {
        return git.clone();
    }
    let credentials = base64::prelude::BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()));
    (git.clone())
        .with_var("GIT_CONFIG_COUNT", "1")
        .with_var("GIT_CONFIG_KEY_0", "http.extraHeader")
        .with_var("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {credentials}"))
}

async fn new_dir_in(scratch: &Path) -> Result<TempDir> {
    tokio::fs::create_dir_all(scratch).await?;
    Ok(tempfile::Builder::new().prefix("git-").tempdir_in(std::path::absolute(scratch)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(url: &str) -> Option<String> {
        let parent = Remote::Http { url: "https://github.example/acme/shop.git".into(), token: "token".into() };
        match remote_of(&parent, "vendor", url)? {
            Remote::Http { url, .. } => Some(url),
            Remote::Local(_) => None,
        }
    }

    #[test]
    fn submodules_are_fetched_from_the_same_server_only() {
        let sibling = Some("https://github.example/acme/data.git".to_owned());
        assert_eq!(resolved("../data.git"), sibling);
        assert_eq!(resolved("git@github.example:acme/data.git"), sibling);
        assert_eq!(resolved("https://elsewhere.example/acme/data.git"), None);
        assert_eq!(resolved("file:///srv/data.git"), None);
    }
}
