use axum::Router;
use axum::routing::get;

use super::Dashboard;
use crate::web::access::Viewer;

pub fn routes() -> Router<Dashboard> {
    Router::new().route("/", get(async |viewer: Viewer| viewer.name().to_owned()))
}
