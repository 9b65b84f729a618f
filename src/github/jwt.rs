//! The token with which the App speaks for itself.

use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;

/// GitHub refuses one that begins in its future or ends over ten minutes into it, so both ends allow for a clock
/// that is a minute fast.
pub fn signed(app_id: u64, key: &EncodingKey) -> jsonwebtoken::errors::Result<String> {
    let now = Timestamp::now().as_second();
    let claims = json!({ "iss": app_id, "iat": now - 60, "exp": now + 9 * 60 });
    jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, key)
}
