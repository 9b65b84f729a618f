//! Telling a database that cannot serve just now from a request that it will never take.

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::StoreError;

/// The classes of SQLSTATE for a lost connection, a transaction that was timed out or sent to a standby, one that was
/// rolled back, a full disk and a shutdown.
const POSTGRES_STATES: [&str; 6] = ["08", "25P03", "25006", "40", "53", "57P"];
/// Busy, an I/O error, a full disk, and a file that cannot be opened.
const SQLITE_CODES: [u32; 4] = [5, 10, 13, 14];

impl StoreError {
    /// Whether the database is out of reach, out of room or busy, which is no fault of what was asked of it.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unreached { .. } => true,
            Self::Database(error) => is_outage(error),
            _ => false,
        }
    }
}

fn is_outage(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut => true,
        sqlx::Error::Database(error) => error.code().is_some_and(|code| is_passing(&code)),
        _ => false,
    }
}

/// For a first connection, where a certificate that is refused is a wrong setting.
pub(super) fn may_come_up(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Tls(_) => false,
        sqlx::Error::Io(error) => error.kind() != ErrorKind::InvalidData,
        error => is_outage(error),
    }
}

/// Without the driver's preamble.
pub(super) fn in_words(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Io(error) => error.to_string(),
        sqlx::Error::Database(error) => error.message().to_owned(),
        error => error.to_string(),
    }
}

/// A connection that is cut without a word gives no error of its own.
pub(super) async fn in_time<T>(time: Duration, asking: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let silence = |_| io::Error::new(ErrorKind::TimedOut, "the server did not answer");
    tokio::time::timeout(time, asking).await.map_err(silence)?
}

/// PostgreSQL's codes have five characters. SQLite's are shorter numbers, with the kind of fault in the lowest byte.
fn is_passing(code: &str) -> bool {
    match code.len() {
        5 => POSTGRES_STATES.iter().any(|class| code.starts_with(class)),
        _ => code.parse().is_ok_and(|code: u32| SQLITE_CODES.contains(&(code & 0xff))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_or_a_shutdown_passes_and_a_broken_constraint_does_not() {
        assert_eq!(["53100", "57P01", "08006", "13", "778"].map(is_passing), [true; 5]);
        assert_eq!(["23505", "P0001", "42601", "1811", "1", "531"].map(is_passing), [false; 6]);
    }
}
