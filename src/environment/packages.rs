//! A layer of packages from the index. No repository's code touches it, so all who ask for the same share it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use itertools::Itertools;
use pep440_rs::{Version, VersionSpecifier, VersionSpecifiers};
use pep508_rs::PackageName;
use regex::Regex;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::build::{BuildInstaller, Wheel, build_from_git, build_wheel, cannot_build};
use super::bytecode::compile_packages;
use super::cache::{CacheDir, Layer};
use super::context::{BuildContext, SITE_PACKAGES};
use super::declared::{InstallRequest, PackageSources, hashes_in};
use super::error::{SetupError, tail};
use super::files;
use super::index::pyproject_for;
use super::uv::{PipCall, Resolution};
use crate::config::{IN_SETTINGS, Requirement};
use crate::pattern::pattern;
use crate::run::{Code, Diagnostic};

static NO_WHEELS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([a-z0-9][a-z0-9-]*(?:[<>=!~]\S+)?)\s+(?:has|have) no usable wheels"));

static READ: LazyLock<Regex> = LazyLock::new(|| pattern(r"([a-z0-9][a-z0-9-]*)[<>=!~]\S+\s+depends? on"));

const PROSE: &str = "and are available can depends grappy-request only package python registry requirements the \
    version versions wheels";

/// Each round relaxes something, so this bounds only how long a hopeless request takes.
const MAX_ROUNDS: usize = 40;

#[derive(Serialize, Deserialize)]
pub struct Packages {
    pub versions: BTreeMap<String, String>,
    pub notes: Vec<String>,
}

pub struct PackageInstaller<'a> {
    context: &'a BuildContext,
    /// Of what builds require.
    sources: PackageSources,
    /// The source packages whose builds wait for this installer.
    building: Vec<PackageName>,
}

impl<'a> PackageInstaller<'a> {
    pub fn new(context: &'a BuildContext, sources: PackageSources) -> Self {
        Self { context, sources, building: Vec::new() }
    }

    pub async fn for_tests(&self, request: InstallRequest) -> Result<Layer<Packages>, SetupError> {
        // Many projects need pytest alone, and their requests differ only in the project's own name, to be left out.
        if request.requirements().count() == 1 && !request.without.iter().any(|name| request.asks_for(name)) {
            let common = self.layer(InstallRequest { without: BTreeSet::new(), ..request.clone() }).await?;
            if !request.without.iter().any(|name| common.value.versions.contains_key(name.as_ref())) {
                return Ok(common);
            }
        }
        self.layer(request).await
    }

    async fn layer(&self, request: InstallRequest) -> Result<Layer<Packages>, SetupError> {
        let context = self.context;
        let directory = context.cache.directory("packages", &[&context.identity(), &request.to_string()]).await?;
        let (wheels, tried, loosened, notes) = Default::default();
        let mut resolver =
            PackageResolver { context, request, building: &self.building, wheels, tried, loosened, notes };
        let fill = |dir: PathBuf| async move {
            let versions = resolver.install(&dir.join(SITE_PACKAGES)).await?;
            compile_packages(context, &dir).await?;
            Ok(Packages { versions, notes: resolver.notes })
        };
        directory.or_fill(fill).await
    }
}

impl BuildInstaller for PackageInstaller<'_> {
    fn sources(&self) -> &PackageSources {
        &self.sources
    }

    fn install(&self, request: InstallRequest) -> BoxFuture<'_, Result<CacheDir, SetupError>> {
        Box::pin(async move { Ok(self.layer(request).await?.directory) })
    }
}

struct PackageResolver<'a> {
    context: &'a BuildContext,
    request: InstallRequest,
    building: &'a [PackageName],
    wheels: BTreeMap<PackageName, Layer<Wheel>>,
    /// The source packages that were tried, and why they failed if they did.
    tried: BTreeMap<String, Option<Diagnostic>>,
    /// The pins that could not be met, each with uv's reason.
    loosened: BTreeMap<PackageName, (VersionSpecifiers, String)>,
    notes: Vec<String>,
}

impl PackageResolver<'_> {
    /// Gives the versions that were installed.
    async fn install(&mut self, site: &Path) -> Result<BTreeMap<String, String>, SetupError> {
        self.leave_out_forbidden();
        self.build_from_git().await?;
        let (target, mut why) = (site.to_string_lossy(), String::new());
        for _ in 0..MAX_ROUNDS {
            std::fs::create_dir_all(site)?;
            // Copies, because through a hard link a sandbox could write to uv's cache.
            if let Resolution::Unsatisfiable(reason) =
                self.run_uv(&["install", "--link-mode", "copy", "--target", &target, "-r"]).await?
            {
                why = reason;
                if self.relax(&why).await? { continue } else { break }
            }
            let versions = installed_versions(site)?;
            if self.ask_for_private_dependencies(site, &versions)? || self.rule_out_prereleases(&versions) {
                std::fs::remove_dir_all(site)?;
                continue;
            }
            self.check_hashes().await?;
            for (name, (pin, reason)) in &self.loosened {
                let used = versions.get(name.as_ref()).map_or("no version".to_owned(), |it| format!("{name} {it}"));
                self.notes
                    .push(format!("The pin {name}{pin} could not be met here, so {used} was installed. {reason}"));
            }
            return Ok(versions);
        }
        Err(self.explain(&why).into())
    }

    fn leave_out_forbidden(&mut self) {
        for (name, index) in self.request.private() {
            if self.context.uv.index.allowed(&index.address).is_none()
                && self.request.optional.0.remove(&name).is_some()
            {
                let address = index.address;
                self.notes.push(format!("`{name}` was left out: it comes from `{address}`, which Grappy may not use."));
            }
        }
    }

    /// One that only a lock file names may not be needed, so it is no error if that cannot be had.
    async fn build_from_git(&mut self) -> Result<(), SetupError> {
        for (name, source) in self.request.from_git.clone() {
            match build_from_git(self.context, &name, &source, &self.installer_for(&name)).await {
                Ok(wheel) => {
                    self.notes.push(format!("{} was built from `{}`.", wheel.value.release, source.url));
                    self.wheels.insert(name, wheel);
                }
                Err(SetupError::Project(cause)) if !self.request.needed.0.contains_key(&name) => {
                    self.notes.push(format!("{} It was left out.", cause.cause));
                    self.request.without.insert(name);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// uv ties a package to an index only if it is asked for by name. So the private packages that were not are held
    /// back, and asked for once something that is installed turns out to need them. If one index replaces the public
    /// one, every indirect dependency is private.
    fn ask_for_private_dependencies(&mut self, site: &Path, installed: &BTreeMap<String, String>) -> io::Result<bool> {
        let request = &self.request;
        let indirect = installed.keys().filter_map(|name| name.parse().ok()).filter(|name| !request.asks_for(name));
        let untied = indirect.filter(|name| request.sources.only_index().is_some() && request.sources.is_open(name));
        let held_back = Vec::from_iter(request.held_back().chain(untied));
        if held_back.is_empty() {
            return Ok(false);
        }
        let lines = requirements_in(site)?;
        let all = Vec::from_iter(lines.iter().filter_map(|line| Requirement::given(line).ok()));
        let asked_for = all.iter().map(|(requirement, _)| requirement).chain(self.request.requirements());
        let extras = Vec::from_iter(asked_for.flat_map(|requirement| requirement.extras.iter().cloned()));
        let needed = all.into_iter().filter(|(it, marker)| {
            held_back.contains(&it.name) && marker.evaluate(&self.context.python.markers, &extras)
        });
        Ok(needed.map(|(requirement, _)| self.request.needed.add(requirement)).count() > 0)
    }

    /// A pin on a final release is loosened only to another final release.
    fn rule_out_prereleases(&mut self, versions: &BTreeMap<String, String>) -> bool {
        let final_pins = self.loosened.iter().filter(|(_, (pin, _))| !pin.iter().any(VersionSpecifier::any_prerelease));
        let ruled_out = final_pins.filter_map(|(name, _)| {
            let version = versions.get(name.as_ref())?.parse().ok().filter(Version::any_prerelease)?;
            Requirement::given(&format!("{name}!={}.*", version.only_release())).ok()
        });
        ruled_out.map(|(requirement, _)| self.request.needed.add(requirement)).count() > 0
    }

    /// A release may gain files after it was locked. But if it has none of the locked ones, it is another package.
    async fn check_hashes(&self) -> Result<(), SetupError> {
        if self.request.hashes.values().all(BTreeSet::is_empty) {
            return Ok(());
        }
        let command = ["compile", "--generate-hashes", "--no-annotate", "--no-header"];
        let Resolution::Done(listing) = self.run_uv(&command).await? else { return Ok(()) };
        let differs = |line: &str| {
            let name: PackageName = line.split_once("==")?.0.parse().ok()?;
            let (locked, listed) = (self.request.hashes.get(&name)?, hashes_in(line));
            let is_comparable = !locked.is_empty() && !listed.is_empty() && !self.wheels.contains_key(&name);
            (is_comparable && locked.is_disjoint(&listed)).then_some(name)
        };
        let Some(name) = listing.replace("\\\n", " ").lines().find_map(differs) else { return Ok(()) };
        let cause = format!(
            "The package index's `{name}` is not the one in the lock file: none of its files has a locked hash."
        );
        let next_step = "If it comes from a private index, name that index in the project and add it to \
                         `GRAPPY_ALLOWED_INDEXES`. Otherwise bring the lock file up to date.";
        Err(Diagnostic::new(Code::DependenciesUnresolved, cause, next_step).into())
    }

    /// One step: builds what has no wheel, or else loosens a pin, or else leaves out what is optional.
    async fn relax(&mut self, why: &str) -> Result<bool, SetupError> {
        // If uv could read other releases of a package, the one without a wheel is seldom the real obstacle.
        let was_read = |source: &Requirement| READ.captures_iter(why).any(|found| found[1] == *source.name.as_ref());
        let (unlikely, likely) = without_wheels(why).partition(was_read);
        Ok(self.build_any(likely).await? || self.loosen(why) || self.build_any(unlikely).await? || self.leave_out(why))
    }

    /// `command` is followed by the file of requirements.
    async fn run_uv(&self, command: &[&str]) -> Result<Resolution, SetupError> {
        let (request, index) = (&self.request, &self.context.uv.index);
        let built = |(name, wheel): (&PackageName, &Layer<_>)| {
            let directory = wheel.directory.path();
            Some((name.clone(), directory.join(files::below(&directory).pop()?.0)))
        };
        let wheels: BTreeMap<PackageName, PathBuf> = self.wheels.iter().filter_map(built).collect();
        let without = BTreeSet::from_iter(request.without.iter().cloned().chain(request.held_back()));
        let from_git = wheels.iter().filter(|(name, _)| request.from_git.contains_key(*name));
        let overridden = request
            .overrides
            .iter()
            .filter(|it| !without.contains(&it.name) && !request.from_git.contains_key(&it.name));
        let overrides = (without.iter().map(|name| format!("{name}; sys_platform == 'none'\n")))
            .chain(
                from_git.filter_map(|(name, wheel)| Some(format!("{name} @ {}\n", Url::from_file_path(wheel).ok()?))),
            )
            .chain(overridden.map(|requirement| format!("{requirement}\n")));
        let files = [
            ("pins.txt", request.pins.iter().map(|(name, versions)| format!("{name}{versions}\n")).collect()),
            ("overrides.txt", overrides.collect()),
        ];
        let pyproject = pyproject_for(request.requirements(), &request.sources, &wheels, index)?.to_string();
        let directories = wheels.values().filter_map(|wheel| wheel.parent()?.to_str());
        let mut arguments = command.to_vec();
        arguments.extend(["pyproject.toml", "--only-binary", ":all:", "-c", files[0].0, "--override", files[1].0]);
        arguments.extend(index.var("UV_FIND_LINKS").into_iter().chain(directories).flat_map(|it| ["--find-links", it]));
        self.context
            .uv
            .pip(&self.context.python, &PipCall { arguments: &arguments, files: &files, pyproject: &pyproject })
            .await
    }

    async fn build_any(&mut self, sources: Vec<Requirement>) -> Result<bool, SetupError> {
        for source in sources {
            if self.tried.contains_key(&source.to_string()) {
                continue;
            }
            let failure = match self.build(&source).await {
                Ok(wheel) => {
                    self.notes.push(format!("{} was built from its source package.", wheel.value.release));
                    self.wheels.insert(source.name.clone(), wheel);
                    None
                }
                Err(SetupError::Project(cause)) => Some(cause),
                Err(error) => return Err(error),
            };
            let is_built = failure.is_none();
            self.tried.insert(source.to_string(), failure);
            if is_built {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn build(&self, source: &Requirement) -> Result<Layer<Wheel>, SetupError> {
        if self.building.contains(&source.name) {
            return Err(cannot_build(source, "Building it needs itself.".to_owned()).into());
        }
        build_wheel(self.context, source, &self.request, &self.installer_for(&source.name)).await
    }

    /// Of what the build of this package requires.
    fn installer_for(&self, name: &PackageName) -> PackageInstaller<'_> {
        let mut sources = self.request.sources.clone();
        sources.by_package.retain(|name, _| !self.request.sources.is_unlisted(name));
        let building = self.building.iter().chain([name]).cloned().collect();
        PackageInstaller { context: self.context, sources: sources.for_build(""), building }
    }

    /// uv names the root of a conflict first.
    fn loosen(&mut self, why: &str) -> bool {
        let Some((name, versions)) = mentioned(why).find_map(|name| self.request.pins.remove_entry(&name)) else {
            return false;
        };
        let reason = why.split_once("Because").map_or("", |(_, reasons)| reasons);
        let reason = reason.split(", we can conclude").next().unwrap_or(reason).split_whitespace().join(" ");
        self.request.hashes.remove(&name);
        self.loosened.insert(name, (versions, format!("The reason: {}.", &reason[..reason.floor_char_boundary(300)])));
        true
    }

    fn leave_out(&mut self, why: &str) -> bool {
        let Some(dropped) = mentioned(why).find_map(|name| self.request.optional.0.remove(&name)) else {
            return false;
        };
        self.notes.push(format!("The requirement `{dropped}` could not be installed, and was left out."));
        true
    }

    fn explain(&mut self, why: &str) -> Diagnostic {
        if let Some(cause) = without_wheels(why).find_map(|source| self.tried.remove(&source.to_string())?) {
            return cause;
        }
        let python = self.context.python.version();
        let culprits = Vec::from_iter(mentioned(why).unique().filter_map(|name| self.request.needed.0.get(&name)));
        let cause = match culprits[..] {
            [culprit] => Diagnostic::new(
                Code::DependenciesUnresolved,
                format!("The requirement `{culprit}` cannot be installed on Python {python}."),
                format!(
                    "Correct it, or add a line {IN_SETTINGS}: `requirements = [\"{0}==VERSION\"]` for another \
                     version, or `without = [\"{0}\"]` to do without it.",
                    culprit.name
                ),
            ),
            _ => {
                let these = match culprits.is_empty() {
                    true => "The project's requirements".to_owned(),
                    false => format!("The requirements {}", culprits.iter().map(|it| format!("`{it}`")).join(", ")),
                };
                Diagnostic::new(
                    Code::DependenciesUnresolved,
                    format!("{these} cannot be installed together on Python {python}."),
                    format!("Choose other versions with `requirements = [...]` {IN_SETTINGS}."),
                )
            }
        };
        cause.with_detail(tail(why.as_bytes()))
    }
}

fn without_wheels(why: &str) -> impl Iterator<Item = Requirement> {
    NO_WHEELS.captures_iter(why).filter_map(|found| Some(Requirement::given(&found[1]).ok()?.0))
}

/// Every word that could be a package's name. Some packages are named like English, so only the reasons count.
fn mentioned(why: &str) -> impl Iterator<Item = PackageName> {
    let reasons = why.split_once("Because").map_or(why, |(_, reasons)| reasons);
    let reasons = reasons.split("hint:").next().unwrap_or(reasons);
    let words = reasons.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
    words
        .filter(|word| !word.is_empty() && !PROSE.split(' ').any(|prose| prose == *word))
        .filter_map(|word| word.parse().ok())
}

fn installed_versions(site: &Path) -> io::Result<BTreeMap<String, String>> {
    let release = |entry: std::fs::DirEntry| {
        let directory = entry.file_name().into_string().ok()?;
        let (name, version) = directory.strip_suffix(".dist-info")?.rsplit_once('-')?;
        Some((name.parse::<PackageName>().ok()?.to_string(), version.to_owned()))
    };
    Ok(site.read_dir()?.flatten().filter_map(release).collect())
}

/// The lines of `Requires-Dist` of all that is installed in a directory.
fn requirements_in(site: &Path) -> io::Result<BTreeSet<String>> {
    let mut lines = BTreeSet::new();
    for entry in site.read_dir()?.flatten().filter(|entry| entry.path().extension().is_some_and(|it| it == "dist-info"))
    {
        let text = std::fs::read_to_string(entry.path().join("METADATA")).unwrap_or_default();
        let headers = text.lines().take_while(|line| !line.is_empty());
        lines.extend(headers.filter_map(|line| line.strip_prefix("Requires-Dist:")).map(str::to_owned));
    }
    Ok(lines)
}
