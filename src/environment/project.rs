//! The repository's own part of an environment: its build, and its set-up commands.
//!
//! Both run on a copy of the tree. Only the files that they add are kept, so what is tested is what git holds.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pep440_rs::Version;
use pep508_rs::PackageName;
use regex::Regex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::build::{BuildJob, BuildOutput, BuildProduct, run_backend};
use super::cache::{CacheDir, Layer};
use super::context::{BuildContext, EnvironmentRequest, SITE_PACKAGES, Venv, workspace_mount};
use super::declared::{BuildSystem, InstallPlan, PackageSources, ProjectLayout, RepoFiles, WheelMetadata};
use super::error::{SetupError, tail};
use super::files;
use super::packages::PackageInstaller;
use crate::config::{IN_SETTINGS, Network, RepoSettings};
use crate::git::NearestTag;
use crate::paths::{join, resolve};
use crate::pattern::pattern;
use crate::run::{Code, Diagnostic};
use crate::sandbox::Finished;

/// In a layer, the files that belong in a workspace.
pub const GENERATED: &str = "generated";

pub const MAX_KEPT_BYTES: u64 = 2 << 30;

pub struct ProjectBuilder {
    pub dir: String,
    pub settings: RepoSettings,
    system: Option<BuildSystem>,
    version: TagVersion,
    /// All that its layers depend on, besides the build context.
    identity: String,
    shareable: bool,
    /// Of what its build requires.
    sources: PackageSources,
}

#[derive(Serialize, Deserialize)]
pub struct ProjectBuild {
    pub metadata: WheelMetadata,
    pub roots: Vec<String>,
    pub built_in: String,
    pub notes: Vec<String>,
    /// See [`BuildJob::undeclared`].
    pub undeclared: Vec<String>,
}

impl ProjectBuild {
    pub fn name_and_version(&self) -> (String, String) {
        let WheelMetadata { name, version, .. } = &self.metadata;
        (name.parse::<PackageName>().map_or_else(|_| name.clone(), |name| name.to_string()), version.clone())
    }
}

impl ProjectBuilder {
    pub fn new(layout: &ProjectLayout, tree: RepoFiles, wanted: &EnvironmentRequest, sources: PackageSources) -> Self {
        let build_files = ["pyproject.toml", "setup.cfg", "setup.py"].map(|name| tree.text(&join(&layout.dir, name)));
        let build_files: String = build_files.into_iter().flatten().collect();
        let version = TagVersion::new(wanted.description, &build_files, tree.has(&join(&layout.dir, "PKG-INFO")));
        let RepoSettings { env, network, setup, .. } = wanted.settings;
        let identity =
            format!("{:?}", (wanted.repo_key, wanted.tree.as_str(), &layout.dir, &version, env, network, setup));
        let (dir, settings, system) = (layout.dir.clone(), wanted.settings.clone(), layout.build.clone());
        Self { dir, settings, system, version, identity, shareable: wanted.shareable, sources }
    }

    /// Nothing if the project runs from its tree. `unbuilt_plan` says what it would need then.
    pub async fn build(
        &self,
        context: &BuildContext,
        tree_dir: &Path,
        unbuilt_plan: impl FnOnce() -> Result<InstallPlan, Diagnostic>,
    ) -> Result<Option<Layer<ProjectBuild>>, SetupError> {
        let Some(system) = &self.system else { return Ok(None) };
        let fill = |dir: PathBuf| async move {
            let needed = unbuilt_plan().map(|plan| plan.request.needed.0).unwrap_or_default();
            let undeclared: Vec<String> = needed.values().map(ToString::to_string).collect();
            let copy = copy_of(context, tree_dir).await?;
            let BuildOutput { directory, report } =
                self.run_backend(context, system, &copy.path(), &undeclared).await?;
            keep_new_files(&directory.path().join(SITE_PACKAGES), None, &dir.join(SITE_PACKAGES)).await?;
            keep_new_files(&copy.path(), Some(tree_dir), &dir.join(GENERATED)).await?;
            Ok(ProjectBuild {
                roots: report.roots.iter().filter_map(|root| resolve("", root)).collect(),
                built_in: context.sandbox.path_of(&workspace_mount(&copy.path())).to_string_lossy().into_owned(),
                notes: self.version.note(&report.metadata.version).into_iter().collect(),
                metadata: report.metadata,
                undeclared,
            })
        };
        self.layer(context, "build", "", fill).await.map(Some)
    }

    /// The same build again, on a changed tree.
    pub async fn rebuild(
        &self,
        context: &BuildContext,
        workspace: &Path,
        first: &ProjectBuild,
    ) -> Result<(), SetupError> {
        let Some(system) = &self.system else { return Ok(()) };
        self.run_backend(context, system, workspace, &first.undeclared).await.map(drop)
    }

    pub async fn run_setup(&self, venv: &Venv<'_>, workspace: &Path) -> Result<(), SetupError> {
        for line in &self.settings.setup {
            let mut command = venv.python(workspace, &self.dir);
            command.program = "/bin/sh".into();
            command.args = vec!["-ec".to_owned(), line.clone()];
            command.env.extend(self.settings.env.clone());
            command.network = self.settings.network != Network::Never;
            check_setup(line, &venv.context.run(&command).await?, self.settings.network)?;
        }
        Ok(())
    }

    pub async fn layer<T, F>(
        &self,
        context: &BuildContext,
        kind: &str,
        more_inputs: &str,
        fill: impl FnOnce(PathBuf) -> F,
    ) -> Result<Layer<T>, SetupError>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, SetupError>>,
    {
        context.cache.layer(kind, &[&context.identity(), &self.identity, more_inputs], self.shareable, fill).await
    }

    async fn run_backend(
        &self,
        context: &BuildContext,
        system: &BuildSystem,
        workspace: &Path,
        undeclared: &[String],
    ) -> Result<BuildOutput, SetupError> {
        let installer = PackageInstaller::new(context, self.sources.clone());
        let job = BuildJob {
            env: self.version.variables.clone().into_iter().chain(self.settings.env.clone()).collect(),
            network: self.settings.network != Network::Never,
            git_tag: self.version.git_tag.as_deref(),
            undeclared,
            ..BuildJob::new(system, &self.dir, BuildProduct::Install, &installer)
        };
        let from_tree = format!("or run the project from its tree with `install = false` {IN_SETTINGS}.");
        let cause = match run_backend(context, &job, workspace).await {
            Ok(Ok(built)) => return Ok(built),
            Ok(Err(output)) => Diagnostic::new(
                Code::BuildFailed,
                format!("Building the project with `{}` failed.", system.backend),
                format!("Fix the build, {from_tree}{}", self.settings.network.advice()),
            )
            .with_detail(output),
            Err(SetupError::Project(cause)) if cause.detail.is_some() => Diagnostic {
                cause: format!("The project cannot be built. {}", cause.cause),
                next_step: Some(format!("Correct `requires` under `[build-system]`, {from_tree}")),
                ..cause
            },
            Err(error) => return Err(error),
        };
        Err(cause.into())
    }
}

pub fn check_setup(line: &str, finished: &Finished, network: Network) -> Result<(), Diagnostic> {
    if finished.exit_code == 0 {
        return Ok(());
    }
    let cause = format!("The set-up command `{line}` failed with exit code {}.", finished.exit_code);
    let next_step = format!("Correct the `setup` setting.{}", network.advice());
    Err(Diagnostic::new(Code::BuildFailed, cause, next_step).with_detail(tail(&finished.output)))
}

pub fn too_much_kept() -> SetupError {
    let cause = format!("The project's set-up made more than {} GiB of files.", MAX_KEPT_BYTES >> 30);
    Diagnostic::new(Code::SetupLimit, cause, "Have it remove what the tests do not need.").into()
}

pub async fn copy_of(context: &BuildContext, checkout: &Path) -> io::Result<CacheDir> {
    let (copy, checkout) = (context.cache.scratch().await?, checkout.to_owned());
    files::blocking(move || files::copy_checkout(&checkout, &copy.path()).map(|()| copy)).await
}

/// Copies what a sandbox wrote, less what the `original` checkout has too.
pub async fn keep_new_files(written: &Path, original: Option<&Path>, into: &Path) -> Result<(), SetupError> {
    let (written, original, into) = (written.to_owned(), original.map(Path::to_owned), into.to_owned());
    let fits = files::blocking(move || {
        let mut new = files::below(&written);
        if let Some(original) = &original {
            let is_tracked =
                |path: &Path| files::is_direct(original, path) && original.join(path).symlink_metadata().is_ok();
            // A module compiled from Python source would be imported in place of the patched source.
            new.retain(|(path, _)| {
                !is_tracked(path)
                    && !is_build_debris(path)
                    && !source_of_extension(path).is_some_and(|source| is_tracked(&source))
            });
        }
        let fits = new.iter().try_fold(MAX_KEPT_BYTES, |left, (_, bytes)| left.checked_sub(*bytes)).is_some();
        files::add(&written, &into, new.iter().filter(|_| fits).map(|(path, _)| path)).map(|()| fits)
    });
    if fits.await? { Ok(()) } else { Err(too_much_kept()) }
}

/// What builds leave behind and tests do not need, such as setuptools' copy of the source in `build/lib`.
fn is_build_debris(path: &Path) -> bool {
    static DEBRIS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(^|/)(\.git|[^/]*\.egg-info|build/(lib|temp|bdist)(\.[^/]*)?)/|\.pyc$"));
    DEBRIS.is_match(&path.to_string_lossy())
}

/// `pkg/fast.py` for `pkg/fast.cpython-312-x86_64-linux-gnu.so`.
fn source_of_extension(path: &Path) -> Option<PathBuf> {
    let module = path.file_name()?.to_str()?.strip_suffix(".so")?.split('.').next()?;
    Some(path.with_file_name(format!("{module}.py")))
}

/// hatch-vcs and flit-scm obey the first too.
const OVERRIDES: &[&str] = &[
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
    "PBR_VERSION",
];

/// Tools with no such variable. They get a repository of one tagged commit, made inside the sandbox.
const ASKING_GIT: &[&str] = &["versioneer", "versioningit", "git-versioning", "git_versioning", "dunamai", "miniver"];

/// What setuptools-scm calls a first commit.
const UNTAGGED: &str = "0.1.dev1";

/// The version of a project that takes it from git tags. The copy that is built has no `.git`, so it must be told.
#[derive(Clone, Debug, PartialEq)]
struct TagVersion {
    variables: BTreeMap<String, String>,
    git_tag: Option<String>,
    is_made_up: bool,
}

impl TagVersion {
    /// `build_files` is the text that configures the build. With a `PKG-INFO`, tools need no tag.
    fn new(description: Option<&NearestTag>, build_files: &str, has_pkg_info: bool) -> Self {
        let tagged = description.and_then(version_of);
        let is_made_up = tagged.is_none() && !has_pkg_info;
        let version = tagged.or_else(|| is_made_up.then(|| UNTAGGED.to_owned()));
        let variables = OVERRIDES.iter().filter_map(|name| Some((name.to_string(), version.clone()?))).collect();
        let asks_git = ASKING_GIT.iter().any(|tool| build_files.contains(tool));
        let git_tag = description.map(|description| description.tag.clone()).or(version).filter(|_| asks_git);
        Self { variables, git_tag, is_made_up }
    }

    fn note(&self, built: &str) -> Option<String> {
        (self.is_made_up && built == UNTAGGED).then(|| {
            format!("The project takes its version from git tags and has none, so it was built as {UNTAGGED}.")
        })
    }
}

/// Past a tag, a development release of the next version, as setuptools-scm would guess.
fn version_of(description: &NearestTag) -> Option<String> {
    let tag = &description.tag;
    let starts = tag.char_indices().filter(|(at, letter)| {
        letter.is_ascii_digit() && !tag[..*at].ends_with(|before: char| before.is_ascii_digit() || before == '.')
    });
    let version: Version = starts.into_iter().find_map(|(at, _)| tag[at..].parse().ok())?;
    if description.distance == 0 {
        return Some(version.to_string());
    }
    let mut release = version.release().to_vec();
    if !version.any_prerelease() {
        *release.last_mut()? = release.last()?.checked_add(1)?;
    }
    Some(format!("{}.dev{}", Version::new(release), description.distance))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_becomes_a_version_whatever_precedes_it() {
        let version = |tag: &str, distance| version_of(&NearestTag { tag: tag.to_owned(), distance });
        assert_eq!(version("v1.2.3", 0).unwrap(), "1.2.3");
        assert_eq!(version("s3-client/v2.0", 0).unwrap(), "2.0");
        assert_eq!(version("release-1.2.9", 4).unwrap(), "1.2.10.dev4");
        assert_eq!(version("2.0.0rc1", 1).unwrap(), "2.0.0.dev1");
        assert_eq!(version("latest", 0), None);
    }
}
