//! Which Python runs the tests: one of the host's, or in a container the image's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::Context;
use futures_util::future::BoxFuture;
use pep440_rs::{Version, VersionSpecifier, VersionSpecifiers};
use pep508_rs::MarkerEnvironment;
use serde::Deserialize;

use super::declared::ProjectLayout;
use super::error::{SetupError, tail};
use super::index::IndexSettings;
use crate::config::{IN_SETTINGS, RepoSettings};
use crate::run::{Code, Diagnostic, OLDEST_PYTHON};
use crate::sandbox::{Command, Mount, Sandbox};

const OLDEST: [u64; 2] = [3, OLDEST_PYTHON as u64];
const PROBE: [&str; 4] = ["-I", "-S", "-c", include_str!("scripts/probe.py")];
const PROBE_TIME: Duration = Duration::from_secs(60);

/// What an interpreter needs of its prefix. The rest may be somebody's home, or hold pip's or conda's credentials.
const PARTS_OF_PREFIX: &[&str] = &["bin", "lib", "lib64", "include", "share/zoneinfo", "share/terminfo"];

#[derive(Clone, Deserialize)]
pub struct Interpreter {
    pub executable: PathBuf,
    prefix: PathBuf,
    /// From the top of a virtual environment.
    pub site_packages: PathBuf,
    /// As uv's `--python-platform` takes it.
    pub platform: String,
    /// `sys.version`, which tells builds of one release apart.
    build: String,
    pub markers: MarkerEnvironment,
    #[serde(skip)]
    pub image: Option<String>,
}

impl Interpreter {
    pub fn version(&self) -> &Version {
        &self.markers.python_full_version().version
    }

    pub fn identity(&self) -> String {
        format!("{:?}", (&self.executable, &self.build, &self.platform, &self.image))
    }

    /// The sandbox shows `/usr` by itself.
    pub fn mounts(&self) -> Vec<Mount> {
        if self.image.is_some() || self.prefix.starts_with("/usr") || self.prefix == Path::new("/") {
            return Vec::new();
        }
        let parts = PARTS_OF_PREFIX.iter().map(|part| self.prefix.join(part)).filter(|part| part.is_dir());
        parts.map(|part| Mount::read_only(&part, &part)).collect()
    }

    fn from_probe(output: &[u8]) -> Option<Self> {
        output.split(|byte| *byte == b'\n').find_map(|line| serde_json::from_slice(line).ok())
    }

    fn is(&self, minor: &Version) -> bool {
        self.version().release().starts_with(minor.release())
    }
}

/// Comes with notes for the evidence. `download` installs one on the host, or says why it could not. One that is newer
/// than the minor version `newest` is taken only if there is no other.
pub async fn choose<'a>(
    sandbox: &Sandbox,
    index: &IndexSettings,
    download: impl Fn(VersionSpecifiers) -> BoxFuture<'a, Result<String, SetupError>>,
    layout: &ProjectLayout,
    settings: &RepoSettings,
    newest: Option<u32>,
) -> Result<(Interpreter, Vec<String>), SetupError> {
    let (asked, by) = match &settings.python {
        Some(versions) => (versions, "The `python` setting"),
        None => (&layout.requires_python, "The project"),
    };
    let floor = VersionSpecifier::greater_than_equal_version(Version::new(OLDEST));
    let versions: VersionSpecifiers = asked.iter().cloned().chain([floor]).collect();
    if !(OLDEST[1]..100).any(|minor| (0..50).any(|micro| versions.contains(&Version::new([3, minor, micro])))) {
        let cause = format!("{by} asks for Python {asked}, and Grappy needs 3.{OLDEST_PYTHON} or later.");
        return Err(Diagnostic::new(
            Code::PythonUnavailable,
            cause,
            format!("If a later one will do, add `python = \"3.{OLDEST_PYTHON}\"` {IN_SETTINGS}."),
        )
        .into());
    }
    let preferred = layout.preferred_python.as_ref().filter(|_| settings.python.is_none());
    let need = format!("{by} needs Python {}", if asked.is_empty() { &versions } else { asked });
    let allows = |minor: &u64| versions.contains(&Version::new([3, *minor, 49]));
    if let Some(newest) = newest.filter(|_| sandbox.shares_host_system() && settings.python.is_none()) {
        let minor = (OLDEST[1]..=newest.into()).rfind(allows).or((OLDEST[1]..100).find(allows)).unwrap_or(OLDEST[1]);
        let ceiling = VersionSpecifier::less_than_version(Version::new([3, minor + 1]));
        let (older, best) = (versions.iter().cloned().chain([ceiling]).collect(), Version::new([3, minor]));
        let found = match of_host(index, &download, &older, Some(&best), &need).await {
            Err(SetupError::Project(_)) => of_host(index, download, &versions, Some(&best), &need).await,
            found => found,
        };
        return Ok((found?, Vec::new()));
    }
    let python = match sandbox.shares_host_system() {
        true => of_host(index, download, &versions, preferred, &need).await?,
        false => of_image(sandbox, &versions, &need).await?,
    };
    let missed = preferred.filter(|preferred| !python.is(preferred));
    let note = missed.map(|missed| format!(".python-version names Python {missed}, which Grappy could not use here."));
    Ok((python, note.into_iter().collect()))
}

async fn of_image(sandbox: &Sandbox, versions: &VersionSpecifiers, need: &str) -> Result<Interpreter, SetupError> {
    let probe = Command {
        program: "python3".into(),
        args: PROBE.map(str::to_owned).to_vec(),
        env: BTreeMap::new(),
        cwd: "/".into(),
        mounts: Vec::new(),
        network: false,
        timeout: PROBE_TIME,
    };
    let (output, image) = (sandbox.run(&probe).await?.output, sandbox.facts().image.unwrap_or_default());
    let next_step = format!("Name an image that has it, with `image = \"...\"` {IN_SETTINGS}.");
    let cause = match Interpreter::from_probe(&output) {
        Some(python) if versions.contains(python.version()) => return Ok(Interpreter { image: Some(image), ..python }),
        Some(python) => Diagnostic::new(
            Code::PythonUnavailable,
            format!("{need}, and the image {image} has {}.", python.version()),
            next_step,
        ),
        None => Diagnostic::new(
            Code::PythonUnavailable,
            format!("{need}, and the image {image} has no `python3`."),
            next_step,
        )
        .with_detail(tail(&output)),
    };
    Err(cause.into())
}

/// Downloads one only when none that is installed will do.
async fn of_host<'a>(
    index: &IndexSettings,
    download: impl FnOnce(VersionSpecifiers) -> BoxFuture<'a, Result<String, SetupError>>,
    versions: &VersionSpecifiers,
    preferred: Option<&Version>,
    need: &str,
) -> Result<Interpreter, SetupError> {
    if let Some(python) = installed(index, versions, preferred).await {
        return Ok(python);
    }
    let failure = download(versions.clone()).await?;
    installed(index, versions, preferred).await.ok_or_else(|| {
        let cause = format!("{need}, which is not installed and could not be downloaded.");
        let next_step =
            format!("Install it on PATH or with pyenv, or allow another with `python = \"...\"` {IN_SETTINGS}.");
        Diagnostic::new(Code::PythonUnavailable, cause, next_step).with_detail(tail(failure.as_bytes())).into()
    })
}

async fn installed(
    index: &IndexSettings,
    versions: &VersionSpecifiers,
    preferred: Option<&Version>,
) -> Option<Interpreter> {
    let mut candidates: Vec<PathBuf> = host_pythons(index).collect();
    if let Some(preferred) = preferred {
        let minor = |version: &Version| version.release().get(1).copied().unwrap_or_default();
        candidates.sort_by_cached_key(|path| {
            named_version(path).map_or(u64::MAX, |it| minor(&it).abs_diff(minor(preferred)))
        });
    }
    // Starting an interpreter is slow, so one whose name rules it out is not asked.
    let may_fit =
        |minor: Version| (0..50).any(|micro| versions.contains(&Version::new(minor.release().iter().chain([&micro]))));
    for path in candidates.into_iter().filter(|path| named_version(path).is_none_or(may_fit)) {
        let mut probe = tokio::process::Command::new(path);
        let output = output_of(probe.args(PROBE).env_clear().envs(index.uv_vars()).current_dir("/")).await;
        let python = output.ok().and_then(|output| Interpreter::from_probe(&output.stdout));
        if python.as_ref().is_some_and(|python| versions.contains(python.version())) {
            return python;
        }
    }
    None
}

/// What `python3` means in the operator's shell, then the others, newest first.
pub fn host_pythons(index: &IndexSettings) -> impl Iterator<Item = PathBuf> + use<> {
    let in_home = |path| index.var("HOME").map(|home| Path::new(home).join(path));
    let pyenv = index.var("PYENV_ROOT").map(PathBuf::from).or_else(|| in_home(".pyenv"));
    let data = index.var("XDG_DATA_HOME").map(PathBuf::from).or_else(|| in_home(".local/share"));
    let managed = index.var("UV_PYTHON_INSTALL_DIR").map(PathBuf::from).or(data.map(|dir| dir.join("uv/python")));
    let mut dirs: Vec<PathBuf> = std::env::split_paths(index.var("PATH").unwrap_or("/usr/bin")).collect();
    dirs.retain(|dir| dir.is_absolute());
    if let Some(pyenv) = &pyenv {
        // pyenv's shims are shell scripts that take a tenth of a second to find the same thing.
        let global = std::fs::read_to_string(pyenv.join("version")).unwrap_or_default();
        let chosen = index.var("PYENV_VERSION").unwrap_or(&global).split([':', ' ', '\n']).next().unwrap_or_default();
        for dir in dirs.iter_mut().filter(|dir| dir.starts_with(pyenv) && dir.ends_with("shims")) {
            *dir = pyenv.join("versions").join(chosen).join("bin");
        }
    }
    let usual: Vec<PathBuf> = dirs.iter().map(|dir| dir.join("python3")).collect();
    let others = std::iter::once_with(move || {
        let numbered = dirs.iter().flat_map(|dir| (OLDEST[1]..30).map(|minor| dir.join(format!("python3.{minor}"))));
        let collections = pyenv.map(|root| root.join("versions")).into_iter().chain(managed);
        let prefixes = collections.filter_map(|dir| dir.read_dir().ok()).flatten().flatten();
        let mut others: Vec<PathBuf> =
            numbered.chain(prefixes.map(|prefix| prefix.path().join("bin/python3"))).collect();
        others.sort_by_cached_key(|path| std::cmp::Reverse((named_version(path), path.clone())));
        others
    });
    let mut seen = BTreeSet::new();
    usual
        .into_iter()
        .chain(others.flatten())
        .filter(move |path| path.canonicalize().is_ok_and(|real| seen.insert(real)))
}

/// An interpreter is usually a link to a file named like `python3.12`.
fn named_version(path: &Path) -> Option<Version> {
    let version: Version = path.canonicalize().ok()?.file_name()?.to_str()?.strip_prefix("python")?.parse().ok()?;
    (version.release().len() == 2).then_some(version)
}

pub async fn output_of(command: &mut tokio::process::Command) -> anyhow::Result<Output> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    output.with_context(|| format!("cannot start {}", command.as_std().get_program().display()))
}
