//! How the pages show a status.

use crate::run::{Attainment, Status};

impl Status {
    pub(super) fn label(self) -> String {
        match self {
            Self::PrOpened => "PR opened".to_owned(),
            _ => {
                let name = self.to_string().replace('_', " ");
                name[..1].to_uppercase() + &name[1..]
            }
        }
    }

    /// The class that gives it its shape.
    pub(super) fn mark(self) -> &'static str {
        match self.attainment() {
            Attainment::Open if self == Self::NeedsApproval => "waiting",
            Attainment::Open => "working",
            Attainment::Reached => "reached",
            Attainment::Missed => "missed",
        }
    }
}
