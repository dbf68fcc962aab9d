//! Sealed state: a journal as text that the client carries, but can neither read nor alter.
//!
//! Format 1 is Base64url of: the format byte, the key's period as 4 bytes, a 24-byte nonce, and
//! the XChaCha20-Poly1305 ciphertext of `[expiry, journal]` in JSON, the expiry in milliseconds.
//! The associated data is those first 5 bytes and the *binding*: a digest of the caller, the
//! definition and the arguments. So state opens only for the call that it was sealed for.
//!
//! The cursor of a page has the same format, with its position in place of the journal.

use std::{fmt, time::Duration};

use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::base::{ToolError, json, token};

const FORMAT: u8 = 1;
const MIN_SECRET_BYTES: usize = 32;

/// A key for [`ServerBuilder::sealing_keys`](crate::ServerBuilder::sealing_keys).
#[derive(Clone)]
pub struct SealingKey {
    bytes: [u8; 32],
    secret_length: usize,
}

impl SealingKey {
    /// Derives a key from a random secret of at least 32 bytes, such as the output of
    /// `openssl rand -hex 32`. A shorter one is a fault in `build`.
    pub fn new(secret: impl AsRef<[u8]>) -> Self {
        let secret = secret.as_ref();
        let hash = Sha256::new().chain_update("keel sealing key").chain_update(secret);
        Self { bytes: hash.finalize().into(), secret_length: secret.len() }
    }

    pub(crate) fn bytes(&self) -> &[u8; 32] {
        &self.bytes
    }

    pub(crate) fn fault(keys: &[Self]) -> Option<String> {
        match keys.iter().map(|key| key.secret_length).min() {
            None => Some("give at least one key".into()),
            Some(length) if length < MIN_SECRET_BYTES => Some(format!(
                "a secret has {length} bytes; use at least {MIN_SECRET_BYTES} random ones"
            )),
            Some(_) => None,
        }
    }
}

impl fmt::Debug for SealingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SealingKey").finish_non_exhaustive()
    }
}

/// A journal in its sealed form.
pub(crate) struct SealedState {
    /// The day on which it was sealed, which tells which of the stored keys opens it.
    period: u32,
    nonce: [u8; 24],
    ciphertext: Vec<u8>,
}

/// Why sealed state does not open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unopened {
    /// It was altered, or sealed with another key or binding. The cipher cannot tell these apart.
    Foreign,
    Expired,
}

impl SealedState {
    /// Seals a journal that may be opened for `life` after `now`, the time since 1970.
    pub(crate) fn seal(
        journal: &impl Serialize,
        (period, key): (u32, &SealingKey),
        binding: &[u8],
        now: Duration,
        life: Duration,
    ) -> Self {
        let (plain, nonce) = (json::encode(&(expiry(now, life), journal)), token::random::<24>());
        let payload = Payload { msg: &plain, aad: &[&head(period), binding].concat() };
        let ciphertext = XChaCha20Poly1305::new(key.bytes().into())
            .encrypt(&nonce.into(), payload)
            .expect("a journal is far below the cipher's 256 GiB");
        Self { period, nonce, ciphertext }
    }

    /// Opens it with whichever of the keys sealed it.
    pub(crate) fn open<T: DeserializeOwned>(
        &self,
        keys: &[SealingKey],
        binding: &[u8],
        now: Duration,
    ) -> Result<T, Unopened> {
        let aad = [&head(self.period), binding].concat();
        let plain = keys.iter().find_map(|key| {
            let payload = Payload { msg: &self.ciphertext, aad: &aad };
            XChaCha20Poly1305::new(key.bytes().into()).decrypt(&self.nonce.into(), payload).ok()
        });
        let (expiry, journal) =
            plain.and_then(|plain| serde_json::from_slice(&plain).ok()).ok_or(Unopened::Foreign)?;
        if has_expired(expiry, now) { Err(Unopened::Expired) } else { Ok(journal) }
    }

    pub(crate) fn period(&self) -> u32 {
        self.period
    }

    pub(crate) fn to_text(&self) -> String {
        token::to_text(&[&head(self.period), &self.nonce[..], &self.ciphertext].concat())
    }

    /// `None` if the text is not in this format.
    pub(crate) fn from_text(text: &str) -> Option<Self> {
        let bytes = token::from_text(text)?;
        let (period, rest) = bytes.strip_prefix(&[FORMAT])?.split_first_chunk()?;
        let (nonce, ciphertext) = rest.split_first_chunk()?;
        Some(Self {
            period: u32::from_be_bytes(*period),
            nonce: *nonce,
            ciphertext: ciphertext.into(),
        })
    }
}

impl Unopened {
    pub(crate) fn into_error(self) -> ToolError {
        ToolError::invalid_params(match self {
            Self::Foreign => {
                "`requestState` was altered, or belongs to another request, server or version of \
                 the definition; send the request again without it"
            }
            Self::Expired => "`requestState` has expired; send the request again without it",
        })
    }
}

fn head(period: u32) -> Vec<u8> {
    [&[FORMAT], &period.to_be_bytes()[..]].concat()
}

fn expiry(now: Duration, life: Duration) -> u64 {
    now.saturating_add(life).as_millis().try_into().unwrap_or(u64::MAX)
}

fn has_expired(expiry: u64, now: Duration) -> bool {
    now.as_millis() >= expiry.into()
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
