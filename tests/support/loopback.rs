//! An HTTP server on a free loopback port, for as long as a test holds it.

use std::net::{Ipv4Addr, TcpListener};

use axum::Router;
use tokio::runtime::{Builder, Runtime};

pub struct Loopback {
    url: String,
    runtime: Option<Runtime>,
}

impl Loopback {
    /// `routes` is told the server's own URL.
    pub fn serve(routes: impl FnOnce(&str) -> Router) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let router = routes(&url);
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await });
        Self { url, runtime: Some(runtime) }
    }

    pub fn url(&self) -> &str {
        &self.url
    }
}

/// It keeps no connection: Grappy closes idle ones, and a test's runtime does not run between requests to notice.
pub fn client_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0)
}

pub fn client() -> reqwest::Client {
    client_builder().build().unwrap()
}

impl Drop for Loopback {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
