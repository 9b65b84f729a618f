//! HTTP: the webhook, the health checks and the pages.

pub mod access;
pub mod dashboard;
mod page;
pub mod setup;
mod webhook;

use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use secrecy::SecretString;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::timeout::TimeoutLayer;

pub use page::is_loopback;

use crate::github::Owners;
use crate::report::proof::PublicKey;
use crate::store::Store;

/// GitHub sends nothing larger.
const LARGEST_DELIVERY: usize = 25 << 20;
/// GitHub stops waiting after ten seconds, and Enterprise Server after thirty.
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Site {
    store: Store,
    owners: Owners,
    /// A server that polls may have none, and then takes no delivery.
    webhook_secret: Option<SecretString>,
}

pub fn routes(store: Store, owners: Owners, webhook_secret: Option<SecretString>, signer: PublicKey) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/signing-key", get(format!("{signer}\n")))
        .route("/webhook", post(webhook::receive).layer(DefaultBodyLimit::max(LARGEST_DELIVERY)))
        .layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, TIMEOUT))
        .layer(CatchPanicLayer::new())
        .with_state(Site { store, owners, webhook_secret })
}

/// Ready means that a delivery could be kept.
async fn ready(State(site): State<Site>) -> (StatusCode, &'static str) {
    match site.store.is_busy().await {
        Ok(_) => (StatusCode::OK, "ok\n"),
        Err(error) => {
            tracing::warn!(error = error.to_string(), "not ready");
            (StatusCode::SERVICE_UNAVAILABLE, "The database does not answer.\n")
        }
    }
}
