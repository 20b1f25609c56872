//! Sessions that clients refer to by id, and their end when left idle.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skep_model::{Result, bail, error};
use uuid::Uuid;

const MAX_SESSIONS: usize = 20_000;
const MAX_SESSIONS_OF_A_USER: usize = 10_000;
const LONGEST_SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub struct Sessions<S>(Mutex<HashMap<Uuid, Entry<S>>>);

struct Entry<S> {
    owner: String,
    last_used: Instant,
    session: Arc<S>,
}

impl<S> Default for Sessions<S> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<S> Sessions<S> {
    pub fn insert(&self, owner: &str, session: S) -> Result<Uuid> {
        let mut entries = self.0.lock();
        if entries.len() == MAX_SESSIONS {
            bail!(Limit, "The server already has {MAX_SESSIONS} open sessions");
        }
        let own = entries.values().filter(|entry| entry.owner == owner);
        if entries.len() >= MAX_SESSIONS_OF_A_USER && own.count() == MAX_SESSIONS_OF_A_USER {
            bail!(Limit, "User {owner} already has {MAX_SESSIONS_OF_A_USER} open sessions");
        }
        let id = Uuid::new_v4();
        let entry =
            Entry { owner: owner.into(), last_used: Instant::now(), session: session.into() };
        entries.insert(id, entry);
        Ok(id)
    }

    /// Finds one of `user`'s own sessions.
    pub fn get(&self, id: Uuid, user: &str) -> Result<Arc<S>> {
        let mut entries = self.0.lock();
        let entry = entries.get_mut(&id).filter(|entry| entry.owner == user).ok_or_else(|| {
            error!(NotFound, "Invalid SessionHandle {id}: it was closed, or was idle for too long")
        })?;
        entry.last_used = Instant::now();
        Ok(entry.session.clone())
    }

    pub fn remove(&self, id: Uuid) {
        // Dropped after the lock is released.
        let _removed = { self.0.lock().remove(&id) };
    }

    /// Shows `visit` every session, for ever, often enough to notice a `timeout` in good time.
    pub async fn patrol(&self, timeout: Duration, visit: impl Fn(&S)) {
        loop {
            pause(timeout).await;
            self.0.lock().values().for_each(|entry| visit(&entry.session));
        }
    }

    /// Ends, for ever, each session that has been neither used nor busy for `timeout`.
    pub async fn expire(&self, timeout: Duration, is_busy: impl Fn(&S) -> bool) {
        loop {
            pause(timeout).await;
            self.0.lock().retain(|_, entry| {
                if Arc::strong_count(&entry.session) > 1 || is_busy(&entry.session) {
                    entry.last_used = Instant::now();
                }
                entry.last_used.elapsed() < timeout
            });
        }
    }
}

async fn pause(timeout: Duration) {
    tokio::time::sleep(LONGEST_SWEEP_INTERVAL.min(timeout / 2)).await;
}
