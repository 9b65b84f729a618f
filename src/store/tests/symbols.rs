use jiff::{SignedDuration, Timestamp};

use super::TestDatabase;
use crate::run::ObjectId;

super::on_both_databases!(
    outlines_belong_to_one_repository,
    only_unused_outlines_lapse,
    two_runs_may_save_the_same_blobs
);

fn blob(number: u32) -> ObjectId {
    format!("{number:040x}").parse().unwrap()
}

fn row(number: u32) -> (ObjectId, String) {
    (blob(number), format!("outline '{number}'"))
}

fn day(number: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_hours(24 * number)
}

async fn outlines_belong_to_one_repository(db: &TestDatabase) {
    let store = db.open().await;
    store.outlines("shop", day(0)).save(vec![row(1), row(2)]).await.unwrap();
    assert_eq!(store.outlines("shop", day(0)).load(&[blob(2), blob(3)]).await.unwrap(), [row(2)]);
    assert_eq!(store.outlines("bank", day(0)).load(&[blob(2)]).await.unwrap(), []);
    store.outlines("bank", day(0)).save(vec![row(1)]).await.unwrap();
    store.forget_outlines("bank").await.unwrap();
    assert_eq!(store.outline_counts().await.unwrap(), [("shop".to_owned(), 2)].into());
}

async fn only_unused_outlines_lapse(db: &TestDatabase) {
    let store = db.open().await;
    store.outlines("shop", day(0)).save(vec![row(1), row(2)]).await.unwrap();
    store.outlines("shop", day(20)).load(&[blob(1)]).await.unwrap();
    store.outlines("bank", day(40)).forget_unused().await.unwrap();
    assert_eq!(store.outlines("shop", day(40)).load(&[blob(1), blob(2)]).await.unwrap(), [row(1)]);
}

async fn two_runs_may_save_the_same_blobs(db: &TestDatabase) {
    let (one, other) = (db.open().await, db.open().await);
    let (one, other) = (one.outlines("shop", day(0)), other.outlines("shop", day(0)));
    tokio::try_join!(one.save((0..400).map(row).collect()), other.save((100..500).rev().map(row).collect())).unwrap();
    assert_eq!(one.load(&Vec::from_iter((0..500).map(blob))).await.unwrap().len(), 500);
}
