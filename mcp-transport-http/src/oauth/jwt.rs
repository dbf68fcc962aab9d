//! Reads a JWT's header and claims, without checking its signature.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use mcp_server::protocol::{JsonObject, frame::has_reserved_key};

/// The type of an access token by RFC 9068.
const ACCESS_TOKEN: &str = "at+jwt";

pub(super) struct Jwt {
    header: JsonObject,
    pub(super) claims: JsonObject,
}

impl Jwt {
    /// `None` for an opaque token.
    pub(super) fn read(token: &str) -> Option<Self> {
        let object = |part: &str| {
            let json = String::from_utf8(URL_SAFE_NO_PAD.decode(part).ok()?).ok();
            serde_json::from_str(&json.filter(|json| !has_reserved_key(json))?).ok()
        };
        let [header, claims, _signature] = token.splitn(4, '.').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self { header: object(header)?, claims: object(claims).unwrap_or_default() })
    }

    /// The header's `alg`. The sender chose it, so it may be any text.
    pub(super) fn algorithm(&self) -> &str {
        self.header.get("alg").and_then(|name| name.as_str()).unwrap_or("none")
    }

    pub(super) fn is_typed_as_access_token(&self) -> bool {
        self.media_type().is_some_and(|kind| kind == ACCESS_TOKEN)
    }

    /// Whether `typ` names something other than an access token, such as `logout+jwt` (RFC 8725,
    /// section 3.11). The provider signs those with the same key, so the signature does not tell.
    pub(super) fn is_typed_as_other(&self) -> bool {
        self.media_type().is_some_and(|kind| {
            let is_generic = ["", "jwt", "jws", "jose", "bearer"].contains(&kind.as_str());
            // Okta types its access tokens as `okta-internal-at+jwt`.
            let is_access =
                kind.rsplit('-').next() == Some(ACCESS_TOKEN) || kind.starts_with("access");
            !is_generic && !is_access
        })
    }

    fn media_type(&self) -> Option<String> {
        let kind = self.header.get("typ")?.as_str()?.to_ascii_lowercase();
        Some(kind.trim_start_matches("application/").to_owned())
    }
}
