use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder};
use proptest::prelude::*;

use super::*;
use crate::config::RepoSettings;
use crate::run::{Adjustments, Diagnostic, FileMode, Listing, TreeEntry};

mod runners;

const TARGET: &str = "tests/test_app.py::test_it";

struct Repository {
    files: Vec<(String, Vec<u8>)>,
    settings: RepoSettings,
    target: &'static str,
    with: Vec<String>,
    built: Option<WheelMetadata>,
    adjustments: Adjustments,
}

fn repository(files: &[(&str, &str)]) -> Repository {
    let files = files.iter().map(|(path, text)| (path.to_string(), text.as_bytes().to_vec())).collect();
    Repository {
        files,
        settings: RepoSettings::default(),
        target: TARGET,
        with: Vec::new(),
        built: None,
        adjustments: Adjustments::default(),
    }
}

fn pyproject(text: &str) -> Repository {
    repository(&[("pyproject.toml", text)])
}

fn python_3_11() -> MarkerEnvironment {
    let builder = MarkerEnvironmentBuilder {
        implementation_name: "cpython",
        implementation_version: "3.11.7",
        os_name: "posix",
        platform_machine: "x86_64",
        platform_python_implementation: "CPython",
        platform_release: "6.1",
        platform_system: "Linux",
        platform_version: "1",
        python_full_version: "3.11.7",
        python_version: "3.11",
        sys_platform: "linux",
    };
    builder.try_into().unwrap()
}

impl Repository {
    fn settings(self, text: &str) -> Self {
        Self { settings: toml::from_str(text).unwrap(), ..self }
    }

    fn with(self, requirement: &str) -> Self {
        Self { with: vec![requirement.to_owned()], ..self }
    }

    fn look<T>(&self, at: impl FnOnce(RepoFiles, ProjectLayout, &[String]) -> T) -> T {
        let entry = |bytes: &[u8]| {
            let mode = if bytes.starts_with(b"-> ") { FileMode::Symlink } else { FileMode::Regular };
            TreeEntry { mode, id: "0".repeat(40).parse().unwrap(), size: bytes.len() as u64 }
        };
        let listing: Listing = self.files.iter().map(|(path, bytes)| (path.clone(), entry(bytes))).collect();
        let read = |path: &str| self.files.iter().find(|(known, _)| known == path).map(|(_, bytes)| bytes.clone());
        let (tree, targets) = (RepoFiles { listing: &listing, read: &read }, [self.target.to_owned()]);
        at(tree, ProjectLayout::find(tree, self.settings.project_dir.as_deref(), &targets), &targets)
    }

    fn layout(&self) -> ProjectLayout {
        self.look(|_, layout, _| layout)
    }

    fn plan_and_tests(&self) -> Result<(InstallPlan, TestSetup), Diagnostic> {
        self.look(|tree, layout, targets| {
            let (adjustments, git_hosts) = (&self.adjustments, &["git.example".to_owned()]);
            let options = PlanOptions { settings: &self.settings, targets, with: &self.with, adjustments, git_hosts };
            let built = self.built.iter().map(|metadata| (layout.dir.clone(), metadata.clone())).collect();
            InstallPlan::new(tree, &layout.dir, &python_3_11(), &built, &options)
        })
    }

    fn try_plan(&self) -> Result<InstallPlan, Diagnostic> {
        Ok(self.plan_and_tests()?.0)
    }

    fn tests(&self) -> TestSetup {
        self.plan_and_tests().unwrap().1
    }

    fn plan(&self) -> InstallPlan {
        self.try_plan().unwrap()
    }

    /// Without the pytest that every request has.
    fn request(&self) -> String {
        let text = self.plan().request.to_string();
        text.lines().filter(|line| *line != "needed pytest>=4.6").collect::<Vec<_>>().join("; ")
    }
}

#[test]
fn a_project_that_declares_nothing_gets_pytest_and_nothing_that_it_imports() {
    let project = repository(&[("tests/test_app.py", "import requests\n"), ("src/app.py", "")]);
    assert_eq!(project.plan().request.to_string(), "needed pytest>=4.6\n");
    assert_eq!(project.plan().import_roots, ["", "src"]);
}

#[test]
fn a_test_group_with_its_includes_is_preferred_to_a_development_one() {
    let project = pyproject(
        r#"
        [project]
        dependencies = ["Rich>=13", "tomli; python_version < '3.11'"]
        [dependency-groups]
        dev = ["jinja2"]
        Test = ["pytest", { include-group = "mock_tools" }]
        mock-tools = ["freezegun", { include-group = "test" }]
        tests-typing = ["typeguard"]
        "#,
    );
    assert_eq!(project.request(), "needed freezegun; needed rich>=13");
    assert_eq!(project.plan().declared_in, ["the project's dependencies", "dependency group `Test`"]);
}

#[test]
fn a_development_group_is_optional_and_loses_its_tools() {
    let project = pyproject("[dependency-groups]\ndev = ['pytest', 'faker', 'sphinx-rtd-theme', 'mypy', 'toxiproxy']");
    assert_eq!(project.request(), "optional faker; optional toxiproxy");
}

#[test]
fn failing_any_usual_name_the_shortest_list_with_pytest_is_used() {
    let project = pyproject("[dependency-groups]\nall = ['pytest', 'a', 'b']\nchecks = ['pytest', 'a']\ndocs = ['c']");
    assert_eq!(project.request(), "optional a");
}

#[test]
fn a_built_project_s_extras_may_name_each_other_and_it_never_comes_from_the_index() {
    let requires = [
        "idna",
        "My_App[fast]; extra == 'tests'",
        "pytest; extra == 'tests'",
        "my-app[tests]; extra == 'fast'",
        "orjson; extra == 'fast' and sys_platform == 'linux'",
        "pywin32; extra == 'fast' and sys_platform == 'win32'",
        "furo @ git+https://example.invalid/furo ; extra == 'docs'",
    ];
    let (requires, extras) = (requires.map(String::from).into(), ["tests", "fast", "docs"].map(String::from).into());
    let built = Some(WheelMetadata { name: "my.app".into(), version: "1".into(), requires, extras });
    let project = Repository { built, ..repository(&[("setup.py", "")]) };
    assert_eq!(project.request(), "needed idna; needed orjson; without my-app");
    assert_eq!(project.plan().notes, [""; 0]);
}

#[test]
fn imports_choose_among_what_is_declared() {
    let project = repository(&[
        (
            "pyproject.toml",
            "[project.optional-dependencies]\nformats = ['PyYAML>=6', 'lxml']\ncli = ['click']\ngui = ['qt']",
        ),
        ("tests/test_app.py", "from app.cli import main\nimport numpy\n"),
        ("tests/helpers.py", "yaml = pytest.importorskip('yaml')\n"),
        ("tests/test_other.py", "import lxml\n"),
    ]);
    assert_eq!(project.request(), "optional click; optional pyyaml>=6");
}

#[test]
fn requirements_files_are_followed_however_they_were_saved() {
    let tests = "-r base.txt\n-c ../limits.txt\n-e .[fast]\npytest==8.3.3 \\\n  --hash=sha256:00\nmock>=4  # why\n";
    let files = |tests| {
        repository(&[
            ("pyproject.toml", "[project.optional-dependencies]\nfast = ['orjson']"),
            ("requirements/tests.txt", tests),
            ("requirements/tests.in", "superseded"),
            ("requirements/base.txt", "-rtests.txt\nidna"),
            ("requirements/docs.txt", "furo==1"),
            ("limits.txt", "idna<4"),
        ])
    };
    let expected = "needed idna; needed mock>=4; needed orjson; pin idna<4; pin pytest==8.3.3";
    assert_eq!(files(tests).request(), expected);

    let windows = format!("\u{feff}{}", tests.trim_end().replace('\n', "\r\n"));
    let mut saved = files(&windows);
    assert_eq!(saved.request(), expected);
    saved.files[1].1 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(saved.request(), expected);
}

#[test]
fn options_paths_and_urls_never_become_requirements() {
    let lines = [
        "--index-url http://example.invalid/simple",
        "-f /srv/wheels",
        "--no-binary :all:",
        "-r /etc/hostname",
        "-r ../../outside.txt",
        "-r link.txt",
        "-e git+https://example.invalid/a#egg=a",
        "-e /srv/project",
        "../sibling",
        "b @ https://example.invalid/${HOME}/b.whl",
        "https://example.invalid/c.tar.gz",
        "idna --config-settings=x=y",
    ];
    let project = repository(&[("requirements.txt", &lines.join("\n")), ("link.txt", "-> /etc/hostname")]);
    let sources = "also /srv/wheels; only http://example.invalid/simple";
    assert_eq!(project.request(), format!("needed idna; without a; without b; {sources}"));
    assert_eq!(project.plan().notes.len(), 8);
}

#[test]
fn a_package_that_the_project_takes_from_elsewhere_is_not_taken_from_the_index() {
    let files = [
        ("pyproject.toml", "[tool.uv.sources]\ncore = { workspace = true }\nfork = { git = 'x' }"),
        ("uv.lock", "[[package]]\nname = 'idna'\nversion = '3.7'"),
        ("apps/web/pyproject.toml", "[project]\nname = 'web'\ndependencies = ['core', 'fork']"),
        ("libs/core/pyproject.toml", "[project]\nname = 'Core'\ndependencies = ['idna']"),
        ("libs/core/src/core.py", ""),
    ];
    let project = Repository { target: "apps/web/tests/test_web.py", ..repository(&files) };
    assert_eq!(project.request(), "needed idna; pin idna==3.7; without core; without fork; without web");
    assert_eq!(project.plan().import_roots, ["apps/web", "libs/core", "libs/core/src"]);
}

#[test]
fn a_package_from_a_private_index_is_tied_to_it_however_the_project_says_so() {
    let url = "url = 'https://me:secret@firm.invalid/simple/'";
    let uv = format!("[[tool.uv.index]]\nname = 'firm'\n{url}\nexplicit = true\n[tool.uv.sources]\n");
    let locked = "[[package]]\nname = 'six'\n";
    for (path, text) in [
        ("pyproject.toml", format!("{uv}Six = {{ index = 'firm' }}")),
        ("pyproject.toml", format!("{uv}six = [{{ git = 'x', marker = \"os_name == 'nt'\" }}, {{ index = 'firm' }}]")),
        (
            "pyproject.toml",
            format!(
                "[[tool.poetry.source]]\nname = 'firm'\n{url}\npriority = 'explicit'\n\
                 [tool.poetry.group.docs.dependencies]\nsix = {{ source = 'firm' }}"
            ),
        ),
        ("Pipfile", format!("[[source]]\nname = 'pypi'\n[[source]]\nname = 'a'\n{url}\n[packages]\nsix = {{ index = 'a' }}")),
        ("uv.lock", format!("{locked}source = {{ registry = 'https://firm.invalid/simple' }}")),
        ("poetry.lock", format!("{locked}[package.source]\ntype = 'legacy'\n{url}")),
        (
            "Pipfile.lock",
            r#"{"_meta": {"sources": [{"name": "a", "url": "https://firm.invalid/simple"}]}, "default": {"six": {"index": "a"}}}"#.into(),
        ),
    ] {
        let files = [(path, text.as_str()), ("app/pyproject.toml", "[project]\ndependencies = ['six']")];
        let project = Repository { target: "app/test_app.py", ..repository(&files) };
        assert_eq!(project.request(), "needed six; from six https://firm.invalid/simple", "{text}");
    }
}

#[test]
fn an_index_that_any_package_may_come_from_is_part_of_the_request_unless_it_is_public() {
    for (path, text, expected) in [
        ("pyproject.toml", "[[tool.uv.index]]\nurl = 'URL'", "also"),
        ("pyproject.toml", "[[tool.uv.index]]\nurl = 'URL'\ndefault = true", "only"),
        ("uv.toml", "[pip]\nindex-url = 'URL'", "only"),
        ("pyproject.toml", "[[tool.poetry.source]]\nurl = 'URL'", "only"),
        ("pyproject.toml", "[[tool.poetry.source]]\nurl = 'URL'\npriority = 'supplemental'", "also"),
        ("pyproject.toml", "[[tool.pdm.source]]\nname = 'firm'\nurl = 'URL'", "also"),
        ("Pipfile", "[[source]]\nurl = 'URL'", "only"),
        ("requirements.txt", "-i URL", "only"),
        ("requirements-test.txt", "--extra-index-url=URL", "also"),
    ] {
        let request = |url| repository(&[(path, &text.replace("URL", url))]).request();
        assert_eq!(request("https://firm.invalid/a"), format!("{expected} https://firm.invalid/a"), "{text}");
        assert_eq!(request("https://pypi.org/simple"), "", "{text}");
    }
}

#[test]
fn no_dependency_can_bring_in_the_namesake_of_a_workspace_member_or_of_a_package_from_git() {
    let files = [
        ("pyproject.toml", "[tool.uv.workspace]\nmembers = ['libs/*']"),
        ("libs/core/pyproject.toml", "[project]\nname = 'core'"),
        ("uv.lock", "[[package]]\nname = 'fork'\nsource = { git = 'x' }"),
    ];
    assert_eq!(repository(&files).request(), "without core; without fork");
    assert_eq!(repository(&files).with("fork").request(), "needed fork; without core");
}

#[test]
fn the_hashes_in_a_requirements_file_count_for_the_release_that_is_pinned() {
    let hash = "0".repeat(64);
    let listed = ("requirements.txt", &*format!("idna==3.7 \\\n  --hash=sha256:{hash}"));
    assert_eq!(repository(&[listed]).request(), format!("needed idna; pin idna==3.7; hash idna {hash}"));
    assert_eq!(repository(&[listed, ("constraints.txt", "idna==3.8")]).request(), "needed idna; pin idna==3.8");
}

#[test]
fn every_lock_format_gives_the_version_for_this_interpreter() {
    let two = |table: &str, key: &str, [old, new]: [&str; 2]| {
        format!(
            "[[{table}]]\nname = 'IDNA'\nversion = '3.7'\n{key} = {new}\n\
             [[{table}]]\nname = 'idna'\nversion = '2.0'\n{key} = {old}\n"
        )
    };
    let markers = [r#""python_version < '3.11'""#, r#""python_version >= '3.11'""#];
    let [in_lists, in_tables] = [("[", "]"), ("{ main = ", "}")].map(|(a, z)| markers.map(|m| format!("{a}{m}{z}")));
    let locks = [
        ("uv.lock", two("package", "resolution-markers", [&in_lists[0], &in_lists[1]])),
        ("poetry.lock", two("package", "markers", [&in_tables[0], &in_tables[1]])),
        ("pdm.lock", two("package", "marker", markers)),
        ("pylock.toml", two("packages", "marker", markers)),
        ("Pipfile.lock", r#"{"_meta": {}, "default": {"idna": {"version": "==3.7"}, "own": {}}}"#.into()),
        ("constraints.txt", "idna==3.7".into()),
    ];
    for (name, text) in locks {
        let project = repository(&[(name, &text), ("requirements.txt", "idna==1.0")]);
        assert_eq!(project.request(), "needed idna; pin idna==3.7", "{name}");
    }
}

#[test]
fn tox_lines_apply_by_the_factors_of_this_interpreter() {
    let tox = "\
[tox]
envlist =
    py3{9-12}-django{42,50,main}-{crypto,nocrypto}
    lint
[base]
deps = mock
[testenv]
deps =
    {[base]deps}
    # a comment
    -r{toxinidir}/more.txt
    pytest
    django42: Django>=4.2,<4.3
    django50: Django>=5.0,<5.1
    djangomain: https://example.invalid/main.zip
    py{39,310},nocrypto: old
    !py39-!lint: new ; sys_platform == 'linux'
    {env:EXTRA:}
[testenv:lint]
deps = pyflakes
";
    let project = repository(&[("tox.ini", tox), ("more.txt", "idna")]);
    assert_eq!(project.request(), "optional django>=5.0,<5.1; optional idna; optional mock; optional new");
}

#[test]
fn tox_and_hatch_tables_lead_to_groups_and_extras() {
    let lists = "[project.optional-dependencies]\nfast = ['orjson']\n[dependency-groups]\nchecks = ['mock']\n";
    for runner in [
        "[tool.tox.env_run_base]\ndeps = ['idna']\nextras = ['fast']\ndependency_groups = ['checks']",
        "[tool.tox]\nlegacy_tox_ini = '''\n[testenv]\ndeps = idna\nextras = fast\ndependency_groups = checks'''",
        "[tool.hatch.envs.default]\ndependencies = ['idna']\nfeatures = ['fast']\ndependency-groups = ['checks']",
    ] {
        let project = pyproject(&format!("{lists}{runner}"));
        assert_eq!(project.request(), "optional idna; optional mock; optional orjson", "{runner}");
    }
}

#[test]
fn poetry_s_tables_are_translated() {
    let project = pyproject(
        r#"
        [tool.poetry.dependencies]
        python = "^3.10"
        a = "^0.2.3"
        b = { version = "~1.2", extras = ["x"] }
        c = [{ version = "1.0", python = "<3.11" }, { version = ">= 2, < 3", python = ">=3.11" }]
        d = { version = "*", optional = true }
        e = { git = "https://example.invalid/e" }
        f = "^1 || ^2"
        [tool.poetry.group.test.dependencies]
        mock = "5.*"
        "#,
    );
    assert_eq!(
        project.request(),
        "needed a>=0.2.3,<0.3; needed b[x]>=1.2,<1.3; needed c>=2,<3; needed f; needed mock==5.*; without e"
    );
    assert_eq!(project.layout().requires_python.to_string(), ">=3.10, <4");
}

#[test]
fn setup_cfg_and_pipfile_are_read_without_a_build() {
    let setup_cfg = "[options]\ninstall_requires =\n  idna; os_name == 'posix'\n[options.extras_require]\ntest = mock";
    assert_eq!(repository(&[("setup.cfg", setup_cfg)]).request(), "needed idna; needed mock");
    let pipfile = "[packages]\nidna = '*'\n[dev-packages]\nmock = { version = '>=5' }";
    assert_eq!(repository(&[("Pipfile", pipfile)]).request(), "needed idna; optional mock>=5");
}

#[test]
fn pytest_s_configuration_brings_the_plugins_that_it_needs() {
    let ini = "[pytest]\naddopts = --cov=app -nauto -p no:randomly -k timeout\nrequired_plugins = pytest-x>=2\n";
    let hidden = repository(&[(".pytest.ini", ini), ("tox.ini", "[pytest]\nasyncio_mode = auto")]);
    assert_eq!(hidden.request(), "needed pytest-cov; needed pytest-x>=2; needed pytest-xdist");
    let table = pyproject("[tool.pytest.ini_options]\ntimeout = 5\nDJANGO_SETTINGS_MODULE = 's'");
    assert_eq!(
        table.settings("pytest-args = ['--reruns=2']").request(),
        "needed pytest-django; needed pytest-rerunfailures; needed pytest-timeout"
    );
}

#[test]
fn what_a_person_gives_wins_over_pins_and_ranges() {
    let project = || repository(&[("requirements.txt", "pytest==9.2.0\nidna>=3\nmock==5.0")]);
    assert_eq!(
        project().with("pytest<9.1").request(),
        "needed idna>=3; needed mock; needed pytest>=4.6,<9.1; pin mock==5.0"
    );
    let both = project().settings("requirements = ['idna==2.9', 'mock']").with("idna==2.10");
    assert_eq!(both.request(), "needed idna==2.10; needed mock; pin mock==5.0; pin pytest==9.2.0");
    for wrong in ["./local", "x.whl", "-e .", "a @ https://example.invalid/a", "a b", ""] {
        assert!(project().with(wrong).try_plan().unwrap_err().cause.contains("not a package's name"), "{wrong}");
    }
}

#[test]
fn a_pytest_too_old_for_the_python_is_raised_if_declared_and_refused_if_given() {
    for old in ["pytest==6.1.0", "pytest<6", "pytest~=5.0"] {
        let project = repository(&[("requirements.txt", &format!("{old}\npytest-cov==1.6"))]);
        assert_eq!(project.request(), "needed pytest>=4.6,>=6.2.4,<7; needed pytest-cov<5", "{old}");
        assert!(project.plan().notes[0].contains("needs 6.2.4"));
        assert!(repository(&[]).with(old).try_plan().unwrap_err().cause.contains("needs pytest 6.2.4"));
    }
}

#[test]
fn named_groups_replace_the_choice_and_must_exist() {
    let project = || pyproject("[dependency-groups]\ntest = ['mock']\nslow = ['numpy']");
    assert_eq!(project().settings("groups = ['slow']").request(), "needed numpy");
    let cause = project().settings("groups = ['tests']").try_plan().unwrap_err();
    assert_eq!(cause.next_step.unwrap(), "Choose from `slow`, `test`.");
}

#[test]
fn the_project_is_the_nearest_one_above_the_target() {
    let dir = |target, files: &[(&str, &str)]| Repository { target, ..repository(files) }.layout().dir;
    let packaged = "[project]\nname = 'a'";
    assert_eq!(dir("a/tests/test_x.py::test[b/c]", &[("pyproject.toml", packaged), ("a/setup.py", "")]), "a");
    assert_eq!(dir("api/tests/test_x.py", &[("api/requirements.txt", ""), ("api/tests/pytest.ini", "")]), "api");
    assert_eq!(dir("a/tests/test_x.py", &[("pyproject.toml", packaged), ("a/tox.ini", "")]), "");
    assert_eq!(dir("a/test_x.py", &[("a/__init__.py", ""), ("a/setup.py", "")]), "");
}

#[test]
fn only_a_build_system_or_setup_py_makes_a_build() {
    let backend = |project: Repository| project.layout().build.map(|build| build.backend);
    assert_eq!(backend(pyproject("[project]\nname = 'a'")), None);
    assert_eq!(backend(pyproject("[build-system]\n[tool.poetry]\npackage-mode = false")), None);
    assert_eq!(backend(repository(&[("setup.py", "")])).unwrap(), "setuptools.build_meta:__legacy__");
}

#[test]
fn the_interpreter_is_read_from_where_projects_name_it() {
    let layout =
        repository(&[("setup.py", "setup(python_requires = '>=3.10')"), (".python-version", "3.12.4\r\n")]).layout();
    assert_eq!(layout.requires_python.to_string(), ">=3.10");
    assert_eq!(layout.preferred_python.unwrap().to_string(), "3.12");
    assert_eq!(repository(&[(".python-version", "my-virtualenv")]).layout().preferred_python, None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn whatever_a_file_holds_the_request_is_only_names_and_versions(
        text in r#"([a-c1.é_-]{1,3}|[<>=~^]=?|[ \n\[\]{}(),;:@/\\#!*'"]|-[rec] |os_name|\{\[testenv\]deps\}){0,24}"#
    ) {
        let tox = format!("[tox]\nenvlist = {text}\n[testenv]\ndeps = {text}");
        let poetry = format!("[tool.poetry.dependencies]\na = {}", toml::Value::from(text.as_str()));
        let project = repository(&[("requirements.txt", &text), ("tox.ini", &tox), ("pyproject.toml", &poetry)]);
        let plain = regex::Regex::new(r"^[a-z]+ [a-z0-9][a-z0-9-]*(\[[a-z0-9,-]+\])?([<>=!~][<>=!~a-z0-9.,*+]+)?$").unwrap();
        for line in (InstallRequest { sources: PackageSources::default(), ..project.plan().request }).to_string().lines() {
            prop_assert!(plain.is_match(line), "{line}");
        }
    }
}
