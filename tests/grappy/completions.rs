use std::process::Command;

use crate::support::project::{Output, Project};

/// What bash offers for the last of these words.
fn offered(script: &str, words: &[&str]) -> String {
    let ask = r#"source grappy.bash; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _grappy grappy "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
    let project = Project::empty();
    project.write("grappy.bash", script);
    let mut bash = Command::new("bash");
    bash.args(["-c", ask, "bash"]).args(words).current_dir(project.path());
    Output::of(&mut bash).exits(0).stdout.trim().to_owned()
}

#[test]
fn bash_completes_commands_their_flags_and_settings() {
    let script = Project::empty().grappy(&["completions", "bash"]).exits(0).stdout;
    assert_eq!(offered(&script, &["grappy", "veri"]), "verify");
    assert_eq!(offered(&script, &["grappy", "verify", "--pat"]), "--patch");
    assert_eq!(offered(&script, &["grappy", "fix", "--attem"]), "--attempts");
}
