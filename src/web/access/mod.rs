//! Who is asking, and what they may see and do.

mod link;
mod open_run;
mod secret;
mod viewer;

use axum::{Router, middleware};

pub use self::link::Link;
pub use self::open_run::OpenRun;
pub use self::viewer::Viewer;
use super::dashboard::Dashboard;
use super::page;

/// How people get in.
pub enum Access {
    /// Sign-in is not set up, so nobody does.
    Closed,
    Local(Link),
}

impl Access {
    pub(super) fn guarded(&self, pages: Router<Dashboard>) -> Router<Dashboard> {
        match self {
            Self::Closed => page::dressed(pages, None),
            Self::Local(link) => {
                let pages = pages.layer(middleware::from_fn_with_state(link.clone(), link::trade_for_cookie));
                page::dressed(pages, None).layer(middleware::from_fn_with_state(link.ip(), page::on_this_machine))
            }
        }
    }
}
