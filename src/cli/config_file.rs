//! `config.toml`. Its values become the flags' defaults, so each setting is defined once.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context as _, Result};
use clap::{Arg, Command};
use toml::{Table, Value};

use super::outcome::hinted;

pub const SETTINGS_FILE: &str = "config.toml";

/// Each setting that the file gives, by its flag's name.
pub fn read(path: &Path, settings: &Command) -> Result<Vec<(String, String)>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        read => read.with_context(|| format!("could not read {}", path.display()))?,
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    // The parser's own message would quote the line, which may hold a secret.
    let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        hinted(format!("{}, line {line}: {}", path.display(), error.message()), "The file has to be valid TOML.")
    })?;
    if let Some(Value::Table(caps)) = table.get("caps").cloned() {
        table.remove("caps");
        table.extend(caps);
    }
    table.into_iter().map(|(key, value)| setting(path, settings, &key, value)).collect()
}

fn setting(path: &Path, settings: &Command, key: &str, value: Value) -> Result<(String, String)> {
    let name = key.replace('_', "-");
    let known = || settings.get_arguments().filter(|arg| arg.get_id() != "home");
    let Some(arg) = known().find(|arg| arg.get_long() == Some(&name)) else {
        let nearest = known().filter_map(Arg::get_long).min_by_key(|known| strsim::damerau_levenshtein(known, &name));
        let hint = format!("Did you mean `{}`? `grappy --help` lists them all.", nearest.unwrap_or(&name));
        return Err(hinted(format!("{} has an unknown setting, `{key}`", path.display()), hint));
    };
    let text = match value {
        Value::String(text) => Some(text),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Some(value.to_string()),
        Value::Array(items) if arg.get_value_delimiter().is_some() => {
            items.iter().map(Value::as_str).collect::<Option<Vec<_>>>().map(|items| items.join(","))
        }
        _ => None,
    };
    let alone = Command::new("setting")
        .no_binary_name(true)
        .arg(Arg::new("value").value_parser(arg.get_value_parser().clone()));
    match text.filter(|text| alone.try_get_matches_from(["--", text]).is_ok()) {
        Some(text) => Ok((name, text)),
        None => {
            let hint = format!("It takes one value: {}", arg.get_help().map(ToString::to_string).unwrap_or_default());
            Err(hinted(format!("`{key}` in {} has a value that it cannot take", path.display()), hint))
        }
    }
}
