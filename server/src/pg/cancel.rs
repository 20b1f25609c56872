//! Cancelling one connection's statement from another, by a key that only its client was told.

use std::collections::HashMap;

use parking_lot::Mutex;

/// What the protocol calls a process id and a secret key. Both are random here.
pub type Key = (u32, u32);

#[derive(Default)]
pub struct Cancellers(Mutex<HashMap<Key, Box<dyn Fn() + Send>>>);

/// One connection's entry, until it is dropped.
pub struct Canceller<'a> {
    pub key: Key,
    all: &'a Cancellers,
}

impl Cancellers {
    pub fn register(&self) -> Canceller<'_> {
        Canceller { key: (rand::random::<u32>() >> 1, rand::random()), all: self }
    }

    pub fn cancel(&self, key: Key) {
        if let Some(cancel) = self.0.lock().get(&key) {
            cancel();
        }
    }
}

impl Canceller<'_> {
    /// Says what a cancel request does from now on.
    pub fn on_cancel(&self, cancel: impl Fn() + Send + 'static) {
        self.all.0.lock().insert(self.key, Box::new(cancel));
    }
}

impl Drop for Canceller<'_> {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.key);
    }
}
