//! Failures that come from the environment. No patch could cure one, so none is RED.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use super::wording::listed;
use crate::config::IN_SETTINGS;
use crate::patch::ReadFile;
use crate::pattern::pattern;
use crate::python::{self, Failure, Phase, Report, TestResult, UnmetNeed, function_of};
use crate::run::{Code, Diagnostic, Listing, OLDEST_PYTHON, Redactor};

/// By the minor version of Python 3 that removed it, or made it an error.
const REMOVED_FROM_PYTHON: [(u32, &str); 5] = [
    // The first is what `types.CodeType` says of its old arguments.
    (8, r"an integer is required \(got type bytes\)|'time' has no attribute 'clock'|attribute 'linux_distribution'"),
    (
        10,
        r"'collections' has no attribute '(?:Mutable)?(?:Mapping|Sequence|Set|Iterable|Iterator|Callable|Hashable|Sized)'|name '(?:Mutable)?(?:Mapping|Sequence|Set|Iterable|Iterator|Callable|Hashable|Sized)' from 'collections'|\*loop\* parameter",
    ),
    (11, r"'(?:getargspec|formatargspec)'|'asyncio' has no attribute 'coroutine'|global flags not at the start"),
    (
        12,
        r"named '(?:imp|distutils|asyncore|asynchat|smtpd)'|'SafeConfigParser'|'ImpImporter'|'ssl' has no attribute 'wrap_socket'|attribute '(?:assertEquals|assertRaisesRegexp|assertRegexpMatches|readfp)'",
    ),
    (13, r"named '(?:aifc|audioop|cgi|cgitb|crypt|imghdr|lib2to3|mailcap|nntplib|pipes|sndhdr|telnetlib|uu|xdrlib)'"),
];

const SERVICES: [(u16, &str); 14] = [
    (1433, "SQL Server"),
    (1883, "MQTT"),
    (3306, "MySQL"),
    (4222, "NATS"),
    (4566, "LocalStack"),
    (5432, "PostgreSQL"),
    (5672, "RabbitMQ"),
    (6379, "Redis"),
    (7687, "Neo4j"),
    (9042, "Cassandra"),
    (9092, "Kafka"),
    (9200, "Elasticsearch"),
    (11211, "Memcached"),
    (27017, "MongoDB"),
];

/// Where a project says what its tests need, and how they are run.
static CONFIGURATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)\A(?: \.github/workflows/.+ | \.circleci/.+ | (?:[^/]+/){0,2} (?: tox\.(?:ini|toml) | noxfile\.py | pytest\.ini
          | pyproject\.toml | setup\.(?:py|cfg) | [Mm]akefile | [Jj]ustfile | manage\.py | run_?tests\.(?:py|sh) | test\.sh
          | \.python-version | \.travis\.yml | \.gitlab-ci\.yml | \.env(?:rc|\.test)? | [^/]*compose[^/]*\.ya?ml
          | [^/]*(?:requirements|constraints)[^/]*(?:/[^/]+)?\.txt | (?:uv|poetry|pdm)\.lock ))\z",
    )
});

/// A test's name that says that something is absent on purpose.
static NAMES_AN_ABSENCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)refus|unreachable|unavailable|offline|_down|closed|dead|without|missing|absent|unset|not_(?:set|running|configured)|unconfigured|_no_|default|fall(?:s|ing)?_?back|connection_?(?:error|fail)",
    )
});

/// How programs complain of the machine that they run on.
static ABOUT_THE_MACHINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)credential|specify a region|\$?\bdisplay\b|shared object|load library|'/(?:etc|var|run|opt|srv|home|usr|mnt|data)/|permission denied|read-only file|connect|unreachable|not (?:configured|installed|running|available|set)\b|environment variable|unsupported locale|no time zone|download|api.?key",
    )
});

/// The unpatched tree, and the Python that runs it.
#[derive(Clone, Copy)]
pub struct UnpatchedTree<'a> {
    pub listing: &'a Listing,
    pub read: ReadFile<'a>,
    /// Such as `3.12.1`.
    pub python: &'a str,
    pub is_oracle: &'a dyn Fn(&str) -> bool,
}

/// What seems to be wrong with the environment.
pub struct EnvironmentFault {
    pub diagnostic: Diagnostic,
    /// Otherwise a bug could look the same, and the rest of the suite has to tell.
    pub is_certain: bool,
    failed: TestResult,
}

impl EnvironmentFault {
    /// A bug breaks the tests that are about it. A broken environment breaks the others too, in the same way.
    pub fn is_confirmed_by(&self, suite: &Report) -> bool {
        let others = || suite.results().filter(|other| function_of(&other.id) != function_of(&self.failed.id));
        let alike = others().filter(|other| other.fails_like(&self.failed)).count();
        let passing = others().filter(|other| other.outcome.is_pass()).count();
        if self.failed.reached_its_body() { alike > passing } else { alike > 0 || passing == 0 }
    }
}

/// A variable's value, and the file that gives it.
struct Assignment<'a> {
    path: &'a str,
    /// Absent when it is a template.
    value: Option<String>,
}

impl<'a> UnpatchedTree<'a> {
    pub fn environment_fault(&self, result: &TestResult) -> Option<EnvironmentFault> {
        let failure = result.failure.as_ref()?;
        let known = || failure.needs.iter().find_map(|need| self.unmet(need, result, failure));
        let (diagnostic, is_certain) = (self.python_too_new(result, failure))
            .or_else(|| self.uninstalled_member(failure))
            .map(|diagnostic| (diagnostic, true))
            .or_else(known)
            .or_else(|| Some((unknown_fault(result, failure)?, false)))?;
        Some(EnvironmentFault { diagnostic: diagnostic.with_detail(&failure.text), is_certain, failed: result.clone() })
    }

    /// The variables that the project's own runner sets, and that its code looked for in vain in this run.
    pub fn runner_variables(&self, report: &Report) -> BTreeMap<String, String> {
        let value = |name: &String| Some((name.clone(), self.assignment(name)?.value?));
        report.unset_variables.iter().filter_map(value).collect()
    }

    /// `with_them` ran with the [`Self::runner_variables`] set. If that changes the failure, it was not the project's.
    pub fn needs_no_runner_variable(&self, runs: [&Report; 2], with_them: &Report) -> Result<(), Diagnostic> {
        let fails_alike_in = |result: &TestResult, other: &Report| other.failures().any(|it| it.fails_like(result));
        match runs[0].failures().find(|result| fails_alike_in(result, runs[1]) && !fails_alike_in(result, with_them)) {
            Some(_) => Err(self.missing_variables(&Vec::from_iter(self.runner_variables(runs[0]).keys()))),
            None => Ok(()),
        }
    }

    /// With whether that is certain.
    fn unmet(&self, need: &UnmetNeed, result: &TestResult, failure: &Failure) -> Option<(Diagnostic, bool)> {
        let in_source = failure.frames.iter().any(|frame| !(self.is_oracle)(&frame.path));
        let name_of_test = function_of(&result.id).rsplit("::").next().unwrap_or_default();
        let names_an_absence = in_source && NAMES_AN_ABSENCE.is_match(name_of_test);
        let may_be_meant = names_an_absence && result.reached_its_body();
        match need {
            UnmetNeed::DjangoSetup => Some((self.django_not_set_up(), !may_be_meant)),
            UnmetNeed::Variable { name } => {
                let removal =
                    format!(r#"(?:delenv|environ\.pop|del os\.environ)[(\[]\s*["']{}["']"#, regex::escape(name));
                let is_removed = Regex::new(&removal).is_ok_and(|it| it.is_match(&self.text(result.path())));
                let is_declared = self.assignment(name).is_some();
                let is_certain = match is_declared {
                    true => !may_be_meant,
                    false => !in_source || !result.reached_its_body() && !names_an_absence,
                };
                let all = failure
                    .needs
                    .iter()
                    .filter_map(|it| if let UnmetNeed::Variable { name } = it { Some(name) } else { None });
                (is_declared || !is_removed).then(|| (self.missing_variables(&all.collect::<Vec<_>>()), is_certain))
            }
            UnmetNeed::Connection { host, port, is_the_error, chosen_by_test } => {
                let service = SERVICES.iter().find(|(usual, _)| Some(*usual) == *port).map(|(_, name)| *name);
                let is_local =
                    matches!(host.as_str(), "localhost" | "::1" | "0.0.0.0" | "") || host.starts_with("127.");
                let is_declared = service.is_some() || port.is_some_and(|port| self.publishes(port));
                let is_own_address = *chosen_by_test && is_local && !is_declared || host.ends_with(".invalid");
                let is_certain =
                    *is_the_error && !may_be_meant && (is_declared || !is_local || !result.reached_its_body());
                let diagnostic = missing_service(host, *port, service, is_local || host.starts_with('/'));
                (!is_own_address).then_some((diagnostic, is_certain))
            }
            UnmetNeed::Program { name } => {
                let cause = format!("The test needs the program `{name}`, which the sandbox lacks.");
                let next_step = format!("Install it under /usr, or name an `image` that has it {IN_SETTINGS}.");
                Some((Diagnostic::new(Code::MissingFromSandbox, cause, next_step), !may_be_meant))
            }
            UnmetNeed::Library { package, version, fails_to_load } => {
                let is_drift = *fails_to_load || !result.reached_its_body() && !self.asks_for(package, version);
                is_drift.then(|| (dependency_too_new(package, version, *fails_to_load, failure), true))
            }
        }
    }

    pub(super) fn django_not_set_up(&self) -> Diagnostic {
        let in_a_file = self.listing.keys().filter(|path| path.ends_with("settings.py") && !path.starts_with("src/"));
        let guess = in_a_file.min_by_key(|path| (!path.contains("test"), path.len()));
        let module = (self.assignment("DJANGO_SETTINGS_MODULE").and_then(|assignment| assignment.value))
            .or_else(|| Some(guess?.strip_suffix(".py")?.replace('/', ".")));
        let next_step = format!(
            "Add `runner = \"python -m django test --settings={}\"` {IN_SETTINGS}, or give the project's own script there.",
            module.as_deref().unwrap_or("...")
        );
        let cause = "Django is not set up for the tests: nothing loads its settings and makes the test database.";
        Diagnostic::new(Code::DjangoNotSetUp, cause, next_step)
    }

    fn missing_variables(&self, names: &[&String]) -> Diagnostic {
        let setting = |name: &&String| {
            let shown = self.assignment(name).filter(|assignment| !Redactor::is_secret_file(assignment.path));
            format!("{name} = {:?}", shown.and_then(|assignment| assignment.value).as_deref().unwrap_or("..."))
        };
        let given_by = names.iter().find_map(|name| self.assignment(name)).map(|assignment| assignment.path);
        let cause = format!(
            "The tests need the environment variable {}, which is not set.{}",
            listed(names),
            given_by.map_or_else(String::new, |path| format!(
                " The project sets it in `{path}`, where Grappy cannot tell that it is for these tests."
            ))
        );
        let settings = names.iter().map(setting).collect::<Vec<_>>().join(", ");
        Diagnostic::new(Code::MissingVariable, cause, format!("Add `env = {{ {settings} }}` {IN_SETTINGS}."))
    }

    /// A project that names the Python which broke it, or names none, has a bug instead.
    fn python_too_new(&self, result: &TestResult, failure: &Failure) -> Option<Diagnostic> {
        let running: u32 = self.python.split('.').nth(1)?.parse().ok()?;
        let matches = |(minor, error): &(u32, &str)| *minor <= running && pattern(error).is_match(&failure.message);
        let (removed_in, _) = REMOVED_FROM_PYTHON.into_iter().find(matches)?;
        let named = self.python_versions();
        // A dependency that is too old for this Python is no fault of the project's.
        let in_a_dependency =
            failure.needs.iter().any(|it| matches!(it, UnmetNeed::Library { fails_to_load: true, .. }));
        // One version is only a lower bound, and a test that got as far as its body may be about that very error.
        let is_older =
            named.last().is_some_and(|newest| *newest < removed_in) && (named.len() > 1 || !result.reached_its_body());
        let cause = format!(
            "Python {} is too new for the project, which uses something that Python 3.{removed_in} removed: {}",
            self.python,
            failure.summary()
        );
        let next_step = match removed_in > OLDEST_PYTHON {
            true => {
                let older = named.last().map_or(removed_in, |newest| *newest).clamp(OLDEST_PYTHON, removed_in - 1);
                format!("Add `python = \"3.{older}\"` {IN_SETTINGS}.")
            }
            false => "Grappy's own runner needs 3.8. Run the tests on an older Python with `--command`.".to_owned(),
        };
        (in_a_dependency || is_older).then(|| Diagnostic::new(Code::PythonTooNew, cause, next_step))
    }

    /// Another project of this repository, such as a member of a uv workspace.
    fn uninstalled_member(&self, failure: &Failure) -> Option<Diagnostic> {
        let missing = failure.missing_module.as_ref()?;
        let manifests = self.listing.keys().filter_map(|path| path.rsplit_once('/'));
        let mut members = manifests.filter(|(_, file)| matches!(*file, "pyproject.toml" | "setup.py" | "setup.cfg"));
        let (member, next_step) = if failure.is_a("PackageNotFoundError") {
            let name = Regex::new(&format!(r#"(?im)^\s*name\s*=\s*["']?{}["',\s]"#, any_spelling(missing))).ok()?;
            let (member, _) = members.find(|(dir, file)| name.is_match(&self.text(&format!("{dir}/{file}"))))?;
            (member, format!("Add `project-dir = \"{member}\"` {IN_SETTINGS}, so that Grappy installs it."))
        } else {
            let module = missing.replace('.', "/");
            let has_it = |root: &String| {
                [".py", "/__init__.py"].iter().any(|end| self.listing.contains_key(&format!("{root}/{module}{end}")))
            };
            let is_importer =
                |dir: &str| failure.frames.last().is_some_and(|it| it.path.starts_with(&format!("{dir}/")));
            let (member, root) = members
                .filter(|(dir, _)| !is_importer(dir))
                .find_map(|(dir, _)| Some((dir, [dir.to_owned(), format!("{dir}/src")].into_iter().find(has_it)?)))?;
            (
                member,
                format!(
                    "Add `env = {{ PYTHONPATH = \"{root}\" }}` {IN_SETTINGS}, with the path from where the tests run."
                ),
            )
        };
        let cause = format!(
            "The tests need `{missing}` from the workspace member `{member}`, which Grappy did not install: {}",
            failure.summary()
        );
        Some(Diagnostic::new(Code::MemberNotInstalled, cause, next_step))
    }

    fn assignment(&self, name: &str) -> Option<Assignment<'a>> {
        let name = regex::escape(name);
        let form =
            format!(r#"(?m)(?:^|[^\w$]){name}(?:["']\]?\s*[=:,]|[ \t]*(?:[:?]?=|:))[ \t]*(?:"(.*?)"|'(.*?)'|(\S+))"#);
        let form = Regex::new(&form).ok()?;
        self.configuration().filter(|(path, _)| !path.contains("compose")).find_map(|(path, text)| {
            let value = form.captures(&text)?.iter().skip(1).flatten().next()?.as_str().to_owned();
            Some(Assignment { path, value: Some(value).filter(|value| !value.contains(['$', '{', '\0'])) })
        })
    }

    /// Whether a container of the project's CI or Compose file has this port.
    fn publishes(&self, port: u16) -> bool {
        let mapping = pattern(&format!(r"\b{port}:\d{{2,5}}\b"));
        self.configuration().any(|(path, text)| path.ends_with("ml") && mapping.is_match(&text))
    }

    /// Whether the project pins the package, or asks for at least the release that is installed.
    fn asks_for(&self, package: &str, version: &str) -> bool {
        let (name, release) = (any_spelling(package), Vec::from_iter(version.split('.').take(2)).join(r"\."));
        let pinned =
            format!(r#"(?im)(?:^|["'\s]){name}(?:\[.*?\])?\s*(?:[<=~][=\d]|>=\s*{release}\b|>[^"'\n]*<|= "[\^~\d])"#);
        let Ok(pin) = Regex::new(&format!(r#"{pinned}|^name = "{name}"\nversion"#)) else { return false };
        self.configuration().any(|(_, text)| pin.is_match(&text))
    }

    /// The minor versions of Python 3 in the project's classifiers, requirements and test matrices.
    pub fn python_versions(&self) -> BTreeSet<u32> {
        let lists = pattern(
            r#"(?im)python(?:[-_]versions?|_requires)?["']?\s*[:=].*|^\s*-?\s*["']?3\.\d+[.\d]*["']?,?\s*$|\bpy3?(?:\{[\d, ]+\}|\d+\b)"#,
        );
        let minor = pattern(r"(?:\b3\.|py3\{?|[{,] ?3?)(\d\d?)\b");
        let texts: Vec<_> = self.configuration().filter(|(path, _)| !path.ends_with(".lock")).collect();
        let found = texts
            .iter()
            .flat_map(|(_, text)| lists.find_iter(text))
            .flat_map(|list| minor.captures_iter(list.as_str()));
        found.filter_map(|version| version[1].parse().ok()).filter(|minor| (4..25).contains(minor)).collect()
    }

    fn configuration(&self) -> impl Iterator<Item = (&'a str, String)> {
        self.listing.keys().filter(|path| CONFIGURATION.is_match(path)).map(|path| (path.as_str(), self.text(path)))
    }

    fn text(&self, path: &str) -> String {
        python::decode(&(self.read)(path).unwrap_or_default()).into_owned()
    }
}

/// A pattern for a package's name, in which `-`, `_` and `.` are the same.
fn any_spelling(package: &str) -> String {
    package.split(['-', '_', '.']).map(regex::escape).collect::<Vec<_>>().join("[-_.]")
}

fn missing_service(host: &str, port: Option<u16>, service: Option<&str>, is_local: bool) -> Diagnostic {
    let address = port.map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    let allow = format!("`network = \"always\"` {IN_SETTINGS}");
    if service.is_none() && !is_local {
        let cause = format!("The test needs the network, to reach `{address}`, and the sandbox has none.");
        return Diagnostic::new(
            Code::MissingFromSandbox,
            cause,
            format!("If you trust the tests with it, add {allow}."),
        );
    }
    let server = service.map_or_else(|| "a server".to_owned(), |name| format!("a {name} server"));
    let cause = format!("The tests need {server} at `{address}`, and none runs in the sandbox.");
    let next_step = match service {
        Some("Redis") if is_local => format!("Add `services = [\"redis\"]` {IN_SETTINGS}."),
        Some("PostgreSQL") if is_local => format!("Add `services = [\"postgres\"]` {IN_SETTINGS}."),
        _ => format!("Start the server from a fixture, or start it on this machine and add {allow}."),
    };
    Diagnostic::new(Code::MissingService, cause, next_step)
}

fn dependency_too_new(package: &str, version: &str, fails_to_load: bool, failure: &Failure) -> Diagnostic {
    let (major, minor) = version.split_once('.').unwrap_or((version, ""));
    let limit =
        if major == "0" { format!("0.{}", minor.split('.').next().unwrap_or_default()) } else { major.to_owned() };
    let what = match fails_to_load {
        true => "cannot be imported with the other packages that were installed",
        false => "is too new for the project, which does not pin it",
    };
    let next_step = format!(
        "Pin the release that the project was written for, for example with `--with '{package}<{limit}'`, or with \
         `requirements` {IN_SETTINGS}."
    );
    let cause = format!("The dependency {package} {version} {what}: {}", failure.summary());
    Diagnostic::new(Code::DependencyTooNew, cause, next_step)
}

/// Of no kind that is known by name. Errors that only wrong code raises are left out.
fn unknown_fault(result: &TestResult, failure: &Failure) -> Option<Diagnostic> {
    let is_typo =
        ["TypeError", "AttributeError", "NameError", "SyntaxError", "KeyError"].iter().any(|it| failure.is_a(it));
    let is_import = failure.is_a("ImportError") && !failure.message.contains("shared object");
    let is_early = !result.reached_its_body() && failure.phase != Phase::Teardown;
    let cause = format!(
        "The environment is broken: the target fails before its own code runs, and so does the rest of the suite: {}",
        failure.summary()
    );
    let next_step = format!("Provide what it asks for with `env`, `setup`, `requirements` or `image` {IN_SETTINGS}.");
    (is_early && !is_typo && !is_import && ABOUT_THE_MACHINE.is_match(&failure.summary()))
        .then(|| Diagnostic::new(Code::BrokenEnvironment, cause, next_step))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::patch::sample::Tree;
    use crate::python::Frame;
    use crate::run::Outcome;

    fn failed(name: &str, phase: Phase, error: &str, needs: Vec<UnmetNeed>) -> TestResult {
        let (class, message) = error.split_once(": ").unwrap();
        let frame = Frame { path: "app.py".into(), line: 1, function: "run".into() };
        let failure = Failure {
            phase,
            classes: vec![class.into()],
            message: message.into(),
            frames: vec![frame.clone()],
            needs,
            ..Failure::default()
        };
        let result = TestResult::new(format!("test_app.py::{name}"), Outcome::Failed);
        TestResult { failure: Some(Box::new(failure)), body: (phase == Phase::Call).then_some(frame), ..result }
    }

    fn fault(files: &[(&str, &str)], result: &TestResult) -> Option<EnvironmentFault> {
        let tree = Tree::of(files);
        let (read, is_oracle) = (&|path: &str| tree.read(path), &|path: &str| path.starts_with("test"));
        UnpatchedTree { listing: &tree.listing, read, python: "3.12.1", is_oracle }.environment_fault(result)
    }

    fn verdict(files: &[(&str, &str)], result: &TestResult) -> Option<(Code, bool)> {
        fault(files, result).map(|fault| (fault.diagnostic.code, fault.is_certain))
    }

    #[test]
    fn a_python_is_too_new_only_for_a_project_that_names_none_as_new() {
        let result = failed("test_a", Phase::Collect, "ModuleNotFoundError: No module named 'imp'", vec![]);
        for (file, is_too_new) in [
            (("setup.py", "'Programming Language :: Python :: 3.8',"), true),
            (("setup.cfg", "python_requires = >=3.6"), true),
            (("tox.ini", "envlist = py{37,38}, py311"), true),
            (("tox.ini", "envlist = py3{8,12}"), false),
            (("tox.ini", "envlist = py{38,312}"), false),
            ((".github/workflows/ci.yml", "python-version:\n  - '3.9'\n  - '3.12'\n"), false),
            (("pyproject.toml", "requires-python = '>=3.12'"), false),
            (("pyproject.toml", "dependencies = ['python-slugify>=3.5']"), false),
        ] {
            assert_eq!(verdict(&[file], &result), is_too_new.then_some((Code::PythonTooNew, true)), "{file:?}");
        }
    }

    #[test]
    fn a_dependency_is_too_new_only_if_the_project_does_not_ask_for_that_release() {
        let need = UnmetNeed::Library { package: "Werkzeug".into(), version: "3.1.3".into(), fails_to_load: false };
        let result = failed("test_a", Phase::Collect, "ImportError: cannot import name 'url_quote'", vec![need]);
        for (file, is_too_new) in [
            (("setup.cfg", "install_requires =\n    werkzeug >= 2.2.2\n"), true),
            (("requirements.txt", "werkzeug\nclick==8.0\n"), true),
            (("requirements.txt", "werkzeug==3.1.3\n"), false),
            (("pyproject.toml", "dependencies = ['Werkzeug>=3.1']"), false),
            (("pyproject.toml", "dependencies = ['Werkzeug>=2,<4']"), false),
            (("uv.lock", "[[package]]\nname = \"werkzeug\"\nversion = \"3.1.3\"\n"), false),
        ] {
            assert_eq!(verdict(&[file], &result), is_too_new.then_some((Code::DependencyTooNew, true)), "{file:?}");
        }
    }

    #[test]
    fn the_next_step_has_the_value_that_the_projects_runner_gives_unless_it_is_secret() {
        let result =
            failed("test_a", Phase::Call, "KeyError: 'ZONE'", vec![UnmetNeed::Variable { name: "ZONE".into() }]);
        for (file, value) in [
            (("tox.ini", "setenv =\n    ZONE = north\n"), "north"),
            (("noxfile.py", "session.run('pytest', env={'ZONE': 'north'})"), "north"),
            (("noxfile.py", "session.env['ZONE'] = 'north'"), "north"),
            (("Makefile", "test:\n\tZONE=north pytest\n"), "north"),
            ((".github/workflows/ci.yml", "env:\n  ZONE: north\n"), "north"),
            ((".github/workflows/ci.yml", "env:\n  ZONE: ${{ secrets.ZONE }}\n"), "..."),
            ((".env", "ZONE=north\n"), "..."),
        ] {
            let fault = fault(&[file], &result).unwrap();
            assert!(
                fault.is_certain && fault.diagnostic.next_step.unwrap().contains(&format!("ZONE = \"{value}\"")),
                "{file:?}"
            );
        }
        assert_eq!(verdict(&[], &result), Some((Code::MissingVariable, false)));
        assert_eq!(verdict(&[("test_app.py", "monkeypatch.delenv('ZONE', False)")], &result), None);
    }

    #[test]
    fn a_refused_connection_is_the_environments_unless_the_test_is_about_it() {
        for (name, phase, host, port, chosen_by_test, expected) in [
            ("test_no_rows", Phase::Setup, "localhost", 5432, false, Some((Code::MissingService, true))),
            ("test_count", Phase::Call, "db", 27017, true, Some((Code::MissingService, true))),
            ("test_count", Phase::Call, "example.com", 443, true, Some((Code::MissingFromSandbox, true))),
            ("test_server_down", Phase::Call, "localhost", 6379, false, Some((Code::MissingService, false))),
            ("test_ping", Phase::Call, "127.0.0.1", 9, true, None),
            ("test_ping", Phase::Call, "nowhere.invalid", 80, true, None),
        ] {
            let need =
                UnmetNeed::Connection { host: host.into(), port: Some(port), is_the_error: true, chosen_by_test };
            assert_eq!(verdict(&[], &failed(name, phase, "OSError: refused", vec![need])), expected, "{name} {host}");
        }
    }

    #[test]
    fn an_unknown_fault_needs_the_rest_of_the_suite_to_fail_alike() {
        let fails = |name| failed(name, Phase::Setup, "NoCredentialsError: Unable to locate credentials", vec![]);
        let passes = TestResult::new("test_app.py::test_c", Outcome::Passed);
        let fault = fault(&[], &fails("test_a")).unwrap();
        let suite = |tests| Report { tests, ..Report::default() };
        assert!(
            !fault.is_certain && fault.is_confirmed_by(&suite(vec![fails("test_a"), fails("test_b"), passes.clone()]))
        );
        assert!(!fault.is_confirmed_by(&suite(vec![fails("test_a"), passes])));
        assert_eq!(
            verdict(&[], &failed("test_a", Phase::Setup, "AttributeError: no attribute 'connect'", vec![])),
            None
        );
    }
}
