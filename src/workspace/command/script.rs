//! Enough of the shell's syntax to tell which programs decide a script's exit code. Nothing here is ever run.

use std::sync::LazyLock;

use regex::Regex;

static SUBSTITUTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\([^()]*\)|`[^`]*`").expect("the pattern is valid"));

/// A comment, a redirection with its file, an operator or a word.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"(?:[^\s;&|<>()'"]|'[^']*'|"(?:\\.|[^"\\])*")+"#;
    Regex::new(&format!(r"#.*|\d?[<>]+&?[ \t]*{word}|\|\||[;&|()\n]|{word}")).expect("the pattern is valid")
});

/// Words that only lead up to the program.
const PREFIXES: &[&str] = &[
    "!",
    "{",
    "if",
    "then",
    "elif",
    "else",
    "do",
    "command",
    "env",
    "exec",
    "nice",
    "time",
    "timeout",
    "cross-env",
    "npx",
    "uv",
    "poetry",
    "bundle",
    "run",
];

/// Each as its program and arguments. One whose output is piped, captured or saved is left out, since what reads that
/// output gives the verdict.
pub fn deciding_commands(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ");
    let script = SUBSTITUTION.replace_all(&script, "_");
    let (mut commands, mut words, mut is_saved) = (Vec::new(), Vec::new(), false);
    for token in TOKEN.find_iter(&script).map(|found| found.as_str()).chain([";"]) {
        match token.trim_start_matches('1') {
            "|" | "||" | ";" | "&" | "(" | ")" | "\n" => {
                let (command, was_saved) = (std::mem::take(&mut words), std::mem::take(&mut is_saved));
                commands.extend((token != "|" && !was_saved && !command.is_empty()).then_some(command));
            }
            output if output.starts_with('>') => is_saved |= !output.contains('&') && !output.ends_with("/dev/null"),
            other if other.starts_with(['<', '#']) || other.starts_with("2>") => {}
            _ if words.is_empty() && leads_up(token) => {}
            _ => words.push(shlex::split(token).map_or_else(|| token.to_owned(), |parts| parts.concat())),
        }
    }
    commands
}

fn leads_up(word: &str) -> bool {
    PREFIXES.contains(&word)
        || word.contains('=')
        || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
}

/// Whatever could be a program's name, wherever it stands but in a comment.
pub fn names_in(script: &str) -> impl Iterator<Item = &str> {
    let code = script.lines().filter(|line| line.starts_with("#!") || !line.trim_start().starts_with('#'));
    code.flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric() && !"_-.".contains(letter)))
        .filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_whose_exit_code_counts_are_kept() {
        for (script, expected) in [
            ("CI=1 timeout 5 sh 'my check.sh' -v 2>&1 >/dev/null", "sh,my check.sh,-v"),
            ("cd app && make \\\n test || exit 1 # why", "cd,app make,test exit,1"),
            ("sh greet.sh | grep -q 'a|b'", "grep,-q,a|b"),
            ("./calc < in > out; diff out wanted", "diff,out,wanted"),
            ("if test \"$(sh greet.sh)\" = `./name`; then ./done; fi", "test,_,=,_ ./done fi"),
        ] {
            let found: Vec<String> = deciding_commands(script).iter().map(|words| words.join(",")).collect();
            assert_eq!(found.join(" "), expected);
        }
    }
}
