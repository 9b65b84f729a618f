//! `grappy retrieval` and `grappy eval --retrieval`.

use serde_json::{Value, json};

use crate::support::project::Project;

const UNRELATED: &str = "Bluetooth pairing times out after resume";

#[test]
fn an_issue_finds_its_code_and_an_unrelated_one_finds_none() {
    let shop = Project::shop();
    let found = shop.grappy(&["retrieval", "--search", &shop.read("ISSUE.md")]).exits(0).stdout;
    let first = found.lines().next().unwrap();
    assert!(
        first.starts_with("relevant") && first.ends_with("shop/pricing.py:13-17  shipping in shop/pricing.py"),
        "{found}"
    );
    assert!(shop.grappy(&["retrieval", "--search", UNRELATED]).exits(1).stderr.contains("Nothing clears"));

    let files =
        |args: &[&str]| shop.grappy(&[&["retrieval", "--json"], args].concat()).exits(0).json()[0]["files"].take();
    assert_eq!([files(&[]), files(&["--reindex", "."])], [3, 0]);
    assert!(shop.grappy(&["retrieval", "--reindex", "acme/bank"]).exits(2).stderr.contains("has no index"));
    let half_set = shop.grappy(&["retrieval", "--search", UNRELATED, "--embeddings-model", "small"]).exits(2);
    assert!(half_set.stderr.contains("GRAPPY_EMBEDDINGS_URL"), "{half_set}");
}

#[test]
fn retrieval_is_scored_against_known_fixes_and_other_projects_issues() {
    let (shop, radio) = (Project::shop(), Project::with_files(&[("radio.py", "def scan():\n    return 1\n")]));
    shop.write("shop/pricing.py", shop.read("shop/pricing.py").replace("subtotal > FREE", "subtotal >= FREE"));
    radio.write("radio.py", "def scan():\n    return 2\n");
    let case = |project: &Project, title: &str| {
        project.commit();
        let issue = json!({ "title": title, "body": "" });
        json!({ "repository": project.path(), "target": "tests", "fix_commit": "HEAD", "issue": issue })
    };
    let mut cases = json!([case(&shop, "Orders of exactly $50 do not ship free"), case(&radio, UNRELATED)]);
    let eval = |cases: &Value| {
        std::fs::write(shop.beside("cases.json"), cases.to_string()).unwrap();
        shop.grappy(&["eval", "../cases.json", "--retrieval", "--json"])
    };
    let scored = eval(&cases).exits(1).json();
    assert_eq!(json!([scored["cases"][0]["rank"], scored["cases"][1]["rank"]]), json!([1, null]));
    let totals = &scored["totals"];
    assert_eq!(json!([totals["own_clearing"], totals["strangers"], totals["strangers_clearing"]]), json!([1, 2, 0]));

    cases[1]["issue"].take();
    assert!(eval(&cases).exits(2).stderr.contains("an issue and its known fix"));
}
