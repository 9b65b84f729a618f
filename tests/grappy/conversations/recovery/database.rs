//! PostgreSQL behind a proxy that cuts it.

use super::{FIX, Site};
use crate::support::model::Role;
use crate::support::proxy::{Cut, Proxy};

#[test]
#[ignore = "needs a PostgreSQL server in GRAPPY_TEST_POSTGRES_URL"]
fn a_run_outlives_a_database_that_is_cut_and_loses_no_reply() {
    let site = Site::lamp().on_postgres();
    let mut url: reqwest::Url = site.database_url.parse().unwrap();
    let proxy = Proxy::to(url.socket_addrs(|| Some(5432)).unwrap()[0]);
    url.set_host(Some("127.0.0.1")).unwrap();
    url.set_port(Some(proxy.port)).unwrap();
    url.set_query(Some("sslmode=disable"));
    let mut through_the_proxy = site.grappy(&["worker"]);
    through_the_proxy.env("GRAPPY_DATABASE_URL", url.as_str());
    let worker = site.worker_from(through_the_proxy);

    proxy.cut_at("run_created", Cut::LostCommit);
    proxy.cut_at("INSERT INTO status_comments", Cut::Outage { refusals: 6 });
    proxy.cut_at("repro_confirmed", Cut::LostCommit);
    proxy.cut_at("model_call_finished", Cut::Outage { refusals: 6 });
    proxy.cut_at("approval_decision", Cut::LostCommit);
    // The server's side of this transaction holds the run's row, as that of a paused worker would.
    proxy.cut_at("pr_opened", Cut::Silence);
    site.ask(FIX);
    site.see_it_through();

    assert_eq!(proxy.cuts_to_come(), []);
    site.assert_nothing_lost(&["pr_opened"]);
    assert_eq!(site.model.roles_called(), [Role::Planner, Role::Coder, Role::Reviewer]);
    assert!(worker.terminate().success());
}
