//! The decisions that a run's page offers.

use crate::run::Status;
use crate::web::access::OpenRun;

pub struct Gate {
    status: Status,
}

impl Gate {
    pub fn of(open: &OpenRun) -> Self {
        Self { status: open.journal.run().status }
    }

    pub fn is_offered(&self) -> bool {
        !self.status.is_final()
    }

    /// Changes when the forms do.
    pub fn state(&self) -> String {
        format!("{}-{}", self.is_offered(), self.status.is_working())
    }
}
