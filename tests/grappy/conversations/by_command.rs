//! A repository whose settings name a command as the oracle.

use super::{TITLE, approved, fact};
use crate::command::fee_fix;
use crate::support::github::MAINTAINER;
use crate::support::model::{Reply, Role};
use crate::support::project::{fixture, grappy_command};
use crate::support::world::World;

fn fee() -> World {
    let world = World::new("acme/fee", &fixture("fee"), grappy_command);
    world.model.script(Role::Coder, [Reply::text(fee_fix())]);
    world
}

#[test]
fn the_command_comes_from_the_settings_and_never_from_a_comment() {
    let world = fee();
    let issue = world.open_issue(TITLE, "An order of exactly $50 pays for shipping.");
    assert!(issue.ask(MAINTAINER, "/grappy fix --command \"exit 1\"").contains("never run a command from a comment"));
    assert!(issue.runs().is_empty());

    issue.comment(MAINTAINER, "/grappy fix");
    world.settle();
    let oracle = fact(&issue.status_comment(), "Oracle");
    assert!(oracle.contains("The exit code of `sh verify.sh`") && oracle.contains("weaker"), "{oracle}");
    assert!(approved(&world, issue).body.contains("rests on an exit code"));
}

#[test]
fn a_pull_request_cannot_choose_the_command_that_judges_it() {
    let world = fee();
    let mended = std::fs::read_to_string(fixture("fee/fee.sh")).unwrap().replace("-gt", "-ge");
    let own_command = (".github/grappy.toml", Some("command = 'grep -q hello fee.sh'"));
    for (files, status) in
        [(&[("fee.sh", Some("# hello\n")), own_command][..], "refused"), (&[("fee.sh", Some(&*mended))], "verified")]
    {
        let number = world.github.state().open_pull("stranger", "Ship free at fifty", files);
        let pull = world.issue(number);
        pull.comment(MAINTAINER, "/grappy verify");
        world.settle();
        assert_eq!(pull.run().status, status, "{}", pull.status_comment());
        assert_eq!(pull.run().request()["targets"][0], "sh verify.sh");
    }
}

#[test]
fn the_tests_of_another_branch_are_taken_and_its_source_is_not() {
    let world = fee();
    let files = [("tests/orders.txt", Some("5000\n")), ("fee.sh", Some("exit 0\n"))];
    world.github.state().git.push("refs/heads/shows-the-bug", &files);
    let issue = world.open_issue(TITLE, "");
    issue.comment(MAINTAINER, "/grappy repro --from shows-the-bug");
    world.settle();
    assert_eq!(issue.run().status, "reproduced", "{}", issue.status_comment());
    assert_eq!(issue.run().request()["supplies"][0]["paths"], serde_json::json!(["tests/orders.txt"]));
}
