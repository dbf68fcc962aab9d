//! Respelling a provider's answers as the standards have them, which is all that oauth2 reads.

use mcp_server::protocol::JsonObject;
use serde_json::Value;

use super::claims::{identifier, seconds};

/// Gives each member of an answer from the token or the introspection endpoint its standard type.
pub(super) fn standardize(body: Vec<u8>) -> Vec<u8> {
    let Ok(mut answer) = serde_json::from_slice::<JsonObject>(&body) else { return body };
    answer.retain(|_, member| !member.is_null());
    for (name, member) in &mut answer {
        let standard = match name.as_str() {
            // A number that is no id, as one past 64 bits is not, becomes an empty one.
            "sub" | "client_id" | "username" | "jti" if member.is_number() => {
                Some(identifier(member).unwrap_or_default().into())
            }
            "exp" | "iat" | "nbf" | "expires_in" => seconds(member).map(|it| it.as_secs().into()),
            "active" => member.as_str().and_then(|text| text.parse().ok()).map(Value::Bool),
            _ => None,
        };
        if let Some(standard) = standard {
            *member = standard;
        }
    }
    // A list of scopes goes under the claim's other name.
    if answer.get("scope").is_some_and(Value::is_array) {
        let list = answer.remove("scope").unwrap_or_default();
        answer.insert("scp".into(), list);
    }
    if answer.contains_key("access_token") {
        answer.entry("token_type").or_insert("bearer".into());
    }
    Value::Object(answer).to_string().into_bytes()
}
