//! Variables and `config.toml`, as people write them.

use insta::assert_snapshot;

use crate::support::project::{Output, Project};

/// `grappy key`, in a home with this `config.toml`.
fn key(project: &Project, config: &str, variables: &[(&str, &str)]) -> Output {
    std::fs::create_dir_all(project.beside("home")).unwrap();
    std::fs::write(project.beside("home/config.toml"), config).unwrap();
    let mut command = project.command(&["key"]);
    command.env("HOME", project.beside("")).env("GRAPPY_HOME", "~/home\r");
    Output::of(command.envs(variables.iter().copied()))
}

#[test]
fn line_ends_blanks_and_a_tilde_are_read_as_they_were_meant() {
    let project = Project::empty();
    let padded = [("GRAPPY_WORKERS", " 3\r"), ("GRAPPY_APP_ID", "\r"), ("GRAPPY_POLL", "yes\n")];
    let made = key(&project, "public-url = ''", &padded).exits(0).stdout;
    std::fs::rename(project.beside("home/signing-key.pem"), project.beside("mine.pem")).unwrap();
    assert_eq!(key(&project, "signing-key-file = '~/mine.pem'", &[]).exits(0).stdout, made);
    assert_eq!(key(&project, "", &[("GRAPPY_SIGNING_KEY_FILE", "~/mine.pem\n")]).exits(0).stdout, made);
}

#[test]
fn a_wrong_value_is_named_where_it_stands_with_its_fault() {
    let project = Project::empty();
    let variables = [("GRAPPY_CAP_ATTEMPTS", "many"), ("GRAPPY_APP_ID", "\"7\""), ("GRAPPY_LOG_LEVEL", "loud")];
    let configs = ["public-url = 'example.com'", "[model]\nname = 'x'", "GRAPPY_CAP_TOKENS = 5", "home = '/srv'"];
    let of_variables = variables.map(|variable| key(&project, "", &[variable]));
    let refusals = of_variables.into_iter().chain(configs.map(|config| key(&project, config, &[])));
    let said: String = refusals.map(|refusal| refusal.exits(2).stderr).collect();
    assert_snapshot!(said.replace(project.beside("home/").to_str().unwrap(), ""), @r"
    error: GRAPPY_CAP_ATTEMPTS has a value that it cannot take: invalid digit found in string
    hint: The setting is: Patches that a run may try
    error: GRAPPY_APP_ID has a value that it cannot take: the quotes are part of it
    hint: The setting is: The App's number, from its settings page
    error: GRAPPY_LOG_LEVEL has a value that it cannot take: it has to be one of error, warn, info, debug
    hint: The setting is: The least that is worth a line in the log
    error: `public-url` in config.toml has a value that it cannot take: it has to be a URL that begins with https:// or http://
    hint: The setting is: Where GitHub reaches `serve` [default: nowhere, so `setup` creates an App that is polled]
    error: `model` in config.toml has a value that it cannot take: it has to be one string or number
    hint: The setting is: PROVIDER:NAME, with one of openai, azure, anthropic, claude-code, codex, gemini-cli [default: none, and the built-in search proposes]
    error: config.toml has an unknown setting, `GRAPPY_CAP_TOKENS`
    hint: Did you mean `tokens`? `grappy --help` lists them all.
    error: `home` in config.toml cannot count, since the file is found by it
    hint: Set GRAPPY_HOME instead.
    ");
}
