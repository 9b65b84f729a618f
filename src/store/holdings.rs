//! What is held for each repository: a day's spending, and the outlines of its files.

use std::collections::HashMap;
use std::path::PathBuf;

use jiff::civil::Date;
use sqlx::{query, query_as, query_scalar};

use super::{Store, StoreError, decode};
use crate::python::Outline;
use crate::run::Money;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent {
    pub cost: Money,
    pub tokens: u64,
}

impl Store {
    /// By payer. The day is UTC's.
    pub async fn spent_on(&self, day: Date) -> Result<HashMap<String, Spent>, StoreError> {
        let rows = query_as("SELECT payer, cost_micros, tokens FROM daily_spending WHERE day = $1");
        let read = |(payer, cost, tokens): (String, i64, i64)| {
            Ok((payer, Spent { cost: Money::from_micros(decode(cost)?), tokens: decode(tokens)? }))
        };
        rows.bind(day.to_string()).fetch_all(&self.pool).await?.into_iter().map(read).collect()
    }

    /// By repository: how many versions of Python files are outlined.
    pub async fn outline_counts(&self) -> Result<HashMap<String, i64>, StoreError> {
        let rows = query_as("SELECT repo_key, COUNT(*) FROM repo_symbols WHERE version = $1 GROUP BY repo_key");
        Ok(rows.bind(Outline::VERSION).fetch_all(&self.pool).await?.into_iter().collect())
    }

    pub async fn forget_outlines(&self, repo_key: &str) -> Result<(), StoreError> {
        query("DELETE FROM repo_symbols WHERE repo_key = $1").bind(repo_key).execute(&self.pool).await?;
        Ok(())
    }

    /// Those that have had a run.
    pub async fn local_repos(&self) -> Result<Vec<PathBuf>, StoreError> {
        let names = query_scalar("SELECT name FROM repos WHERE repo_key LIKE 'local:%' ORDER BY name");
        let names: Vec<String> = names.fetch_all(&self.pool).await?;
        Ok(names.into_iter().map(PathBuf::from).collect())
    }
}
