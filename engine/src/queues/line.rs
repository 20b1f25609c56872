//! Taking turns for a queue's slots.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A free slot goes to the waiting user who holds the fewest, and among those to the one whose
/// last turn is longest ago. So one user's thousand statements do not hold up another's one.
#[derive(Default)]
pub(crate) struct Line(Mutex<State>);

#[derive(Default)]
struct State {
    slots: usize,
    turns: u64,
    /// Those who hold a slot or wait for one.
    users: HashMap<String, Usage>,
    waiting: Vec<(String, oneshot::Sender<Slot>)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Usage {
    held: usize,
    last_turn: u64,
}

/// The right to run, until it is dropped.
pub(crate) struct Slot {
    line: Arc<Line>,
    user: String,
}

impl Line {
    pub fn set_slots(self: &Arc<Self>, slots: usize) {
        self.change(|state| state.slots = slots);
    }

    pub async fn take(self: &Arc<Self>, user: &str) -> Slot {
        let (sender, slot) = oneshot::channel();
        self.change(|state| state.waiting.push((user.into(), sender)));
        slot.await.expect("a waiter is dropped only once it has given up")
    }

    /// How many run, and how many wait.
    pub fn load(&self) -> (usize, usize) {
        let state = self.0.lock();
        (state.held(), state.waiting.iter().filter(|(_, waiter)| !waiter.is_closed()).count())
    }

    fn change(self: &Arc<Self>, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        change(&mut state);
        state.waiting.retain(|(_, waiter)| !waiter.is_closed());
        let admitted: Vec<_> = std::iter::from_fn(|| state.admit_next()).collect();
        if state.waiting.is_empty() {
            state.users.retain(|_, usage| usage.held > 0);
        }
        // A slot that nobody takes is dropped, which needs the lock.
        drop(state);
        for (user, waiter) in admitted {
            _ = waiter.send(Slot { line: self.clone(), user });
        }
    }
}

impl State {
    fn held(&self) -> usize {
        self.users.values().map(|usage| usage.held).sum()
    }

    fn admit_next(&mut self) -> Option<(String, oneshot::Sender<Slot>)> {
        let usage = |&at: &usize| self.users.get(&self.waiting[at].0).copied().unwrap_or_default();
        let has_room = self.held() < self.slots;
        let next = has_room.then(|| (0..self.waiting.len()).min_by_key(usage))??;
        let (user, waiter) = self.waiting.remove(next);
        self.turns += 1;
        let usage = self.users.entry(user.clone()).or_default();
        *usage = Usage { held: usage.held + 1, last_turn: self.turns };
        Some((user, waiter))
    }
}

impl Slot {
    /// Lets another statement have the slot until `pause` is over.
    pub async fn lend_during<T>(self, pause: impl Future<Output = T>) -> (Self, T) {
        let (line, user) = (self.line.clone(), self.user.clone());
        drop(self);
        let result = pause.await;
        (line.take(&user).await, result)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.line.change(|state| state.users.entry(self.user.clone()).or_default().held -= 1);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use rand::{Rng, SeedableRng};

    use super::*;

    fn line(slots: usize) -> Arc<Line> {
        let line = Arc::<Line>::default();
        line.set_slots(slots);
        line
    }

    #[test]
    fn users_take_turns() {
        let line = line(1);
        let mut waiting: Vec<_> =
            ["a", "a", "a", "b", "b", "c"].iter().map(|user| line.take(user).boxed()).collect();
        let (mut order, mut held) = (String::new(), Vec::new());
        while !waiting.is_empty() {
            waiting
                .retain_mut(|waiter| waiter.now_or_never().map(|slot| held.push(slot)).is_none());
            assert_eq!(held.len(), 1);
            order += &held.remove(0).user;
        }
        assert_eq!(order, "abcaba");
    }

    #[test]
    fn no_slot_is_lost_or_given_twice() {
        let (line, mut random) = (line(3), rand::rngs::StdRng::seed_from_u64(1));
        let (mut waiting, mut held) = (Vec::new(), Vec::new());
        for _ in 0..5000 {
            match random.random_range(0..5) {
                0 | 1 => {
                    waiting.push(line.take(["a", "b", "c"][random.random_range(0..3)]).boxed())
                }
                2 if !waiting.is_empty() => {
                    drop(waiting.remove(random.random_range(..waiting.len())))
                }
                _ => drop(held.pop()),
            }
            waiting
                .retain_mut(|waiter| waiter.now_or_never().map(|slot| held.push(slot)).is_none());
            assert_eq!(line.load(), (held.len(), waiting.len()));
            assert!(held.len() == 3 || (held.len() < 3 && waiting.is_empty()));
        }
    }
}
