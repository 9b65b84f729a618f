//! Runs a build backend in the sandbox, for the project or for a dependency that has no wheel.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::future::BoxFuture;
use pep508_rs::PackageName;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::cache::{CacheDir, Layer};
use super::context::{BuildContext, Venv, workspace_mount};
use super::declared::{BuildSystem, GitSource, InstallRequest, PackageSources, WheelMetadata};
use super::error::{SetupError, tail};
use super::files;
use super::index::pyproject_for;
use super::uv::{PipCall, Resolution};
use crate::config::{IN_SETTINGS, Requirement};
use crate::git;
use crate::paths::join;
use crate::run::{Code, Diagnostic};
use crate::sandbox::Mount;

/// Later releases dropped `pkg_resources` and much else that old `setup.py` files use.
const OLDER_SETUPTOOLS: &str = "setuptools<70";

/// An old `setup.py` that imports one of these often wants the others too, and declares none.
const SCIENTIFIC: [&str; 3] = ["Cython", "numpy", "scipy"];

const MAX_REPLY_BYTES: u64 = 4 << 20;

/// Installs what a build requires, which may take further builds.
pub trait BuildInstaller: Sync {
    fn sources(&self) -> &PackageSources;

    fn install(&self, request: InstallRequest) -> BoxFuture<'_, Result<CacheDir, SetupError>>;
}

pub struct BuildJob<'a> {
    pub system: &'a BuildSystem,
    /// The project's directory in the workspace.
    pub dir: &'a str,
    pub product: BuildProduct,
    pub env: BTreeMap<String, String>,
    pub network: bool,
    /// For a backend that asks git itself for the version.
    pub git_tag: Option<&'a str>,
    /// What the project needs to run. Some `setup.py` files import it without saying so.
    pub undeclared: &'a [String],
    pub installer: &'a dyn BuildInstaller,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BuildProduct {
    Wheel,
    /// `site-packages`, with all of the project's own code left in the workspace.
    Install,
}

pub struct BuildOutput {
    /// Written by the sandbox.
    pub directory: CacheDir,
    pub report: BuildReport,
}

#[derive(Deserialize)]
pub struct BuildReport {
    pub metadata: WheelMetadata,
    /// Directories of the workspace that the install expects to import from, but does not itself point to.
    pub roots: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum BackendReply {
    Requires(Vec<String>),
    Built(BuildReport),
}

enum BuildRound {
    Requires(Vec<String>),
    Built(BuildOutput),
    Failed(String),
}

impl<'a> BuildJob<'a> {
    pub fn new(
        system: &'a BuildSystem,
        dir: &'a str,
        product: BuildProduct,
        installer: &'a dyn BuildInstaller,
    ) -> Self {
        Self { system, dir, product, env: BTreeMap::new(), network: false, git_tag: None, undeclared: &[], installer }
    }
}

/// The inner error is the end of a failed build's output.
pub async fn run_backend(
    context: &BuildContext,
    job: &BuildJob<'_>,
    workspace: &Path,
) -> Result<Result<BuildOutput, String>, SetupError> {
    let mut requires = job.system.requires.clone();
    if matches!(job.product, BuildProduct::Install) && job.system.backend.starts_with("hatchling") {
        // It always asks for this, and a second round would double the cost of a new commit.
        requires.push("editables~=0.3".to_owned());
    }
    let failure = match rounds(context, job, workspace, &mut requires).await? {
        Ok(built) => return Ok(Ok(built)),
        Err(failure) => failure,
    };
    let is_setuptools = job.system.backend.starts_with("setuptools");
    if !is_setuptools
        || !["ModuleNotFoundError", "ImportError", "setuptools.errors"].iter().any(|sign| failure.contains(sign))
    {
        return Ok(Err(failure));
    }
    requires.extend(job.undeclared.iter().cloned().chain([OLDER_SETUPTOOLS, "wheel"].map(str::to_owned)));
    if SCIENTIFIC.iter().any(|name| failure.contains(&format!("No module named '{name}'"))) {
        requires.extend(SCIENTIFIC.map(str::to_owned));
    }
    match rounds(context, job, workspace, &mut requires).await {
        Ok(Err(_)) | Err(SetupError::Project(_)) => Ok(Err(failure)),
        second_try => second_try,
    }
}

/// A backend may ask for more once it has seen the project.
async fn rounds(
    context: &BuildContext,
    job: &BuildJob<'_>,
    workspace: &Path,
    requires: &mut Vec<String>,
) -> Result<Result<BuildOutput, String>, SetupError> {
    for may_ask in [true, false] {
        match round(context, job, workspace, requires, may_ask).await? {
            BuildRound::Requires(more) => requires.extend(more),
            BuildRound::Built(built) => return Ok(Ok(built)),
            BuildRound::Failed(output) => return Ok(Err(output)),
        }
    }
    Ok(Err("The build backend kept asking for more packages.".to_owned()))
}

async fn round(
    context: &BuildContext,
    job: &BuildJob<'_>,
    workspace: &Path,
    requires: &[String],
    may_ask: bool,
) -> Result<BuildRound, SetupError> {
    let request = match InstallRequest::for_build(requires, job.installer.sources(), &context.python.markers) {
        Ok(request) => request,
        Err(line) => {
            return Ok(BuildRound::Failed(format!(
                "The build requires `{line}`, which is not a package of the index."
            )));
        }
    };
    let packages = job.installer.install(request).await?;
    let (venv_dir, out) = (context.cache.scratch().await?, context.cache.scratch().await?);
    let venv = Venv { context, dir: venv_dir.path(), packages: packages.path() };
    venv.create(workspace, &[], &[])?;

    let mut command = venv.python(workspace, job.dir);
    let out_mount = Mount::writable(out.path(), "/grappy/out");
    let request_json = serde_json::json!({
        "backend": job.system.backend,
        "backend_path": job.system.backend_path,
        "product": job.product,
        "may_ask": may_ask,
        "git_tag": job.git_tag,
        "workspace": context.sandbox.path_of(&command.mounts[0]),
        "out": context.sandbox.path_of(&out_mount),
    });
    command.args =
        ["-I", "-B", "-c", include_str!("scripts/build.py"), &request_json.to_string()].map(str::to_owned).to_vec();
    command.mounts.push(out_mount);
    command.env.extend(job.env.clone());
    command.network = job.network;
    let finished = context.run(&command).await?;

    let reply = files::read(&out.path(), Path::new("reply.json"), MAX_REPLY_BYTES).unwrap_or_default();
    Ok(match serde_json::from_slice(&reply).ok().filter(|_| finished.exit_code == 0) {
        Some(BackendReply::Requires(more)) => BuildRound::Requires(more),
        Some(BackendReply::Built(report)) => BuildRound::Built(BuildOutput { directory: out, report }),
        None => BuildRound::Failed(tail(&finished.output)),
    })
}

/// When a pin is what rules the wheels out, loosening it is better than a long compile.
const PINNED_BUILD_TIMEOUT: Duration = Duration::from_secs(60);

const MAX_FILE_BYTES: u64 = 1 << 30;
const SOURCE: &str = "source";

#[derive(Serialize, Deserialize)]
pub struct Wheel {
    /// Name and version.
    pub release: String,
}

#[derive(Deserialize)]
struct PyLock {
    packages: [SourceRelease; 1],
}

#[derive(Deserialize)]
struct SourceRelease {
    version: String,
    sdist: SourceArchive,
}

#[derive(Deserialize)]
struct SourceArchive {
    url: Option<String>,
    path: Option<PathBuf>,
    #[serde(default)]
    hashes: ArchiveHashes,
}

#[derive(Default, Deserialize)]
struct ArchiveHashes {
    sha256: Option<String>,
}

/// A dependency that has no wheel is downloaded on the host, and built in the sandbox like a project.
pub async fn build_wheel(
    context: &BuildContext,
    wanted: &Requirement,
    request: &InstallRequest,
    installer: &dyn BuildInstaller,
) -> Result<Layer<Wheel>, SetupError> {
    let release = locate(context, wanted, &request.sources).await?;
    let (name, sha256) = (format!("{} {}", wanted.name, release.version), release.sdist.hashes.sha256.as_deref());
    let directory = context.cache.directory("wheel", &[&context.identity(), &name, sha256.unwrap_or_default()]).await?;

    let timeout = if request.pins.contains_key(&wanted.name) { PINNED_BUILD_TIMEOUT } else { context.timeout };
    let built = directory.or_fill(|dir| async {
        let archive = download(context, &release.sdist).await.with_context(|| format!("cannot download {name}"))?;
        unpack_and_build(context, wanted, &archive, installer, dir).await?;
        Ok(Wheel { release: name.clone() })
    });
    let too_slow = |_| Err(cannot_build(wanted, format!("It took more than {} s.", timeout.as_secs())).into());
    tokio::time::timeout(timeout, built).await.unwrap_or_else(too_slow)
}

/// uv is told the package's metadata in advance, so it has no reason to build it, and only says where it is.
async fn locate(
    context: &BuildContext,
    wanted: &Requirement,
    sources: &PackageSources,
) -> Result<SourceRelease, SetupError> {
    let name = wanted.name.as_ref();
    let pyproject = pyproject_for([wanted].into_iter(), sources, &BTreeMap::new(), &context.uv.index)?;
    let pip = PipCall {
        arguments: &["compile", "pyproject.toml", "--no-deps", "--no-binary", name, "--format", "pylock.toml"],
        files: &[],
        pyproject: &format!("{pyproject}[[tool.uv.dependency-metadata]]\nname = \"{name}\"\n"),
    };
    match context.uv.pip(&context.python, &pip).await? {
        Resolution::Done(lock) => {
            let PyLock { packages: [release] } =
                toml::from_str(&lock).map_err(|_| anyhow!("uv did not say where {name} is"))?;
            Ok(release)
        }
        Resolution::Unsatisfiable(why) => Err(cannot_build(wanted, tail(why.as_bytes())).into()),
    }
}

async fn download(context: &BuildContext, archive: &SourceArchive) -> anyhow::Result<Vec<u8>> {
    let url = archive.url.as_deref().map(Url::parse).transpose()?;
    let bytes = match (url, &archive.path) {
        (Some(url), _) if url.scheme() == "file" => std::fs::read(url.to_file_path().unwrap_or_default())?,
        (Some(url), _) => context.uv.index.download(url).await?,
        (None, path) => std::fs::read(path.as_ref().context("it has no address")?)?,
    };
    let sha256 = hex::encode(Sha256::digest(&bytes));
    anyhow::ensure!(archive.hashes.sha256.iter().all(|listed| *listed == sha256), "its hash is not the one listed");
    Ok(bytes)
}

async fn unpack_and_build(
    context: &BuildContext,
    wanted: &Requirement,
    archive: &[u8],
    installer: &dyn BuildInstaller,
    into: PathBuf,
) -> Result<(), SetupError> {
    let scratch = context.cache.scratch().await?;
    let workspace = scratch.path();
    files::write(&workspace.join("archive"), archive, false)?;
    let mut unpack = context.python(workspace_mount(&workspace), []);
    unpack.args = ["-I", "-S", "-c", include_str!("scripts/unpack.py"), "archive", SOURCE].map(str::to_owned).to_vec();
    let unpacked = context.run(&unpack).await?;
    if unpacked.exit_code != 0 {
        return Err(cannot_build(wanted, tail(&unpacked.output)).into());
    }
    let built = wheel_of(context, &wanted.name, (&workspace, SOURCE), installer, &into).await?;
    Ok(built.map_err(|output| cannot_build(wanted, output))?)
}

/// A package that is pinned to a commit or a tag is fetched on the host, and built in the sandbox.
pub async fn build_from_git(
    context: &BuildContext,
    name: &PackageName,
    source: &GitSource,
    installer: &dyn BuildInstaller,
) -> Result<Layer<Wheel>, SetupError> {
    let directory =
        context.cache.directory("wheel", &[&context.identity(), name.as_ref(), &format!("{source:?}")]).await?;
    let failed = |what: &str, detail: String| {
        let next_step = format!("Check its address and its commit, or take it from the index with `--with {name}`.");
        Diagnostic::new(Code::BuildFailed, format!("`{name}` could not be {what} from `{}`.", source.url), next_step)
            .with_detail(detail)
    };
    let fill = |into: PathBuf| async move {
        let (scratch, revision) = (context.cache.scratch().await?, source.revision.as_deref().unwrap_or_default());
        let workspace = scratch.path().join(SOURCE);
        let fetched =
            git::check_out_public(&context.git, source.url.as_str(), revision, &scratch.path(), &workspace).await;
        let commit = fetched.map_err(|error| failed("fetched", format!("{error:#}")))?;
        let built = wheel_of(context, name, (&workspace, &source.subdirectory), installer, &into).await?;
        built.map_err(|output| failed("built", output))?;
        Ok(Wheel { release: format!("{name} at {}", commit.short()) })
    };
    directory.or_fill(fill).await
}

/// Of the project in `dir` of the workspace. The inner error says why there is none.
async fn wheel_of(
    context: &BuildContext,
    name: &PackageName,
    (workspace, dir): (&Path, &str),
    installer: &dyn BuildInstaller,
    into: &Path,
) -> Result<Result<(), String>, SetupError> {
    let read = |file| files::read(workspace, Path::new(&join(dir, file)), MAX_FILE_BYTES);
    let system = BuildSystem::of(&toml::Value::Table(
        toml::from_slice(&read("pyproject.toml").unwrap_or_default()).unwrap_or_default(),
    ));
    let mut job = BuildJob::new(&system, dir, BuildProduct::Wheel, installer);
    // A checkout has neither the tags nor the record that a version could come from.
    if read("PKG-INFO").is_err() {
        job.env.insert("SETUPTOOLS_SCM_PRETEND_VERSION".to_owned(), "0.1.dev1".to_owned());
    }
    let built = match run_backend(context, &job, workspace).await? {
        Ok(built) => built.directory,
        Err(output) => return Ok(Err(output)),
    };
    let is_its_wheel = |path: &&PathBuf| {
        path.to_str().and_then(|file| file.strip_suffix(".whl")?.split_once('-')?.0.parse().ok()).as_ref() == Some(name)
    };
    let made = files::below(&built.path());
    match made.iter().filter(|(_, bytes)| *bytes <= MAX_FILE_BYTES).map(|(path, _)| path).find(is_its_wheel) {
        Some(wheel) => Ok(Ok(files::add(&built.path(), into, [wheel])?)),
        None => Ok(Err("Its build made no wheel of that name.".to_owned())),
    }
}

pub fn cannot_build(wanted: &Requirement, detail: String) -> Diagnostic {
    let cause = format!("`{wanted}` has no wheel for this interpreter, and building it offline from source failed.");
    let next_step = format!(
        "Add a line {IN_SETTINGS}: `python = \"...\"` for an interpreter that has a wheel, or `without = [\"{}\"]` \
         to do without it.",
        wanted.name
    );
    Diagnostic::new(Code::BuildFailed, cause, next_step).with_detail(detail)
}
