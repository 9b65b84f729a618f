//! Who is looking. A handler that takes a `Viewer` runs for nobody else.

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use super::Access;
use super::secret::Secret;
use crate::store::Readable;
use crate::web::dashboard::Dashboard;
use crate::web::page::{Page, Problem};

#[derive(Clone)]
pub struct Viewer {
    readable: Readable,
    form_token: Secret,
}

#[derive(Template)]
#[template(path = "access/closed.html")]
struct Closed;

impl Viewer {
    pub fn name(&self) -> &str {
        "This machine"
    }

    pub fn is_local(&self) -> bool {
        self.readable == Readable::Local
    }

    pub fn readable(&self) -> &Readable {
        &self.readable
    }

    /// Every form sends it back as `form_token`. Another site cannot know it.
    pub fn form_token(&self) -> &str {
        self.form_token.expose()
    }
}

impl FromRequestParts<Dashboard> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, dashboard: &Dashboard) -> Result<Self, Response> {
        match &*dashboard.access {
            Access::Closed if parts.uri.path() == "/" => Err(Page(Closed).into_response()),
            Access::Closed => {
                let next_step = "Whoever runs it can set GRAPPY_CLIENT_ID and GRAPPY_CLIENT_SECRET.";
                let cause = "Nobody can sign in to this server, so it shows no runs.";
                Err(Problem::new(StatusCode::UNAUTHORIZED, "Sign-in is not set up", cause, next_step).into_response())
            }
            Access::Local(link) => {
                let token = link.admit(&parts.uri, &parts.headers).map_err(IntoResponse::into_response)?;
                Ok(Self { readable: Readable::Local, form_token: token.derived("forms") })
            }
        }
    }
}
