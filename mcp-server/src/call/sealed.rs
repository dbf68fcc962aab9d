//! The carrier for 2026-07-28: the journal travels with the client, sealed in `requestState`.
//!
//! Format 1 is Base64url of: the format byte, the key's period as 4 bytes, a 24-byte nonce, and
//! the XChaCha20-Poly1305 ciphertext of `[expiry, journal]` in JSON, the expiry in milliseconds.
//! The associated data is those first 5 bytes and a digest of what the state is bound to.

use std::time::{Duration, SystemTime};

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use mcp_protocol::JsonObject;
use serde_json::{Value, json};

use super::{
    Call, Invocation,
    journal::{Attempt, Journal},
    rounds::Carried,
};
use crate::{SealingKey, ToolError, digest, json, principal, token};

const FORMAT: u8 = 1;

pub(super) async fn seal(
    call: &Call,
    invocation: &Invocation,
    mut journal: Journal,
) -> Result<String, ToolError> {
    let (server, now) = (&call.server.0, now());
    let (period, key) =
        server.keys.for_sealing(server, now).await.map_err(ToolError::store_failed)?;
    if journal.store.is_none() {
        journal.store = Some(server.records.name().await.map_err(ToolError::store_failed)?);
    }
    let expiry = expiry(now, server.limits.state_life);
    Ok(encrypt(&key, period, &binding(call, invocation)?, &json::encode(&(expiry, journal))))
}

/// The attempt that follows from the state and answers that a client sent.
pub(super) async fn resume(
    call: &Call,
    invocation: &Invocation,
    carried: &Carried,
) -> Result<Attempt, ToolError> {
    let responses: JsonObject = match &carried.responses {
        Some(json) => serde_json::from_slice(json)
            .map_err(|_| ToolError::invalid_params("`inputResponses` must be an object"))?,
        None => JsonObject::new(),
    };
    let journal = match &carried.state {
        Some(json) => Some(open(call, invocation, json).await?),
        None => None,
    };
    Attempt::resume(journal, responses)
}

async fn open(call: &Call, invocation: &Invocation, json: &[u8]) -> Result<Journal, ToolError> {
    let (server, now) = (&call.server.0, now());
    let foreign = || {
        ToolError::invalid_params(
            "`requestState` was altered, or belongs to another request, server or version of the \
             definition; send the request again without it",
        )
    };
    let text: String = serde_json::from_slice(json).map_err(|_| foreign())?;
    let bytes = token::from_text(&text).ok_or_else(foreign)?;
    let sealed = Sealed::split(&bytes).ok_or_else(foreign)?;
    let keys = server.keys.for_opening(server, sealed.period(), now).await;
    let keys = keys.map_err(ToolError::store_failed)?;
    let binding = binding(call, invocation)?;
    let plain = keys.iter().find_map(|key| sealed.decrypt(key, &binding)).ok_or_else(foreign)?;
    let (expiry, journal): (u64, _) = serde_json::from_slice(&plain).map_err(|_| foreign())?;
    if has_expired(expiry, now) {
        return Err(ToolError::invalid_params(
            "`requestState` has expired; send the request again without it",
        ));
    }
    Ok(journal)
}

fn expiry(now: Duration, life: Duration) -> u64 {
    now.saturating_add(life).as_millis().try_into().unwrap_or(u64::MAX)
}

fn has_expired(expiry: u64, now: Duration) -> bool {
    now.as_millis() >= expiry.into()
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn binding(call: &Call, invocation: &Invocation) -> Result<[u8; 32], ToolError> {
    let arguments = invocation.argument_values(call)?;
    let caller = principal::identity(call.principal().as_deref());
    let purpose = json!([
        call.server.info().name,
        invocation.method(),
        invocation.name,
        invocation.version()
    ]);
    Ok(digest::of(&Value::Array(vec![caller, purpose, arguments])))
}

fn encrypt(key: &SealingKey, period: u32, binding: &[u8], plain: &[u8]) -> String {
    let head = [&[FORMAT], &period.to_be_bytes()[..]].concat();
    let nonce = token::random::<24>();
    let ciphertext = XChaCha20Poly1305::new(key.bytes().into())
        .encrypt(&nonce.into(), Payload { msg: plain, aad: &[&head, binding].concat() })
        .expect("a journal is far below the cipher's 256 GiB");
    token::to_text(&[&head, &nonce[..], &ciphertext].concat())
}

struct Sealed<'a> {
    head: &'a [u8; 5],
    nonce: &'a [u8; 24],
    ciphertext: &'a [u8],
}

impl<'a> Sealed<'a> {
    fn split(bytes: &'a [u8]) -> Option<Self> {
        let (head, rest) = bytes.split_first_chunk()?;
        let (nonce, ciphertext) = rest.split_first_chunk()?;
        Some(Self { head, nonce, ciphertext }).filter(|sealed| sealed.head[0] == FORMAT)
    }

    fn period(&self) -> u32 {
        let [_, period @ ..] = *self.head;
        u32::from_be_bytes(period)
    }

    fn decrypt(&self, key: &SealingKey, binding: &[u8]) -> Option<Vec<u8>> {
        let payload = Payload { msg: self.ciphertext, aad: &[self.head, binding].concat() };
        XChaCha20Poly1305::new(key.bytes().into()).decrypt(self.nonce.into(), payload).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_lives_to_its_limit_and_no_longer() {
        let (issued, life) = (Duration::from_millis(1_800_000_000_900), Duration::from_secs(900));
        assert!(!has_expired(expiry(issued, life), issued + life - Duration::from_millis(1)));
        assert!(has_expired(expiry(issued, life), issued + life));
        assert!(!has_expired(expiry(issued, Duration::MAX), issued + life));
    }
}
