//! Values that a transport attaches to a request.

use std::{any::Any, fmt, sync::Arc};

/// At most one value of each type, attached by the transport.
///
/// The HTTP transport attaches the request's `HeaderMap` and `Extensions`. Any transport may attach
/// a [`Principal`](crate::Principal).
#[derive(Clone, Default)]
pub struct TransportContext(Option<Arc<Values>>);

type Values = Vec<Arc<dyn Any + Send + Sync>>;

impl TransportContext {
    /// A context with no values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Attaches a value, in place of any other of its type.
    pub fn insert<T: Any + Send + Sync>(&mut self, value: T) {
        self.insert_shared(Arc::new(value));
    }

    /// Attaches a value that the transport goes on using. It is found as a `T`.
    pub fn insert_shared<T: Any + Send + Sync>(&mut self, value: Arc<T>) {
        let values = Arc::make_mut(self.0.get_or_insert_default());
        values.retain(|other| !other.is::<T>());
        values.push(value);
    }

    /// The value of this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.iter().find_map(|value| value.downcast_ref())
    }

    pub(crate) fn get_shared<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.0.as_ref()?.iter().find(|value| value.is::<T>())?.clone().downcast().ok()
    }
}

/// Shows no values, since headers hold credentials.
impl fmt::Debug for TransportContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TransportContext").finish_non_exhaustive()
    }
}
