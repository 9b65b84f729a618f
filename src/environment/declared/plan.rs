//! Chooses what to install from all that a project declares.

use std::collections::{BTreeMap, BTreeSet};

use pep440_rs::{Operator, Version, VersionSpecifiers};
use pep508_rs::{ExtraName, MarkerEnvironment, PackageName};

use super::chosen_lists::ChosenLists;
use super::layout::{TargetImports, import_roots, provides, target_files};
use super::reader::{DependencyList, ListOrigin, ListPurpose, ProjectMetadata, ProjectReader};
use super::request::{Dependency, GitSource, InstallRequest, PackageSource, is_part_of_pytest};
use super::{Framework, RepoFiles, TestSetup, WheelMetadata};
use crate::config::{RepoSettings, Requirement};
use crate::paths::{join, parent};
use crate::run::{Adjustments, Code, Diagnostic};

const ONLY_FROM_AN_INDEX: &str = "Grappy installs only from a package index or from git";

pub struct PlanOptions<'a> {
    pub settings: &'a RepoSettings,
    pub targets: &'a [String],
    pub with: &'a [String],
    pub adjustments: &'a Adjustments,
    /// The hosts that git requirements may be fetched from.
    pub git_hosts: &'a [String],
}

#[derive(Debug, Default)]
pub struct InstallPlan {
    pub request: InstallRequest,
    /// Directories of the repository to import from, besides what installing the project provides.
    pub import_roots: Vec<String>,
    pub declared_in: Vec<String>,
    pub notes: Vec<String>,
    /// The directories of the repository's other projects that it needs, and that have not been built.
    pub unbuilt: Vec<String>,
    /// The project asks for a pytest that does not run on this Python.
    pub needs_older_python: bool,
}

/// By directory.
pub type BuiltProjects = BTreeMap<String, WheelMetadata>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Necessity {
    /// The project's own dependencies, whose versions are not ours to loosen.
    Exact,
    Required,
    Optional,
}

struct InstallPlanner<'a> {
    reader: &'a ProjectReader<'a>,
    /// By directory: the project under test, and the others of the repository that it depends on.
    projects: BTreeMap<String, ProjectMetadata>,
    built: &'a BuiltProjects,
    expanded: BTreeSet<(String, ExtraName, Necessity)>,
    /// What is asked for and is in no index, each with the list that asks.
    elsewhere: Vec<(Requirement, Necessity, String)>,
    plan: InstallPlan,
}

impl InstallPlan {
    /// A project that is not among `all_built` runs from its tree.
    pub fn new(
        tree: RepoFiles,
        dir: &str,
        python: &MarkerEnvironment,
        all_built: &BuiltProjects,
        options: &PlanOptions,
    ) -> Result<(Self, TestSetup), Diagnostic> {
        let (reader, built) = (ProjectReader::new(tree, dir, python), all_built.get(dir));
        let metadata = built.map_or_else(|| reader.static_metadata(), |wheel| reader.built_metadata(wheel));
        let (mut lists, mut declared) = (reader.lists(&metadata), reader.declared_tests(options.adjustments));
        lists.append(&mut declared.lists);
        if !dir.is_empty()
            && !lists.iter().any(|list| matches!(list.purpose, ListPurpose::Tests | ListPurpose::Development))
        {
            // A repository of several projects often declares its test tools once, at the top.
            let top = ProjectReader::new(tree, "", python);
            lists.extend(top.lists(&ProjectMetadata::default()));
            lists.extend(top.declared_tests(options.adjustments).lists);
        }
        let mut planner = InstallPlanner::new(&reader, metadata, all_built);
        match built {
            Some(_) => planner.plan.request.without.extend(planner.projects[dir].name.clone()),
            None => planner.plan.import_roots = import_roots(tree, dir, options.targets),
        }
        planner.add_project(&lists, built.is_some());
        let named =
            ChosenLists { extras: options.settings.extras.as_deref(), groups: options.settings.groups.as_deref() };
        named.pick(&lists)?.into_iter().for_each(|list| planner.add_list(list, Necessity::Required));
        lists.retain(|list| named.leaves_open(list));
        planner.add_test_lists(&lists);
        planner.add_imported(&lists, &TargetImports::of(tree, options.targets));
        planner.add_missing(&lists, &options.adjustments.missing);
        // Until Python 3.12, every virtual environment had it.
        if options.adjustments.packages_of.is_some() {
            planner.add_package(Requirement::known("setuptools"), Necessity::Optional);
        }
        planner.add_members(declared.wants_all_members, &options.adjustments.missing);
        let tests = reader.test_setup(
            declared,
            options.settings,
            options.targets,
            options.adjustments,
            planner.has_pytest(),
        )?;
        if tests.command.framework == Framework::Pytest {
            let plugins =
                reader.plugins(target_files(options.targets).next().map_or(dir, parent), &tests.command.arguments);
            planner.add("pytest's configuration", plugins, Necessity::Required);
        }
        planner.add_other_pins(&lists);
        planner.require_pytest();
        planner.add_from_git(options.git_hosts);
        planner.leave_out_unlisted();
        planner.add_given(options)?;
        Ok((planner.plan, tests))
    }
}

impl ProjectReader<'_> {
    fn lists(&self, metadata: &ProjectMetadata) -> Vec<DependencyList> {
        let extras = metadata.extras.iter().map(|(name, entries)| DependencyList {
            origin: ListOrigin::Extra(name.to_string()),
            purpose: ListPurpose::of(name.as_ref()),
            entries: entries.clone(),
        });
        let mut lists = self.groups();
        lists.extend(extras);
        lists.extend(self.requirement_files());
        lists.extend(self.poetry_groups());
        lists.extend(self.pipfile());
        lists
    }
}

impl<'a> InstallPlanner<'a> {
    fn new(reader: &'a ProjectReader<'a>, metadata: ProjectMetadata, built: &'a BuiltProjects) -> Self {
        let mut plan = InstallPlan::default();
        let request = &mut plan.request;
        request.sources = reader.sources();
        if let Some((path, lock)) = reader.lock() {
            plan.declared_in.push(path);
            (request.pins, request.hashes) = (lock.pins, lock.hashes);
            request.sources.extend(lock.sources);
        }
        request.overrides = reader.uv_requirements("override");
        for constraint in reader.uv_requirements("constraint") {
            request.pins.entry(constraint.name).or_insert(constraint.versions);
        }
        let own = metadata.name.clone().map(|name| (name, PackageSource::Directory(reader.dir.clone())));
        request.sources.by_package.extend(own);
        let projects = BTreeMap::from([(reader.dir.clone(), metadata)]);
        Self { reader, projects, built, expanded: BTreeSet::new(), elsewhere: Vec::new(), plan }
    }

    fn add_project(&mut self, lists: &[DependencyList], is_installed: bool) {
        let dependencies = self.projects[&self.reader.dir].dependencies.clone();
        // Beside declared dependencies, a plain requirements.txt often lists all that its author had installed, so it
        // gives only pins.
        if dependencies.is_empty() {
            for list in lists.iter().filter(|list| list.purpose == ListPurpose::Running) {
                self.add_list(list, if is_installed { Necessity::Optional } else { Necessity::Required });
            }
        }
        self.add("the project's dependencies", dependencies, Necessity::Exact);
    }

    /// The lists named for tests; failing pytest there, those for development; failing that, the shortest with pytest.
    fn add_test_lists(&mut self, lists: &[DependencyList]) {
        let named_for = |purpose| lists.iter().filter(move |list| list.purpose == purpose);
        for list in named_for(ListPurpose::Tests) {
            self.add_list(
                list,
                if matches!(list.origin, ListOrigin::Runner(_)) { Necessity::Optional } else { Necessity::Required },
            );
        }
        if !self.has_pytest() {
            named_for(ListPurpose::Development).for_each(|list| self.add_list(list, Necessity::Optional));
        }
        let with_pytest =
            lists.iter().filter(|list| list.entries.iter().filter_map(Dependency::package).any(is_pytest));
        if let Some(list) = with_pytest.min_by_key(|list| list.entries.len()).filter(|_| !self.has_pytest()) {
            self.add_list(list, Necessity::Optional);
        }
    }

    /// An import alone installs nothing, but it does choose among the packages that the project declares.
    fn add_imported(&mut self, lists: &[DependencyList], imports: &TargetImports) {
        lists.iter().filter(|list| imports.concern(list)).for_each(|list| self.add_list(list, Necessity::Optional));
        for list in lists {
            for requirement in list.entries.iter().filter_map(Dependency::package) {
                let name = &requirement.name;
                let request = &self.plan.request;
                if imports.include(name) && !request.asks_for(name) && !request.sources.is_unlisted(name) {
                    self.add_sources_of(list);
                    self.add_package(requirement.clone(), Necessity::Optional);
                    push_new(&mut self.plan.declared_in, format!("{} (only {name})", list.origin.label()));
                }
            }
        }
    }

    /// For each thing that a run turned out to lack, the smallest extra or group that has it or is named for it.
    fn add_missing(&mut self, lists: &[DependencyList], missing: &[String]) {
        for name in missing {
            let has_it =
                |package: &Requirement| provides(&package.name, name) && !self.plan.request.asks_for(&package.name);
            let with_it = lists.iter().filter(|list| list.entries.iter().filter_map(Dependency::package).any(has_it));
            let best = with_it.min_by_key(|list| (!matches!(list.origin, ListOrigin::Extra(_)), list.entries.len()));
            let named = || lists.iter().find(|list| list.is_named(name) && matches!(list.origin, ListOrigin::Extra(_)));
            if let Some(list) = best.or_else(named) {
                self.add_list(list, Necessity::Optional);
                push_new(
                    &mut self.plan.notes,
                    format!("The target needs {}, so that was installed too.", list.origin.label()),
                );
            }
        }
    }

    /// A workspace's root that depends on none of its members stands for all of them.
    fn add_members(&mut self, wants_all: bool, missing: &[String]) {
        let is_alone = self.projects.len() == 1 && self.built.get(&self.reader.dir).is_none();
        let mut members = self.reader.workspace_members();
        members.retain(|_| wants_all || is_alone);
        let has = |dir: &str, module: &String| {
            let roots = import_roots(self.reader.tree, dir, &[]).into_iter().map(|root| join(&root, module));
            roots.into_iter().any(|path| self.reader.tree.has_dir(&path) || self.reader.tree.has(&format!("{path}.py")))
        };
        for (name, source) in &self.plan.request.sources.by_package {
            if let PackageSource::Directory(dir) = source
                && missing.iter().any(|module| provides(name, module) || has(dir, module))
            {
                members.push((name.clone(), dir.clone()));
            }
        }
        let entries = members.into_iter().map(|(_, dir)| Dependency::Directory { dir, extras: BTreeSet::new() });
        self.add("the workspace's members", entries.collect(), Necessity::Optional);
    }

    /// Those that are pinned, and on a host that the operator allows.
    fn add_from_git(&mut self, allowed_hosts: &[String]) {
        let request = &mut self.plan.request;
        let is_allowed = |source: &GitSource| allowed_hosts.iter().any(|host| host.eq_ignore_ascii_case(source.host()));
        request.from_git = request.sources.git.clone();
        request.from_git.retain(|_, source| source.revision.is_some() && is_allowed(source));
        for (requirement, need, origin) in std::mem::take(&mut self.elsewhere) {
            let name = requirement.name.clone();
            let why = match self.plan.request.sources.git.get(&name) {
                Some(_) if self.plan.request.from_git.contains_key(&name) => {
                    self.add_package(requirement.in_any_version(), need);
                    continue;
                }
                Some(source) if source.revision.is_some() => {
                    format!("it is in git at `{}`, which `GRAPPY_ALLOWED_GIT_HOSTS` does not list", source.host())
                }
                Some(_) => "it is in git, and is not pinned to a commit or a tag".to_owned(),
                None => ONLY_FROM_AN_INDEX.to_owned(),
            };
            push_new(&mut self.plan.notes, format!("`{name}` ({origin}) was left out: {why}."));
        }
    }

    fn add_other_pins(&mut self, lists: &[DependencyList]) {
        for list in
            lists.iter().filter(|list| list.purpose != ListPurpose::Other && matches!(list.origin, ListOrigin::File(_)))
        {
            if list.purpose == ListPurpose::Running {
                self.add_sources_of(list);
            }
            for pin in list.entries.iter().filter_map(Dependency::package).filter(|pin| pin.is_exact()) {
                if self.pin(pin) {
                    push_new(&mut self.plan.declared_in, list.origin.label());
                }
            }
        }
    }

    fn add_sources_of(&mut self, list: &DependencyList) {
        let sources = &mut self.plan.request.sources;
        for entry in &list.entries {
            match entry {
                Dependency::Sources(more) => sources.extend(more.clone()),
                Dependency::Elsewhere(found) => sources.set(found.name.clone(), PackageSource::Elsewhere),
                _ => {}
            }
        }
    }

    /// No other package may bring in an index's package of the same name either. Grappy cannot do without pytest.
    fn leave_out_unlisted(&mut self) {
        let names = Vec::from_iter(self.plan.request.sources.by_package.keys().cloned());
        for name in names {
            let request = &mut self.plan.request;
            if request.from_git.contains_key(&name) {
                request.pins.remove(&name);
            } else if is_part_of_pytest(&name) && request.sources.by_package[&name] == PackageSource::Elsewhere {
                request.sources.by_package.remove(&name);
                self.plan.notes.push(format!("`{name}` was taken from the package index, since pytest needs it."));
            } else if request.sources.is_unlisted(&name) && !self.is_unbuilt_project(&name) {
                if self.plan.request.asks_for(&name) {
                    self.leave_out("its source", name.as_ref());
                }
                self.plan.request.without.insert(name);
            }
        }
    }

    /// It is ahead of any installed copy on the path, and pytest may need such a copy.
    fn is_unbuilt_project(&self, name: &PackageName) -> bool {
        is_part_of_pytest(name) && self.projects[&self.reader.dir].name.as_ref() == Some(name)
    }

    fn require_pytest(&mut self) {
        let (request, mut floor) = (&mut self.plan.request, Requirement::known(OLDEST_PYTEST));
        let (oldest, instead) = oldest_pytest_on(self.reader.python);
        let listed = request.requirements().filter(|found| found.name == floor.name).map(|found| &found.versions);
        let too_old = listed.chain(request.pins.get(&floor.name)).find(|it| ends_before(it, &oldest)).cloned();
        if let Some(old) = too_old {
            let python = self.reader.python.python_version();
            self.plan
                .notes
                .push(format!("The project asks for pytest{old}, but on Python {python} Grappy needs {oldest}."));
            self.plan.needs_older_python = !OLDEST_PYTEST.ends_with(&oldest.to_string());
            // Its plugins and its library `py` were pinned to match it.
            let names = Vec::from_iter(request.requirements().map(|it| &it.name).chain(request.pins.keys()).cloned());
            let goes_with_it = |name: &&PackageName| {
                matches!(name.as_ref().split('-').next(), Some("pytest")) || name.as_ref() == "py"
            };
            names.iter().filter(goes_with_it).for_each(|name| request.loosen(name));
            // Its newest release needs a newer pluggy than it declares.
            if request.asks_for(&Requirement::known("pytest-cov").name) {
                request.needed.add(Requirement::known("pytest-cov<5"));
            }
            floor = Requirement::known(instead);
        }
        request.optional.0.remove(&floor.name).into_iter().chain([floor]).for_each(|pytest| request.needed.add(pytest));
    }

    /// What a person gave Grappy has the last word.
    fn add_given(&mut self, options: &PlanOptions) -> Result<(), Diagnostic> {
        let request = &mut self.plan.request;
        for (origin, lines) in
            [("the `requirements` setting", &options.settings.requirements[..]), ("--with", options.with)]
        {
            for line in lines {
                let (requirement, marker) = Requirement::given(line).map_err(|problem| {
                    Diagnostic::new(
                        Code::DependenciesUnresolved,
                        format!("{problem}."),
                        format!("In {origin}, name a package of the index."),
                    )
                })?;
                if !marker.evaluate(self.reader.python, &[]) {
                    continue;
                }
                let (oldest, instead) = oldest_pytest_on(self.reader.python);
                if is_pytest(&requirement) && ends_before(&requirement.versions, &oldest) {
                    let cause = format!(
                        "Grappy needs pytest {oldest} or later on this Python, and {origin} asks for `{requirement}`."
                    );
                    return Err(Diagnostic::new(
                        Code::DependenciesUnresolved,
                        cause,
                        format!("Ask for `{instead}`, or for an older Python with the `python` setting."),
                    ));
                }
                if !requirement.versions.is_empty() {
                    request.loosen(&requirement.name);
                }
                if request.sources.by_package.get(&requirement.name) == Some(&PackageSource::Elsewhere) {
                    let name = &requirement.name;
                    request.sources.by_package.remove(name);
                    request.without.remove(name);
                    request.from_git.remove(name);
                    self.plan.notes.push(format!("`{name}` was taken from the package index, as {origin} asks."));
                }
                request.needed.add(requirement);
                push_new(&mut self.plan.declared_in, origin.to_owned());
            }
        }
        request.needed.add(Requirement::known(OLDEST_PYTEST));
        request.without.extend(options.settings.without.iter().cloned());
        Ok(())
    }

    fn has_pytest(&self) -> bool {
        self.plan.request.requirements().any(|found| found.name.as_ref().split('-').next() == Some("pytest"))
    }

    fn add_list(&mut self, list: &DependencyList, need: Necessity) {
        self.add(&list.origin.label(), list.entries.clone(), need);
    }

    fn add(&mut self, origin: &str, mut entries: Vec<Dependency>, need: Necessity) {
        while let Some(entry) = entries.pop() {
            match entry {
                Dependency::Package(found) | Dependency::Elsewhere(found)
                    if self.plan.request.sources.is_unlisted(&found.name) =>
                {
                    match self.plan.request.sources.by_package[&found.name].clone() {
                        PackageSource::Directory(dir) => {
                            entries.push(Dependency::Directory { dir, extras: found.extras })
                        }
                        _ => self.elsewhere.push((found, need, origin.to_owned())),
                    }
                }
                Dependency::Sources(sources) => self.plan.request.sources.extend(sources),
                Dependency::Package(found) if need == Necessity::Optional && is_tool(&found.name) => {}
                Dependency::Package(found) => {
                    self.add_package(found, need);
                    push_new(&mut self.plan.declared_in, origin.to_owned());
                }
                Dependency::Hashes(release, hashes) => {
                    let request = &mut self.plan.request;
                    if request.pins.get(&release.name) == Some(&release.versions) {
                        request.hashes.entry(release.name).or_insert(hashes);
                    }
                }
                Dependency::Pin(pin) => drop(self.pin(&pin)),
                Dependency::Directory { dir, extras } if self.reader.tree.has_dir(&dir) => {
                    entries.extend(self.expand(&dir, extras, need));
                }
                Dependency::Directory { dir: text, .. } | Dependency::Unusable(text) => self.leave_out(origin, &text),
                Dependency::Elsewhere(found) => {
                    self.plan.request.sources.set(found.name.clone(), PackageSource::Elsewhere);
                    self.elsewhere.push((found, need, origin.to_owned()));
                }
            }
        }
    }

    fn add_package(&mut self, mut requirement: Requirement, need: Necessity) {
        if need != Necessity::Exact && requirement.is_exact() {
            self.pin(&requirement);
            requirement = requirement.in_any_version();
        }
        // These build only against the client library of a server that the tests will not have.
        let is_a_driver = ["cx-oracle", "mariadb", "mysqlclient", "pyodbc"].contains(&requirement.name.as_ref());
        let request = &mut self.plan.request;
        if need == Necessity::Optional || is_a_driver { &mut request.optional } else { &mut request.needed }
            .add(requirement);
    }

    /// The first word on a version stands, and the lock file speaks first.
    fn pin(&mut self, pin: &Requirement) -> bool {
        let is_new = !pin.versions.is_empty() && !self.plan.request.pins.contains_key(&pin.name);
        if is_new {
            self.plan.request.pins.insert(pin.name.clone(), pin.versions.clone());
        }
        is_new
    }

    /// What a project of this repository brings with it, less what it has brought already.
    fn expand(&mut self, dir: &str, extras: BTreeSet<ExtraName>, need: Necessity) -> Vec<Dependency> {
        let mut entries = Vec::new();
        if !self.projects.contains_key(dir) {
            let reader = ProjectReader::new(self.reader.tree, dir, self.reader.python);
            let built = self.built.get(dir);
            let metadata = built.map_or_else(|| reader.static_metadata(), |wheel| reader.built_metadata(wheel));
            self.plan.request.sources.extend(reader.sources());
            entries.clone_from(&metadata.dependencies);
            self.plan.request.without.extend(metadata.name.clone());
            if built.is_none() {
                self.plan.import_roots.extend(import_roots(self.reader.tree, dir, &[]));
                self.plan.notes.push(format!("The project in `{dir}/` is imported from the tree, and was not built."));
                self.plan.unbuilt.push(dir.to_owned());
            }
            self.projects.insert(dir.to_owned(), metadata);
        }
        for extra in extras {
            if self.expanded.insert((dir.to_owned(), extra.clone(), need)) {
                entries.extend(self.projects[dir].extras.get(&extra).cloned().unwrap_or_default());
            }
        }
        entries
    }

    fn leave_out(&mut self, origin: &str, what: &str) {
        let note = format!("`{what}` ({origin}) was left out: {ONLY_FROM_AN_INDEX}.");
        push_new(&mut self.plan.notes, note);
    }
}

fn push_new(list: &mut Vec<String>, text: String) {
    if !list.contains(&text) {
        list.push(text);
    }
}

fn is_pytest(requirement: &Requirement) -> bool {
    requirement.name.as_ref() == "pytest"
}

const OLDEST_PYTEST: &str = "pytest>=4.6";

/// With what is asked for in place of an older one.
fn oldest_pytest_on(python: &MarkerEnvironment) -> (Version, &'static str) {
    match python.python_version().version.release() {
        [3, ..10] => (Version::new([4, 6]), "pytest>=4.6,<5"),
        [3, 10 | 11] => (Version::new([6, 2, 4]), "pytest>=6.2.4,<7"),
        _ => (Version::new([7]), "pytest>=7,<8"),
    }
}

fn ends_before(versions: &VersionSpecifiers, floor: &Version) -> bool {
    versions.iter().any(|clause| match clause.operator() {
        Operator::GreaterThan | Operator::GreaterThanEqual | Operator::NotEqual | Operator::NotEqualStar => false,
        Operator::LessThan => clause.version() <= floor,
        Operator::EqualStar => clause.version() < floor && !floor.release().starts_with(clause.version().release()),
        Operator::TildeEqual => clause.version() < floor && !clause.contains(floor),
        _ => clause.version() < floor,
    })
}

/// Large, and of no use to a test. A name stands for its plugins too.
const TOOLS: &str = "black bump2version bumpversion codecov commitizen coveralls flake8 furo hatch ipdb ipykernel \
    ipython isort jupyter jupyterlab mkdocs mkdocstrings mypy myst notebook nox pdm poetry pre-commit pylint pyright \
    reno ruff sphinx sphinxcontrib towncrier tox twine types uv";

fn is_tool(name: &PackageName) -> bool {
    let mut rests = TOOLS.split(' ').filter_map(|tool| name.as_ref().strip_prefix(tool));
    rests.any(|rest| rest.is_empty() || rest.starts_with('-'))
}
