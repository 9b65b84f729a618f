//! Telling a database that cannot serve just now from a request that it will never take.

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
            Self::Database(sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::PoolTimedOut) => true,
            Self::Database(sqlx::Error::Database(error)) => error.code().is_some_and(|code| is_passing(&code)),
            _ => false,
        }
    }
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
