//! Hints on reusing a result.

use std::time::Duration;

use mcp_protocol::CacheScope;

/// For how long, and by whom, a result may be reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheHint {
    ttl: Duration,
    scope: CacheScope,
}

impl CacheHint {
    pub(crate) const NONE: Self = Self::private(Duration::ZERO);

    /// Every caller gets the same result, so a shared cache may keep it.
    pub const fn public(ttl: Duration) -> Self {
        Self { ttl, scope: CacheScope::Public }
    }

    /// Only the caller that asked may reuse the result.
    pub const fn private(ttl: Duration) -> Self {
        Self { ttl, scope: CacheScope::Private }
    }

    /// For how long the result is fresh.
    pub fn ttl(&self) -> Duration {
        self.ttl
    }

    /// Who may reuse it.
    pub fn scope(&self) -> CacheScope {
        self.scope
    }

    /// Lets the hints that a handler set in its result win.
    pub(crate) fn overridden_by(self, ttl_ms: Option<u64>, scope: Option<CacheScope>) -> Self {
        Self {
            ttl: ttl_ms.map_or(self.ttl, Duration::from_millis),
            scope: scope.unwrap_or(self.scope),
        }
    }
}
