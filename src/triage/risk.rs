//! Words that tell of a security hole, or of lost data. A false alarm costs only a hand-over, so the lists are wide.

use std::sync::LazyLock;

use regex::Regex;

use crate::pattern::pattern;

static SECURITY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?ix)\b(?:
            security | insecure(?:ly)? | vulnerab\w+ | exploit\w* | attackers? | malicious\w* | CVE-\d{4}-\d+
          | GHSA(?:-\w{4}){3} | XSS | CSRF | SSRF | XXE | RCE | ReDoS | (?-i:DoS) | zip[\s-]?slip
          | (?:sql|command|shell|code|template|header|ldap|log)[\s-]+injections?
          | (?:path|directory)[\s-]+traversal | cross[\s-]site | open\s+redirects? | denial[\s-]+of[\s-]+service
          | (?:remote|arbitrary)\s+(?:code|commands?|files?) | privilege\s+escalation | sandbox\s+escape
          | (?:auth\w*|login|permissions?)\s+(?:\w+\s+){0,2}bypass\w* | bypass\w*\s+(?:\w+\s+){0,2}(?:auth\w*|login|permissions?)
          | unauthori[sz]ed\s+access | (?:other|another)\s+(?:user|customer|tenant)(?:['’]s|s['’])
          | (?:leak|expos|disclos)\w*\s+(?:\w+\s+){0,3}(?:passwords?|secrets?|credentials?|tokens?|(?:api|private)\s+keys?)
          | (?:passwords?|secrets?|credentials?|tokens?|(?:api|private)\s+keys?)\s+(?:\w+\s+){0,3}
                (?:leak\w*|exposed|logged|in\s+(?:plain|clear)\s?text)
        )(?:\b|\s)",
    )
});

static DATA_LOSS: LazyLock<Regex> = LazyLock::new(|| {
    let data = r"(?:data|databases?|files?|records?|rows?|backups?|tables?|documents?|orders)";
    pattern(&format!(
        r"(?ix)\b(?:
            data[\s-]*loss | loss\s+of\s+{data} | corrupt\w* | unrecoverabl[ey] | irrecoverabl[ey]
          | (?:los(?:t|es?|ing)|wip(?:e[sd]|ing)|eras(?:e[sd]|ing)|destroy\w*)\s+(?:\w+\s+){{0,3}}{data}
          | (?:delet|overwr|truncat|dropp?)\w*\s+(?:(?:all|every|my|our|existing|of|the\s+wrong)\s+)+(?:\w+\s+)?{data}
          | {data}\s+(?:\w+\s+){{0,3}}(?:lost|wiped|erased|destroyed|overwritten|gone|disappear\w*|vanish\w*)
        )\b"
    ))
});

/// As a template has its reporter confirm.
static DISCLAIMER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\bnot\s+an?\s+security(?:[\s-]+(?:issue|vulnerability|bug|problem|related))?\b"));

/// The words that tell of it.
pub fn security(text: &str) -> Option<String> {
    SECURITY.find(&DISCLAIMER.replace_all(text, "")).map(|found| found.as_str().trim().to_owned())
}

pub fn data_loss(text: &str) -> Option<String> {
    DATA_LOSS.find(text).map(|found| found.as_str().to_owned())
}
