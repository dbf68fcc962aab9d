//! What a client before 2026-07-28 said in its handshake.

use std::sync::Arc;

use mcp_protocol::{ClientCapabilities, Implementation, InitializeRequestParams, Revision};
use serde::{Deserialize, Serialize};

use crate::base::token;

const FORMAT: u8 = 1;
/// The id travels in a header, and nginx gives all of a response's headers 4 KiB by default.
const MAX_ID_LENGTH: usize = 2048;

/// The outcome of an `initialize`: a revision, and what the client said about itself.
///
/// Its [`id`](Self::id) holds all of that, so a transport needs no table of sessions, and an id
/// works after a restart and on any replica. It grants nothing: a client could as well say the same
/// in a new handshake.
#[derive(Clone, Debug)]
pub struct Session(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    random: String,
    revision: Revision,
    capabilities: ClientCapabilities,
    info: Option<Implementation>,
}

/// The format, the random part, the revision, and the client's two descriptions.
#[derive(Serialize, Deserialize)]
struct Packed(u8, String, String, ClientCapabilities, Option<Implementation>);

impl Session {
    pub(crate) fn negotiate(params: InitializeRequestParams) -> Self {
        let revision = Revision::parse(&params.protocol_version)
            .filter(|revision| revision.has_handshake())
            .unwrap_or(Revision::V2025_11_25);
        let (capabilities, info) = (params.capabilities, params.client_info);
        Self(Arc::new(Inner { random: token::random_id(), revision, capabilities, info }))
    }

    /// The session that an id describes, unless no Keel server made that id.
    pub fn from_id(id: &str) -> Option<Self> {
        if id.len() > MAX_ID_LENGTH {
            return None;
        }
        let Packed(FORMAT, random, revision, capabilities, info) = token::unpack(id)? else {
            return None;
        };
        let revision = Revision::parse(&revision).filter(|revision| revision.has_handshake())?;
        Some(Self(Arc::new(Inner { random, revision, capabilities, info })))
    }

    /// The session as at most 2,048 visible ASCII characters, for `Mcp-Session-Id`.
    ///
    /// If the client said more than fits, the least useful parts are left out first: its icons and
    /// description, its experimental capabilities, its name, and last its extensions.
    pub fn id(&self) -> String {
        let Inner { random, revision, capabilities, info } = &*self.0;
        let (random, revision) = (random.clone(), revision.to_string());
        let mut packed = Packed(FORMAT, random, revision, capabilities.clone(), info.clone());
        let cuts: [fn(&mut Packed); 5] = [
            |packed| packed.4 = packed.4.take().map(|i| Implementation::new(i.name, i.version)),
            |packed| packed.3.experimental = None,
            |packed| packed.4 = None,
            |packed| packed.3.extensions = None,
            |packed| packed.3 = ClientCapabilities::new(),
        ];
        for cut in cuts {
            let id = token::pack(&packed);
            if id.len() <= MAX_ID_LENGTH {
                return id;
            }
            cut(&mut packed);
        }
        token::pack(&packed)
    }

    /// The revision that the handshake agreed on.
    pub fn revision(&self) -> Revision {
        self.0.revision
    }

    pub(crate) fn random(&self) -> &str {
        &self.0.random
    }

    pub(crate) fn capabilities(&self) -> &ClientCapabilities {
        &self.0.capabilities
    }

    pub(crate) fn info(&self) -> Option<&Implementation> {
        self.0.info.as_ref()
    }
}
