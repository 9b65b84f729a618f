//! A repository's own settings, from `.github/grappy.toml` or `[tool.grappy]`.

use std::collections::BTreeMap;

use pep440_rs::VersionSpecifiers;
use pep508_rs::PackageName;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::requirement::Requirement;
use crate::paths::resolve;
use crate::run::{CapSettings, Code, Diagnostic, Listing, TreeEntry};

/// Ends a next step that gives a line of configuration.
pub const IN_SETTINGS: &str = "under `[tool.grappy]` in the top pyproject.toml (or in .github/grappy.toml)";

const OWN_FILE: &str = ".github/grappy.toml";
const PYPROJECT: &str = "pyproject.toml";
const CHECKERS_FILES: &str =
    "**/{ruff.toml,.ruff.toml,.flake8,mypy.ini,.mypy.ini,pylintrc,.pylintrc,pyrightconfig.json,ty.toml,.isort.cfg}";
const MAX_COMMAND_LEN: usize = 8 << 10;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct RepoSettings {
    /// What a run that names no test runs instead.
    pub command: Option<CommandChoice>,
    /// The command that runs the Python tests, in place of the one that the project declares.
    pub runner: Option<String>,
    pub services: Option<Vec<ServiceKind>>,
    #[serde(deserialize_with = "python")]
    pub python: Option<VersionSpecifiers>,
    #[serde(deserialize_with = "directory")]
    pub project_dir: Option<String>,
    /// False to run from the tree though there is a build system.
    pub install: Option<bool>,
    pub extras: Option<Vec<String>>,
    pub groups: Option<Vec<String>>,
    #[serde(deserialize_with = "requirements")]
    pub requirements: Vec<String>,
    pub without: Vec<PackageName>,
    pub setup: Vec<String>,
    pub network: Network,
    pub image: Option<String>,
    pub pytest_args: Vec<String>,
    #[serde(deserialize_with = "commands")]
    pub format: Vec<String>,
    #[serde(deserialize_with = "commands")]
    pub checks: Vec<String>,
    #[serde(deserialize_with = "variables")]
    pub env: BTreeMap<String, String>,
    #[serde(deserialize_with = "globs")]
    pub protected: Vec<String>,
    pub verify: VerifyWhen,
    pub caps: CapSettings,
    pub pull_request: crate::run::PullSettings,
}

/// A test command, as it was typed or set.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum CommandChoice {
    Auto,
    Line(String),
}

impl std::str::FromStr for CommandChoice {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let line = typed.replace("\r\n", "\n").replace('\u{a0}', " ");
        match line.trim() {
            "" => Err("the command is empty".to_owned()),
            line if line.len() > MAX_COMMAND_LEN || line.contains('\0') => {
                Err(format!("a command is text of at most {} KiB; put a longer one in a script", MAX_COMMAND_LEN >> 10))
            }
            line if line.starts_with(['“', '‘', '„']) => Err("the command is in typographic quotes".to_owned()),
            line if line.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            line => Ok(Self::Line(line.to_owned())),
        }
    }
}

impl TryFrom<String> for CommandChoice {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        typed.parse()
    }
}

/// A server that Grappy can start for the tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServiceKind {
    #[serde(alias = "Redis", alias = "valkey")]
    Redis,
    #[serde(alias = "postgresql", alias = "PostgreSQL", alias = "Postgres")]
    Postgres,
}

impl ServiceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Redis => "Redis",
            Self::Postgres => "PostgreSQL",
        }
    }

    pub fn usual_port(self) -> u16 {
        match self {
            Self::Redis => 6379,
            Self::Postgres => 5432,
        }
    }

    /// Debian's and Ubuntu's.
    pub fn package(self) -> &'static str {
        match self {
            Self::Redis => "redis-server",
            Self::Postgres => "postgresql",
        }
    }
}

/// Which pull requests are verified with no command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VerifyWhen {
    #[default]
    Manual,
    /// Those of people with write access.
    Auto,
    All,
}

/// When the repository's own code may reach the network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Network {
    #[default]
    Never,
    /// In its build and its `setup` commands.
    Setup,
    Always,
}

#[derive(Deserialize)]
struct Pyproject {
    #[serde(default)]
    tool: ToolTables,
}

#[derive(Default, Deserialize)]
struct ToolTables {
    grappy: Option<RepoSettings>,
}

impl Network {
    /// For the evidence. The sandbox's own facts tell of `Always`.
    pub fn note(self) -> Option<String> {
        (self == Self::Setup).then(|| "The project's build and set-up commands could reach the network.".to_owned())
    }

    /// To follow the next step after a set-up that failed.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Never => " It ran offline; `network = \"setup\"` gives it the network.",
            Self::Setup | Self::Always => "",
        }
    }
}

impl RepoSettings {
    pub const MAX_FILE_BYTES: u64 = 1 << 20;
    pub const FILES: [&str; 2] = [OWN_FILE, PYPROJECT];

    /// `read` gives the bytes of a file of the listing.
    pub fn read(listing: &Listing, read: &dyn Fn(&str) -> Option<Vec<u8>>) -> Result<Self, Diagnostic> {
        let text = |path| listing.get(path).map(|entry| text_of(path, entry, read)).transpose();
        Self::parse(text(OWN_FILE)?.as_deref(), text(PYPROJECT)?.as_deref())
    }

    /// From the texts of [`Self::FILES`].
    pub fn parse(own_file: Option<&str>, pyproject: Option<&str>) -> Result<Self, Diagnostic> {
        let own = own_file.map(|text| parse::<Self>(OWN_FILE, text)).transpose()?;
        let embedded = pyproject.map(|text| parse::<Pyproject>(PYPROJECT, text)).transpose()?;
        match (own, embedded.and_then(|pyproject| pyproject.tool.grappy)) {
            (Some(_), Some(_)) => Err(Diagnostic::new(
                Code::InvalidSettings,
                format!("Grappy has settings both in {OWN_FILE} and under `[tool.grappy]` in {PYPROJECT}."),
                "Keep them in one of the two.",
            )),
            (own, embedded) => Ok(own.or(embedded).unwrap_or_default().protecting_its_checks()),
        }
    }

    /// A patch may not pass a check by turning it off.
    fn protecting_its_checks(mut self) -> Self {
        self.protected.extend((!self.checks.is_empty()).then(|| CHECKERS_FILES.to_owned()));
        self
    }
}

fn text_of(path: &str, entry: &TreeEntry, read: &dyn Fn(&str) -> Option<Vec<u8>>) -> Result<String, Diagnostic> {
    let invalid =
        |problem: &str, next_step| Diagnostic::new(Code::InvalidSettings, format!("{path} {problem}."), next_step);
    if !entry.mode.is_file() {
        return Err(invalid("is a link, which Grappy does not follow", "Make it a plain file."));
    }
    if entry.size > RepoSettings::MAX_FILE_BYTES {
        return Err(invalid(&format!("is larger than {} MiB", RepoSettings::MAX_FILE_BYTES >> 20), "Shorten it."));
    }
    let bytes = read(path).ok_or_else(|| invalid("could not be read", "Try again."))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"))
}

fn parse<'t, T: Deserialize<'t>>(path: &str, text: &'t str) -> Result<T, Diagnostic> {
    toml::from_str(text).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = text.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1;
        let cause = match unknown_key(error.message()) {
            Some((key, hint)) => {
                Diagnostic::new(Code::InvalidSettings, format!("{path}, line {line}: `{key}` is not a setting."), hint)
            }
            None => Diagnostic::new(
                Code::InvalidSettings,
                format!("{path}, line {line}: {}.", error.message().trim_end_matches(['.', '\n'])),
                "Correct that line. docs/configuration.md in Grappy's manual describes each setting.",
            ),
        };
        cause.with_detail(error.to_string())
    })
}

/// serde's message names the unknown key and then the known ones, each in backticks.
fn unknown_key(message: &str) -> Option<(&str, String)> {
    let (key, known) = message.strip_prefix("unknown field `")?.rsplit_once("`, expected")?;
    let known: Vec<&str> = known.split('`').skip(1).step_by(2).collect();
    let typed = key.to_lowercase().replace('_', "-");
    let meant = match typed.as_str() {
        "tool" | "grappy" => {
            return Some((key, format!("In {OWN_FILE} the settings stand at the top, with no header.")));
        }
        "with" | "deps" | "dependencies" | "packages" => "requirements",
        "dependency-groups" => "groups",
        "lint" | "linter" | "linters" => "checks",
        "test" | "test-command" | "cmd" => "command",
        "addopts" | "args" => "pytest-args",
        "attempts" | "cost-usd" | "tokens" if known.contains(&"caps") => "caps",
        other => other,
    };
    let likeness = |known: &str| strsim::jaro_winkler(known, meant);
    let nearest = known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)))?;
    Some((key, format!("Did you mean `{nearest}`? The keys there are {}.", known.join(", "))))
}

/// `3.12` stands for any release of it. TOML would read a bare 3.10 as 3.1, so only text will do.
fn python<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<VersionSpecifiers>, D::Error> {
    let wrong = || D::Error::custom(r#"`python` takes a version or a range in quotes, such as "3.12" or ">=3.11""#);
    let text = String::deserialize(deserializer).map_err(|_| wrong())?;
    let range = match text.trim() {
        range if range.starts_with(['<', '>', '=', '!', '~']) => range.to_owned(),
        version => format!("=={version}.*"),
    };
    range.parse().map(Some).map_err(|_| wrong())
}

fn directory<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let path = String::deserialize(deserializer)?;
    resolve("", &path)
        .map(Some)
        .ok_or_else(|| D::Error::custom(format!("`{path}` is not a directory of the repository")))
}

fn requirements<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let lines = Vec::<String>::deserialize(deserializer)?;
    lines.iter().try_for_each(|line| Requirement::given(line).map(drop)).map_err(D::Error::custom)?;
    Ok(lines)
}

/// One, or a list.
fn commands<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let commands = match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(commands) => commands,
        command => vec![command],
    };
    let text = |command: &toml::Value| Some(command.as_str()?.trim().to_owned()).filter(|text| !text.is_empty());
    let wrong = || D::Error::custom(r#"this takes a command or a list of commands, such as ["ruff check {files}"]"#);
    commands.iter().map(text).collect::<Option<_>>().ok_or_else(wrong)
}

fn globs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let globs = Vec::<String>::deserialize(deserializer)?;
    globs.iter().try_for_each(|glob| globset::Glob::new(glob).map(drop)).map_err(D::Error::custom)?;
    Ok(globs)
}

fn variables<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let variables = BTreeMap::<String, String>::deserialize(deserializer)?;
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match variables.iter().find(|(name, value)| !is_name(name) || value.contains('\0')) {
        Some((name, _)) => Err(D::Error::custom(format!("`{name}` cannot be set as an environment variable"))),
        None => Ok(variables),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::{FileMode, sample};

    const EVERY_KEY: &str = r#"python = "3.12"
command = "make test"
project-dir = "./backend/"
install = false
extras = ["yaml"]
groups = []
requirements = ["pytest<9"]
without = ["psycopg2"]
setup = ["""
make messages
make parser"""]
network = "setup"
image = "python:3.12"
pytest-args = ["-m", "not slow"]
format = "ruff format {files}"
checks = ["ruff check", "mypy"]
protected = ["golden/**"]
env = { TZ = "UTC" }
caps.attempts = 2
"#;

    fn read(files: &[(&str, &[u8])]) -> Result<RepoSettings, Diagnostic> {
        let entry =
            |bytes: &[u8]| TreeEntry { mode: FileMode::Regular, id: sample::object('a'), size: bytes.len() as u64 };
        let listing = files.iter().map(|(path, bytes)| (path.to_string(), entry(bytes))).collect();
        RepoSettings::read(&listing, &|path| Some(files.iter().find(|(known, _)| *known == path)?.1.to_vec()))
    }

    fn refusal(text: &str) -> String {
        let Diagnostic { cause, next_step, .. } = read(&[(OWN_FILE, text.as_bytes())]).unwrap_err();
        format!("{cause} {}", next_step.unwrap())
    }

    #[test]
    fn settings_are_the_same_wherever_and_however_they_were_saved() {
        let clean = read(&[(OWN_FILE, EVERY_KEY.as_bytes()), (PYPROJECT, b"[tool.ruff]")]).unwrap();
        assert_eq!((clean.project_dir.as_deref(), clean.caps.attempts), (Some("backend"), Some(2)));
        let windows = format!("\u{feff}{}", EVERY_KEY.trim_end().replace('\n', "\r\n"));
        let utf_16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let embedded = format!("[project]\nname = 'a'\n[tool.grappy]\n{EVERY_KEY}");
        for file in [(OWN_FILE, windows.as_bytes()), (OWN_FILE, &utf_16), (PYPROJECT, embedded.as_bytes())] {
            assert_eq!(read(&[file]).unwrap(), clean);
        }
    }

    #[test]
    fn an_unknown_key_is_refused_with_the_one_that_was_meant() {
        for (text, meant) in [
            ("pytest_args = []", "`pytest-args`"),
            ("extra = []", "`extras`"),
            ("dependencies = []", "`requirements`"),
            ("attempts = 1", "`caps`"),
            ("[caps]\natempts = 1", "`attempts`"),
        ] {
            assert!(refusal(text).contains(&format!("Did you mean {meant}?")), "{}", refusal(text));
        }
        assert!(refusal("[tool.grappy]\nextras = []").contains("with no header"));
    }

    #[test]
    fn a_wrong_value_is_refused_with_its_line() {
        for (line, problem) in [
            ("python = 3.10", "in quotes"),
            ("project-dir = '../other'", "not a directory of the repository"),
            ("requirements = ['./local']", "not a package's name"),
            ("protected = ['[']", "glob"),
            ("env = { 'A=B' = 'c' }", "environment variable"),
            ("network = 'yes'", "`never`, `setup`, `always`"),
            ("checks = [['ruff', 'check']]", "a list of commands"),
            ("command = ' '", "the command is empty"),
            ("extras = 'test'", "expected a sequence"),
        ] {
            let refusal = refusal(&format!("# Grappy\n{line}"));
            assert!(refusal.starts_with(".github/grappy.toml, line 2: ") && refusal.contains(problem), "{refusal}");
        }
    }

    #[test]
    fn settings_in_two_places_are_refused() {
        assert!(read(&[(OWN_FILE, b""), (PYPROJECT, b"[tool.grappy]")]).unwrap_err().cause.contains("both"));
    }
}
