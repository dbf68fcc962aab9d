//! Rewrites a provider's responses into their standard form, because the oauth2 crate rejects any
//! other.

use mcp_server::protocol::JsonObject;
use serde_json::Value;

use super::claims::{identifier, seconds};

/// Gives each member of a response from the token or the introspection endpoint its standard type.
pub(super) fn normalize_response(body: Vec<u8>) -> Vec<u8> {
    let Ok(mut response) = serde_json::from_slice::<JsonObject>(&body) else { return body };
    response.retain(|_, member| !member.is_null());
    for (name, member) in &mut response {
        let standard = match name.as_str() {
            // A number that cannot be an id, such as one past 64 bits, becomes the empty string,
            // which the claim rules do not accept as an id.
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
    // oauth2 requires `scope` to be a string. Move a list to `scp`, which the claim rules also
    // read.
    if response.get("scope").is_some_and(Value::is_array) {
        let list = response.remove("scope").unwrap_or_default();
        response.insert("scp".into(), list);
    }
    if response.contains_key("access_token") {
        response.entry("token_type").or_insert("bearer".into());
    }
    Value::Object(response).to_string().into_bytes()
}
