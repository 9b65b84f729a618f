//! Whose fault a failure is: the source's, the test's, or the environment's.

use std::collections::BTreeSet;

use super::environment::UnpatchedTree;
use crate::python::{self, Failure, Phase, Report, TestResult, top_of};
use crate::run::{Code, Diagnostic};

/// Python itself once had these, so source that imports one is out of date, not short of a package.
const GONE_FROM_PYTHON: &str = "aifc asynchat asyncore audioop cgi cgitb chunk crypt distutils imghdr imp lib2to3 \
    mailcap nntplib pipes smtpd sndhdr sunau telnetlib uu xdrlib ConfigParser HTMLParser Queue StringIO __builtin__ \
    cPickle cStringIO httplib urllib2 urlparse";

/// Shorter names are often one letter from a real package's: `json` and `ujson`, `http` and `httpx`.
const MIN_LEN_FOR_TYPO: usize = 5;

pub(super) struct Blame<'a> {
    pub report: &'a Report,
    pub tree: UnpatchedTree<'a>,
}

impl Blame<'_> {
    pub fn require_fault_in_source(&self, result: &TestResult) -> Result<(), Diagnostic> {
        // A process that died took the evidence with it, and only the test's own code was running.
        let Some(failure) = &result.failure else { return Ok(()) };
        if let Some(fault) = self.tree.environment_fault(result).filter(|fault| fault.is_certain) {
            return Err(fault.diagnostic);
        }
        let found = (self.missing_package(failure))
            .or_else(|| self.wrong_copy(result))
            .or_else(|| self.broken_test(result, failure));
        found.map_or(Ok(()), |cause| Err(cause.with_detail(&failure.text)))
    }

    fn missing_package(&self, failure: &Failure) -> Option<Diagnostic> {
        let add_plugin =
            "Add the plugin with `--with PACKAGE`, or with `requirements = [\"PACKAGE\"]` under [tool.grappy].";
        if let Some(module) = failure.missing_module.as_deref().filter(|module| !self.is_own_import(module, failure)) {
            let top = top_of(module);
            let package = if top == "pkg_resources" { "setuptools<81" } else { python::package_of(top) };
            let hint = format!(
                "Declare the package that provides it among the project's test dependencies. If that is `{package}`, \
                 `requirements = [\"{package}\"]` under [tool.grappy] in pyproject.toml or `--with '{package}'` adds it."
            );
            Some(Diagnostic::new(
                Code::MissingDependency,
                format!("A dependency is missing: the module `{module}` is not installed."),
                hint,
            ))
        } else if failure.is_a("FixtureLookupError") {
            let cause = format!("The fixture `{}` was not found, so the test's body never ran.", failure.message);
            Some(Diagnostic::new(Code::MissingFixture, cause, format!("Define it, unless a plugin does. {add_plugin}")))
        } else if failure.is_a("UsageError") && failure.phase == Phase::Collect && failure.frames.is_empty() {
            let complaint = failure.message.lines().find(|line| line.contains("error:")).unwrap_or(&failure.message);
            let complaint = complaint.rsplit("error:").next().unwrap_or_default().trim();
            let cause = format!("pytest rejects its options, perhaps because a plugin is missing: {complaint}");
            Some(Diagnostic::new(Code::RunnerRejectsOptions, cause, add_plugin))
        } else if failure.message.contains("async def functions are not natively supported") {
            Some(Diagnostic::new(
                Code::MissingPlugin,
                "The test is async, and no plugin runs it.",
                "Mark it `@pytest.mark.asyncio`, and have that plugin installed: `requirements = [\"pytest-asyncio\"]` \
                 under [tool.grappy], or `--with pytest-asyncio`.",
            ))
        } else {
            None
        }
    }

    /// A module of the project, or one that the source names wrongly. No package would fix either.
    fn is_own_import(&self, module: &str, failure: &Failure) -> bool {
        let (top, own) = (top_of(module), self.top_level_names());
        let is_typo_in_source =
            failure.frames.last().filter(|frame| self.is_source(&frame.path)).is_some_and(|frame| {
                // `import text` where `from . import text` was meant.
                let sibling = format!("{}/{top}.py", frame.path.rsplit_once('/').map_or("", |(dir, _)| dir));
                let is_sibling = sibling != frame.path && self.tree.listing.contains_key(&sibling);
                let is_typo = |name: &str| name.len() >= MIN_LEN_FOR_TYPO && strsim::osa_distance(name, top) == 1;
                is_sibling
                    || module != top && python::is_standard_module(top)
                    || GONE_FROM_PYTHON.split(' ').any(|name| name == top)
                    || own.iter().copied().chain(python::standard_modules()).any(is_typo)
            });
        !failure.is_a("PackageNotFoundError") && (own.contains(top) || is_typo_in_source)
    }

    /// What the root and `src` offer for import, and the packages that were loaded from anywhere else.
    fn top_level_names(&self) -> BTreeSet<&str> {
        let modules = self.tree.listing.keys().filter_map(|path| path.strip_suffix(".py"));
        let at_the_top = modules.filter_map(|path| path.strip_prefix("src/").unwrap_or(path).split('/').next());
        let packages = self.report.loaded.iter().filter_map(|path| path.strip_suffix("/__init__.py")?.rsplit_once('/'));
        let outermost =
            packages.filter(|(parent, _)| !self.tree.listing.contains_key(&format!("{parent}/__init__.py")));
        at_the_top.chain(outermost.map(|(_, name)| name)).collect()
    }

    fn wrong_copy(&self, result: &TestResult) -> Option<Diagnostic> {
        let is_product = |name: &&String| !(self.tree.is_oracle)(&format!("{name}/__init__.py"));
        let name = self.report.shadowed.keys().find(is_product).filter(|_| !self.source_ran_in(result))?;
        let cause = format!(
            "`{name}` is imported from an installed copy, not from the repository, so no patch could reach it."
        );
        Some(Diagnostic::new(
            Code::InstalledCopyImported,
            cause,
            "Remove the requirement that installs it, or give the project a build system.",
        ))
    }

    fn is_fault_of_test(&self, result: &TestResult, failure: &Failure) -> bool {
        if failure.typo_in_doctest {
            return true;
        }
        if result.doctest || failure.frames.iter().any(|frame| self.is_source(&frame.path)) {
            return false;
        }
        let wanted = failure.missing_module.as_ref().map(|module| format!("{}.py", module.replace('.', "/")));
        let source_lacks_it = failure.about.iter().chain(&wanted).any(|path| self.is_source(path));
        let source_ran = self.source_ran_in(result);
        if failure.is_a("FileNotFoundError") && failure.about.is_some() {
            return !(source_lacks_it && source_ran);
        }
        if source_lacks_it {
            return false;
        }
        let rests_on_source = source_ran || failure.uses.iter().any(|path| self.is_source(path));
        match failure.phase {
            _ if is_typo(failure) => true,
            Phase::Collect | Phase::Setup | Phase::Teardown => !rests_on_source || failure.is_a("RuntimeError"),
            Phase::Call if result.body.is_none() && failure.frames.is_empty() => true,
            // A parameter or a fixture can bring the source's data, with no trace of where it came from.
            Phase::Call if failure.is_a("AssertionError") => !self.source_is_in_reach(),
            Phase::Call => !rests_on_source && !self.report.started_processes && !self.read_source_data(),
        }
    }

    fn broken_test(&self, result: &TestResult, failure: &Failure) -> Option<Diagnostic> {
        let last = failure.frames.last();
        let place = last.map_or(result.path().to_owned(), |frame| format!("{}:{}", frame.path, frame.line));
        let cause = format!(
            "The test or its set-up is broken at `{place}`, so no change to the project's source could fix it: {}",
            failure.summary()
        );
        let hint = "Fix the test, or pin the version of pytest or the library that it was written for with `--with`.";
        self.is_fault_of_test(result, failure).then(|| Diagnostic::new(Code::TargetBroken, cause, hint))
    }

    /// Only a traced run that ended as this one did can show that it did not.
    fn source_ran_in(&self, result: &TestResult) -> bool {
        if !self.report.has_full_coverage {
            return self.source_is_in_reach();
        }
        self.report.coverage_of(result).is_some_and(|coverage| coverage.keys().any(|path| self.is_source(path)))
    }

    /// A test that loads none of the source, reads none of it and starts no program cannot depend on it.
    fn source_is_in_reach(&self) -> bool {
        let Report { finished, started_processes, loaded, .. } = self.report;
        !finished || *started_processes || loaded.iter().any(|path| self.is_source(path)) || self.read_source_data()
    }

    fn read_source_data(&self) -> bool {
        self.report.reads.keys().any(|path| self.is_source(path))
    }

    fn is_source(&self, path: &str) -> bool {
        !(self.tree.is_oracle)(path)
    }
}

/// What a test raises when it is written wrongly, whatever the source does. Text that it only evaluates
/// may be the source's, and has no file.
fn is_typo(failure: &Failure) -> bool {
    let does_not_parse = failure.is_a("SyntaxError") && failure.about.is_some();
    let misuses_a_library = failure.is_a("AttributeError") && failure.message.starts_with("module '");
    let lacks_a_name = failure.is_a("NameError") || failure.is_a("ImportError") || misuses_a_library;
    does_not_parse || failure.raised_in_project && lacks_a_name
}
