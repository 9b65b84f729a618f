//! Builds the dashboard from the operator's settings.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::key;
use crate::web::access::Access;
use crate::web::dashboard::{self, Dashboard};

impl Context {
    pub async fn dashboard(&self, access: Access, stop: &CancellationToken) -> Result<Router> {
        let (store, signing_key) = (self.store().await?, Arc::new(key::signing_key(self)?));
        Ok(dashboard::routes(Dashboard { store, signing_key, stop: stop.clone(), access: Arc::new(access) }))
    }
}
