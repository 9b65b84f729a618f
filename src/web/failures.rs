//! What a person is told when a form, or a call to GitHub, fails.

use axum::http::StatusCode;

use super::page::Problem;
use crate::bot::Refused;
use crate::github::{self, GrantError};
use crate::report::count;
use crate::store::StoreError;

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        let refused = |status, cause, next_step| Self { status, title: "That was not done", cause, next_step };
        let error = match error.downcast() {
            Ok(Refused::Because(it)) => {
                return refused(StatusCode::CONFLICT, it.cause, it.next_step.unwrap_or_default());
            }
            Ok(Refused::NoWriteAccess) => {
                let cause = "You do not have write access to this repository.".to_owned();
                return refused(StatusCode::FORBIDDEN, cause, "Ask someone who has it.".to_owned());
            }
            Ok(Refused::QueueFull(most)) => {
                let next_step = "Try again later. Whoever runs this server can add workers, or raise GRAPPY_MAX_QUEUE.";
                let cause = format!("The queue is at its limit of {}.", count(most, "job"));
                return refused(StatusCode::SERVICE_UNAVAILABLE, cause, next_step.to_owned());
            }
            Err(other) => other,
        };
        match error.downcast::<StoreError>().map_err(anyhow::Error::downcast::<github::Error>) {
            Ok(StoreError::Conflict) => {
                let next_step = "Open the run again, to see how it stands.".to_owned();
                refused(StatusCode::CONFLICT, "The run changed at the same moment.".to_owned(), next_step)
            }
            Ok(error) => error.into(),
            Err(Ok(error)) => error.into(),
            Err(Err(error)) => {
                tracing::error!(error = format!("{error:#}"), "a form could not be followed");
                let (cause, next_step) = ("Grappy met an error of its own.", "Try again. Grappy's log has more.");
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, "Something went wrong", cause, next_step)
            }
        }
    }
}

impl From<github::Error> for Problem {
    fn from(error: github::Error) -> Self {
        tracing::warn!(error = error.to_string(), "GitHub failed the dashboard");
        let next_step = match error.is_permanent() {
            true => "Check the App's connection and permissions, in Settings.",
            false => "Try again shortly.",
        };
        Self::new(StatusCode::BAD_GATEWAY, "GitHub could not be used", error.to_string(), next_step)
    }
}

impl From<GrantError> for Problem {
    fn from(error: GrantError) -> Self {
        let (status, next_step) = match error {
            GrantError::Failed(error) => return error.into(),
            GrantError::Spent => (StatusCode::BAD_REQUEST, "Sign in again."),
            GrantError::Refused(_) => (
                StatusCode::BAD_GATEWAY,
                "Whoever runs this server can check GRAPPY_CLIENT_ID and GRAPPY_CLIENT_SECRET, and the App's callback URL.",
            ),
        };
        Self::new(status, "You are not signed in", error.to_string(), next_step)
    }
}

impl From<getrandom::Error> for Problem {
    fn from(error: getrandom::Error) -> Self {
        StoreError::NoRandomness(error).into()
    }
}
