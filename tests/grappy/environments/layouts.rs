//! The ways that projects are laid out, built and declared.

use serde_json::json;

use super::index::Index;
use super::*;

const SETUPTOOLS: &str = "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n";
const SETTINGS: &str = ".github/grappy.toml";

#[test]
fn a_project_with_no_build_system_runs_from_its_tree_ahead_of_an_installed_copy() {
    let pyproject = "[project]\nname = 'app'\nversion = '1'\ndependencies = ['six']";
    let project = app("import six\nassert six.OURS", &[("pyproject.toml", pyproject), ("src/six.py", "OURS = True\n")]);
    let environment = verified(&project, &[]);
    assert_eq!(environment["installed"], false);
    assert!(environment["packages"]["six"].is_string());
}

#[test]
fn a_single_module_in_a_subdirectory_is_installed_with_its_script_and_what_setup_py_computes() {
    let setup = "import setuptools\nsetuptools.setup(name='app', version='1', py_modules=['app'], \
                 extras_require={'te' + 'st': ['six']}, entry_points={'console_scripts': ['answer = app:answer']})";
    let checks = "import subprocess\nassert subprocess.call('answer', cwd='/') == app.answer()\n\
                  assert subprocess.call(['pytest', '--version']) == 0";
    let files = [("lib/setup.py", setup), ("lib/app.py", BUGGY), ("lib/tests/test_app.py", &test_file(checks))];
    let run = Project::with_files(&files).verify(&[&format!("lib/{TARGET}")], fix_in("lib/app.py")).ends("verified");
    let environment = &run["environment"];
    assert_eq!((&environment["project_dir"], &environment["installed"]), (&json!("lib"), &json!(true)));
    assert_eq!(environment["declared_in"], json!(["extra `test`"]));
}

#[test]
fn a_version_comes_from_the_git_tag_and_its_generated_file_is_there() {
    let hatch = "[build-system]\nrequires = ['hatchling', 'hatch-vcs']\nbuild-backend = 'hatchling.build'\n\
                 [tool.hatch]\nversion.source = 'vcs'\nbuild.hooks.vcs.version-file = 'src/app/_version.py'\n";
    let asking_git = "[build-system]\nrequires = ['setuptools', 'versioningit']\nbuild-backend = 'setuptools.build_meta'\n\
                      [tool.versioningit.write]\nfile = 'src/app/_version.py'\n";
    for build in [hatch, asking_git] {
        let pyproject = format!("{build}[project]\nname = 'app'\ndynamic = ['version']");
        let project =
            app("from app._version import __version__\nassert __version__ == '3.1'", &[("pyproject.toml", &pyproject)]);
        project.git(&["tag", "v3.1"]);
        assert_eq!(verified(&project, &[])["packages"]["app"], "3.1");
    }
}

#[test]
fn a_build_that_is_not_editable_never_hides_the_patched_source() {
    let hook = "open('src/app/made.py', 'w').close()\nopen('src/app/__init__.abi3.so', 'w').close()";
    assert_eq!(verified(&built_app(hook, "import app.made", &[]), &[])["installed"], true);

    let renaming = built_app("", "", &[]);
    renaming.write("backend.py", BACKEND.replace("module.relative_to(\"src\")", "f\"renamed/{module.name}\""));
    renaming.commit();
    assert_unreproducible(repro(&renaming, &[]), &["installs a copy of the source", "install = false"]);
}

#[test]
fn without_a_sandbox_each_workspace_imports_its_own_tree() {
    let pyproject = format!("{SETUPTOOLS}[project]\nname = 'app'\nversion = '1'");
    verified(&app("", &[("pyproject.toml", &pyproject)]), &[("GRAPPY_SANDBOX", "none")]);
}

#[test]
#[ignore = "needs Podman and an image, named by GRAPPY_TEST_IMAGE"]
fn in_a_container_the_interpreter_is_the_image_s() {
    let pyproject = format!("{SETUPTOOLS}[project]\nname = 'app'\nversion = '1'\ndependencies = ['markupsafe']");
    let checks = "import markupsafe._speedups, sys\nassert sys.base_prefix == '/usr'";
    let image = std::env::var("GRAPPY_TEST_IMAGE").unwrap();
    let vars = [("GRAPPY_SANDBOX", "podman"), ("GRAPPY_SANDBOX_IMAGE", &image)];
    assert_eq!(verified(&app(checks, &[("pyproject.toml", &pyproject)]), &vars)["sandbox"]["image"], image);
}

#[test]
#[ignore = "needs a C compiler and Python's headers"]
fn an_extension_is_rebuilt_when_a_patch_touches_its_source() {
    let setup = "from setuptools import Extension, setup\n\
                 setup(name='app', version='1', packages=['app'], ext_modules=[Extension('app.fast', ['fast.c'])])";
    let source = r#"#include <Python.h>
static long value(void) {
    return 41;
}
static PyObject *answer(PyObject *self, PyObject *none) { return PyLong_FromLong(value()); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"#;
    let files = [("setup.py", setup), ("fast.c", source), ("app/__init__.py", "from app.fast import answer\n")];
    let project = Project::with_files(&[&files[..], &[("tests/test_app.py", &test_file(""))]].concat());
    let replacing = |line: &str| format!("fast.c\n<<<<<<< SEARCH\n    return 41;\n=======\n{line}\n>>>>>>> REPLACE\n");
    project.verify(&[TARGET], replacing("    return 42;")).ends("verified");
    project.verify(&[TARGET], replacing("    return 42")).ends("refused");
}

#[test]
fn a_same_size_edit_does_not_meet_committed_bytecode() {
    let project = app("", &[]);
    let compile = ["-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", "src"];
    assert!(
        std::process::Command::new("python3").args(compile).current_dir(project.path()).status().unwrap().success()
    );
    project.commit();
    verified(&project, &[]);
}

#[test]
fn pins_are_kept_where_they_can_be_and_the_checkout_beats_its_own_release() {
    let index = Index::start();
    for (name, version, requires) in
        [("kept", "1", &[][..]), ("kept", "2", &[]), ("moved", "2", &["app"]), ("app", "9", &[])]
    {
        index.add_wheel(name, version, requires);
    }
    index.add_source("broken", "1", "raise SystemExit('no compiler')");
    let pyproject = format!("{OWN_BACKEND}[dependency-groups]\ndev = ['kept', 'moved', 'broken']");
    let lock = "[[package]]\nname = 'kept'\nversion = '1'\n[[package]]\nname = 'moved'\nversion = '1'";
    let project = built_app("", "", &[("pyproject.toml", &pyproject), ("uv.lock", lock)]);

    let environment = verified(&project, &[("PIP_EXTRA_INDEX_URL", &index.url())]);

    assert_eq!(["kept", "moved", "app"].map(|name| &environment["packages"][name]), ["1", "2", "1.0"]);
    let notes = environment["notes"].to_string();
    assert!(
        notes.contains("pin moved==1 could not be met") && notes.contains("`broken` could not be installed"),
        "{notes}"
    );
}

#[test]
fn set_up_commands_generate_files_but_cannot_change_tracked_ones() {
    let settings = "setup = ['python -c \"import app\"; echo $GREETING > made.txt', 'echo x > src/app/__init__.py']\n\
                    env.GREETING = 'hello'";
    let checks = "import os\nassert open('made.txt').read().strip() == os.environ['GREETING'] == 'hello'";
    verified(&app(checks, &[(SETTINGS, settings)]), &[]);
}

#[test]
fn a_failed_set_up_names_the_step_and_the_line_that_fixes_it() {
    let settings = |text| app("", &[(SETTINGS, text)]);
    let failures = [
        (built_app("raise SystemExit('out of glue')", "", &[]), ["out of glue", "install = false"]),
        (settings("setup = ['exit 3']"), ["`exit 3` failed", "`setup` setting"]),
        (app("", &[("requirements.txt", "six>=999")]), ["`six>=999` cannot be installed", "without = "]),
        (settings("python = '3.7'"), ["Grappy needs 3.8 or later", "python = "]),
        (settings("python = '3.98'"), ["3.98", "not installed"]),
        (settings("requirement = ['six']"), ["line 1", "Did you mean `requirements`"]),
    ];
    for (project, phrases) in failures {
        assert_unreproducible(repro(&project, &[]), &phrases);
    }
}

#[test]
fn plugins_that_addopts_needs_are_installed_and_ours_works_beside_them() {
    let project = app("", &[("pytest.ini", "[pytest]\naddopts = --cov=app -n 2\nfilterwarnings = error")]);
    let packages = &verified(&project, &[])["packages"];
    assert!(packages["pytest-cov"].is_string() && packages["pytest-xdist"].is_string());
}

#[test]
#[ignore = "needs Python 3.8"]
fn the_oldest_python_and_pytest_work() {
    let project = built_app("", "", &[(".python-version", "3.8"), ("requirements-test.txt", "pytest==4.6.11")]);
    let environment = verified(&project, &[]);
    assert!(environment["python"].as_str().unwrap().starts_with("3.8."), "{environment}");
    assert_eq!(environment["packages"]["pytest"], "4.6.11");
}

#[test]
fn tests_that_are_named_for_nose_are_a_suite_and_a_stray_root_package_imports_nothing_twice() {
    let test =
        "import app\n\n\ndef test_answer():\n    assert __name__ == 'app.app_tests'\n    assert app.answer() == 42\n";
    let files = [
        ("__init__.py", ""),
        ("app/__init__.py", BUGGY),
        ("app/app_tests.py", test),
        ("app/more_tests.py", "def test_more():\n    pass\n"),
    ];
    let run = Project::with_files(&files).verify(&["app/app_tests.py"], fix_in("app/__init__.py")).ends("verified");
    assert_eq!(run["suite"]["after"]["passed"], 2, "{}", run["suite"]);
}

#[test]
fn a_plugin_that_lacks_a_package_is_a_broken_environment_and_not_red() {
    let plugin = ("src/app/plugin.py", "import a_package_that_nobody_declared\n");
    let project = app("", &[plugin, ("pytest.ini", "[pytest]\naddopts = -p app.plugin\n")]);
    assert_unreproducible(repro(&project, &[]), &["a_package_that_nobody_declared"]);
}

#[test]
fn a_setup_py_that_imports_one_of_its_dependencies_is_built_with_it() {
    let setup = "import setuptools, six\nsetuptools.setup(name='app', version='1')";
    let project = app("", &[("setup.py", setup), ("requirements.txt", "six")]);
    assert_eq!(verified(&project, &[])["installed"], true);
}
