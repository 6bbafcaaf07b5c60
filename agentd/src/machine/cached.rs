//! A value that is read again only when it has grown old.

use std::time::{Duration, Instant};

/// The lifetime of what may change while a job hangs.
pub const BRIEFLY: Duration = Duration::from_secs(2);
/// The lifetime of what hardly ever changes.
pub const FOR_LONG: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Cached<T> {
    value: T,
    expiry: Option<Instant>,
}

impl<T> Cached<T> {
    pub fn get(&mut self, lifetime: Duration, read: impl FnOnce() -> T) -> &T {
        if self.expiry.is_none_or(|expiry| expiry <= Instant::now()) {
            *self = Self { value: read(), expiry: Some(Instant::now() + lifetime) };
        }
        &self.value
    }
}
