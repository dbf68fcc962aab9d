//! What a JWT says of itself, before its signature is checked.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use mcp_server::protocol::JsonObject;

/// The type of an access token by RFC 9068.
const ACCESS_TOKEN: &str = "at+jwt";

pub(super) struct Jwt {
    header: JsonObject,
    pub(super) claims: JsonObject,
}

impl Jwt {
    /// `None` for an opaque token.
    pub(super) fn read(token: &str) -> Option<Self> {
        let object = |part: &str| serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let [header, claims, _signature] = token.splitn(4, '.').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self { header: object(header)?, claims: object(claims).unwrap_or_default() })
    }

    /// Whatever the sender wrote there.
    pub(super) fn algorithm(&self) -> &str {
        self.header.get("alg").and_then(|name| name.as_str()).unwrap_or("none")
    }

    pub(super) fn is_typed_as_access_token(&self) -> bool {
        self.media_type().is_some_and(|kind| kind == ACCESS_TOKEN)
    }

    /// Whether its type says that it is something else, such as `logout+jwt` (RFC 8725, section
    /// 3.11). The same key signs those too.
    pub(super) fn is_typed_as_other(&self) -> bool {
        self.media_type().is_some_and(|kind| {
            let says_nothing = ["", "jwt", "jws", "jose", "bearer"].contains(&kind.as_str());
            // Okta has `okta-internal-at+jwt`.
            let is_access =
                kind.rsplit('-').next() == Some(ACCESS_TOKEN) || kind.starts_with("access");
            !says_nothing && !is_access
        })
    }

    fn media_type(&self) -> Option<String> {
        let kind = self.header.get("typ")?.as_str()?.to_ascii_lowercase();
        Some(kind.trim_start_matches("application/").to_owned())
    }
}
