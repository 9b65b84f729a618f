//! The command line, and the order in which flags, variables and the settings file count.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Arg, Args as _, CommandFactory as _, FromArgMatches as _, Parser};

use super::app::APP_SETTINGS_FILE;
use super::outcome::hinted;
use super::settings::Settings;
use super::{Command, config_file};

/// Turns a failing Python test into a tested, approved patch.
#[derive(Parser, Debug)]
#[command(name = "grappy", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,

    #[command(flatten)]
    pub settings: Settings,
}

pub fn definition() -> clap::Command {
    Arguments::command().mut_args(as_setting)
}

/// Returns the home folder too. Prints and exits on wrong usage and on `--help`.
pub fn parse() -> Result<(Arguments, PathBuf)> {
    let definition = definition();
    let home = match definition.clone().get_matches().get_one::<PathBuf>("home") {
        Some(home) => std::path::absolute(home)?,
        None => (std::env::home_dir().map(|home| home.join(".grappy")))
            .ok_or_else(|| hinted("there is no home folder to keep Grappy's data in", "Set GRAPPY_HOME."))?,
    };
    let settings = Settings::augment_args(clap::Command::new("settings"));
    let read = |name| config_file::read(&home.join(name), &settings);
    let file = [read(config_file::SETTINGS_FILE)?, read(APP_SETTINGS_FILE)?].concat();
    let definition = definition.mut_args(|arg| match file.iter().find(|(key, _)| arg.get_long() == Some(key)) {
        Some((_, value)) => arg.default_value(value.clone().leak() as &str),
        None => arg,
    });
    Ok((Arguments::from_arg_matches(&definition.get_matches())?, home))
}

/// A setting may stand anywhere on the line, and an empty variable is as good as none.
fn as_setting(arg: Arg) -> Arg {
    let is_empty = arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    let arg = arg.global(true).hide_short_help(true).hide_env_values(true);
    if is_empty { arg.env(None) } else { arg }
}
