use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::TestDatabase;
use crate::run::{Digest, RunId};
use crate::store::{Rights, Session};

super::on_both_databases!(a_session_is_renewed_by_one_request_and_lasts_until_it_expires, a_lent_token_is_the_latest);

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

async fn a_session_is_renewed_by_one_request_and_lasts_until_it_expires(db: &TestDatabase) {
    let ((one, other), now) = ((db.open().await, db.open().await), Timestamp::UNIX_EPOCH);
    let (id, login, rights) = (Digest::of("cookie"), "maintainer".to_owned(), Rights::default());
    let first =
        Session { id, user_id: 7, login, tokens: vec![0, 1], rights, checked_at: now, expires_at: now + MINUTE };
    one.add_session(&first).await.unwrap();
    let (here, there) = tokio::join!(one.claim_renewal(&first, MINUTE * 60), other.claim_renewal(&first, MINUTE * 60));
    assert_ne!(here.unwrap(), there.unwrap());
    one.set_tokens(id, &[2]).await.unwrap();
    assert!(!other.claim_renewal(&first, MINUTE).await.unwrap());

    let rights = Rights { read: BTreeSet::from([5_000_000_042]), write: BTreeSet::new() };
    let later = Session { rights, tokens: vec![2], checked_at: now + MINUTE / 2, ..first.clone() };
    assert!(other.claim_renewal(&later, MINUTE).await.unwrap());
    one.note_rights(&later).await.unwrap();
    other.note_rights(&first).await.unwrap();
    assert_eq!(one.session(id, now).await.unwrap(), Some(later));
    assert_eq!(one.session(id, now + MINUTE).await.unwrap(), None);

    let next = Session { id: Digest::of("next"), user_id: 8, checked_at: now + MINUTE, ..first };
    one.add_session(&next).await.unwrap();
    assert_eq!(one.session(id, now).await.unwrap(), None);
    one.end_session(id).await.unwrap();
    one.end_sessions_of(7).await.unwrap();
    assert!(one.session(next.id, now).await.unwrap().is_some());
    one.end_sessions_of(8).await.unwrap();
    assert_eq!(one.session(next.id, now).await.unwrap(), None);
}

async fn a_lent_token_is_the_latest(db: &TestDatabase) {
    let (store, run) = (db.open().await, RunId::from_random([1; 6]));
    store.lend_token(&run, &[1]).await.unwrap();
    store.lend_token(&run, &[2]).await.unwrap();
    assert_eq!(store.lent_token(&run).await.unwrap(), Some(vec![2]));
    store.forget_lent_token(&run).await.unwrap();
    assert_eq!(store.lent_token(&run).await.unwrap(), None);
}
