//! What the activity page reads. Its queries cost by the page and by the repository, not by the run.

mod listing;
pub(super) mod words;

use jiff::civil::Date;
use jiff::{Span, ToSpan as _};
use serde::Serialize;
use sqlx::{AssertSqlSafe, query_as};

pub use self::listing::{Cursor, Listed, Selection};
use super::{Dialect, Readable, Store, StoreError, decode};
use crate::run::Money;

const EPOCH: Date = Date::constant(1970, 1, 1);

#[derive(Clone, Debug)]
pub struct KnownRepo {
    pub key: String,
    pub name: String,
}

/// The runs that began on one day, in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Day {
    pub day: Date,
    pub runs: u64,
    pub reached: u64,
    pub missed: u64,
    #[serde(rename = "cost_usd", serialize_with = "super::runs::in_dollars")]
    pub cost: Money,
}

impl Store {
    pub async fn readable_repos(&self, readable: &Readable) -> Result<Vec<KnownRepo>, StoreError> {
        let rows = query_as("SELECT repo_key, name FROM repos ORDER BY name").fetch_all(&self.pool).await?;
        let repos = rows.into_iter().map(|(key, name)| KnownRepo { key, name });
        Ok(repos.filter(|repo| readable.admits(&repo.key)).collect())
    }

    /// So many days up to `last`, oldest first, with those on which nothing happened.
    pub async fn days(&self, repos: &[KnownRepo], last: Date, count: u16) -> Result<Vec<Day>, StoreError> {
        let dates = last.saturating_sub(Span::new().days(count - 1)).series(1.day()).take(count.into());
        let mut days: Vec<_> = dates.map(|day| Day { day, ..Day::default() }).collect();
        let first = i64::from((days[0].day - EPOCH).get_days());
        let keys = self.dialect.keys();
        let plotted = match self.dialect {
            Dialect::Sqlite => format!("activity_days WHERE repo_key IN (SELECT value FROM {keys}) AND day >= $2"),
            // The order holds it to the index, where it would read every day of every repository.
            Dialect::Postgres => format!(
                "{keys}, LATERAL (SELECT * FROM activity_days WHERE repo_key = keys.value AND day >= $2 ORDER BY day)
                 AS plotted"
            ),
        };
        let sql = format!(
            "SELECT day - $2, CAST(sum(runs) AS BIGINT), CAST(sum(reached) AS BIGINT), CAST(sum(missed) AS BIGINT),
                 CAST(sum(cost_micros) AS BIGINT)
             FROM {plotted} GROUP BY day"
        );
        let rows: Vec<(i64, i64, i64, i64, i64)> =
            query_as(AssertSqlSafe(sql)).bind(keys_of(repos)).bind(first).fetch_all(&self.pool).await?;
        for (index, runs, reached, missed, cost) in rows {
            if let Some(day) = days.get_mut(decode::<_, usize>(index)?) {
                (day.runs, day.reached, day.missed) = (decode(runs)?, decode(reached)?, decode(missed)?);
                day.cost = Money::from_micros(decode(cost)?);
            }
        }
        Ok(days)
    }
}

impl Dialect {
    /// A table whose column `value` holds the repositories that are bound to `$1`.
    fn keys(self) -> &'static str {
        match self {
            Self::Sqlite => "json_each($1)",
            Self::Postgres => "json_array_elements_text($1::json) AS keys",
        }
    }
}

fn keys_of(repos: &[KnownRepo]) -> String {
    serde_json::Value::from_iter(repos.iter().map(|repo| repo.key.as_str())).to_string()
}
