use crate::run::Adjustments;

use super::*;

const IN_A_CLASS: &str = "tests/test_app.py::App::test_it";
const DJANGO_SCRIPT: &str = "from django.test.utils import get_runner";

fn workflow(job: &str) -> Repository {
    repository(&[(".github/workflows/ci.yml", &format!("jobs:\n  test:\n{job}"))])
}

#[test]
fn the_command_comes_from_whatever_runs_the_project_s_tests() {
    let nox = "import nox\n@nox.session\ndef tests(session):\n    session.run('python', '-m', 'unittest', '-v')\n";
    let hatch = "[envs.test.scripts]\nrun = 'coverage run -m pytest -p no:cacheprovider --cov {args}'";
    let cases: [(&[(&str, &str)], &str); 8] = [
        (&[], "pytest"),
        (&[("manage.py", "")], "python manage.py test"),
        (&[("tests/runtests.py", DJANGO_SCRIPT)], "python runtests.py"),
        (&[("manage.py", ""), ("pytest.ini", "[pytest]")], "pytest"),
        (&[("tests/settings.py", "INSTALLED_APPS = []")], "python -m django test --settings=tests.settings"),
        (&[("noxfile.py", nox)], "python -m unittest"),
        (&[("hatch.toml", hatch)], "pytest -p no:cacheprovider"),
        (
            &[
                ("tox.ini", "[testenv]\ncommands = make check"),
                ("Makefile", "check:\n\t@django-admin test -v 2 shop\n"),
            ],
            "python -m django test shop",
        ),
    ];
    for (files, line) in cases {
        assert_eq!(Repository { target: IN_A_CLASS, ..repository(files) }.tests().command.line(), line, "{files:?}");
    }
}

#[test]
fn a_plain_function_needs_pytest_whatever_the_project_runs() {
    assert_eq!(repository(&[("manage.py", "")]).tests().command.line(), "pytest");
}

#[test]
fn tox_gives_the_variables_of_its_environment_for_this_python() {
    let tox = "[tox]\nenvlist = py{39,311}-{sqlite,mysql}\n[testenv]\nsetenv =\n  DATA = {toxinidir}/data\n  \
               sqlite: DB = lite\n  mysql: DB = my\n  ZONE = {env:ZONE:eu}\n  PATH = /bin\n  TEMP = {envtmpdir}\n";
    let variables = repository(&[("tox.ini", tox)]).tests().variables;
    let found = Vec::from_iter(variables.iter().map(|(name, value)| format!("{name}={value}")));
    assert_eq!(found, ["DATA=<root>/data", "DB=lite", "ZONE=eu"]);
}

#[test]
fn a_workflow_gives_packages_variables_and_servers_but_no_secret() {
    let project = workflow(
        "    env: {TOKEN: '${{ secrets.TOKEN }}', DB: '${{ matrix.db }}'}
    strategy: {matrix: {db: [postgres, mysql]}}
    services: {db: {image: 'postgres:16', ports: ['5433:5432']}}
    steps:
      - {run: pip install freezegun, env: {ONLY_HERE: '1'}}
      - run: ZONE=eu pytest --runslow
",
    );
    let tests = project.tests();
    assert_eq!(Vec::from_iter(tests.variables.keys()), ["DB", "ZONE"]);
    assert_eq!(Vec::from_iter(tests.services.iter().map(|(it, _)| it.port)), [5433]);
    assert!(tests.departure().unwrap().contains("`--runslow`"));
    assert!(project.request().contains("freezegun"), "{}", project.request());
}

#[test]
fn a_compose_file_counts_unless_the_workflow_does_without_and_the_setting_beats_both() {
    let compose = ("compose.yaml", "services: {cache: {image: redis}}");
    let plain = (".github/workflows/ci.yml", "jobs: {test: {steps: [{run: pytest}]}}");
    let count = |project: Repository| project.tests().services.len();
    assert_eq!(count(repository(&[compose])), 1);
    assert_eq!(count(repository(&[compose]).settings("services = []")), 0);
    assert_eq!(count(repository(&[compose, plain])), 0);
    let adjustments = Adjustments { services: true, ..Adjustments::default() };
    assert_eq!(count(Repository { adjustments, ..repository(&[compose, plain]) }), 1);
}

#[test]
fn the_extra_that_holds_a_missing_module_is_installed() {
    let project = pyproject(
        "[project]\nname = 'app'\n[project.optional-dependencies]\nyaml = ['PyYAML']\nall = ['PyYAML', 'lxml']",
    );
    assert_eq!(project.request(), "without app");
    let adjustments = Adjustments { missing: vec!["yaml".into()], ..Adjustments::default() };
    assert_eq!(Repository { adjustments, ..project }.request(), "optional pyyaml; without app");
}

#[test]
fn only_a_pinned_git_requirement_on_an_allowed_host_is_fetched() {
    let lines = "a @ git+https://git.example/a@v1\nb @ git+https://git.example/b\nc @ git+https://other.example/c@v1\n";
    let plan = repository(&[("requirements.txt", lines)]).plan();
    assert_eq!(Vec::from_iter(plan.request.from_git.keys().map(ToString::to_string)), ["a"]);
    assert_eq!(plan.notes.len(), 2, "{:?}", plan.notes);
}
