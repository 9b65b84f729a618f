use axum::Router;
use axum::routing::get;

use super::Dashboard;
use super::gate::Gate;
use crate::web::access::OpenRun;

pub fn routes() -> Router<Dashboard> {
    Router::new().route("/runs/{id}", get(async |open: OpenRun| Gate::of(&open).state()))
}
