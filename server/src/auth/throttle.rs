//! Slows down the guessing of passwords.
//!
//! Wrong passwords are counted for a user at an address, for an address, and for a user. Each
//! count allows a burst and then one guess an interval (the generic cell rate algorithm). Past
//! the burst an answer is held back until its turn, whether or not the password was right, and
//! if that turn is too far off the login is refused. So many connections guess no faster than one.
//!
//! Where a user has logged in before only the first count applies, so that guesses from elsewhere
//! cannot shut them out.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use skep_model::{Result, bail};

const LONGEST_WAIT: Duration = Duration::from_secs(5);
const MAX_KNOWN: usize = 100_000;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Count {
    UserAtAddress(String, IpAddr),
    Address(IpAddr),
    User(String),
}

impl Count {
    /// The burst, and the interval after it.
    fn allowance(&self) -> (u32, Duration) {
        match self {
            Self::UserAtAddress(..) => (10, LONGEST_WAIT),
            Self::Address(_) | Self::User(_) => (100, Duration::from_secs(1)),
        }
    }
}

#[derive(Default)]
pub struct Throttle {
    /// When each count will have run down to nothing.
    clear_at: HashMap<Count, Instant>,
    known: HashSet<Count>,
}

impl Throttle {
    /// The first is that of the user at the address.
    fn counts(&self, user: &str, address: IpAddr) -> Vec<Count> {
        let address = match address {
            // One machine may have a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        };
        // A directory ignores case.
        let user = user.to_lowercase();
        let own = Count::UserAtAddress(user.clone(), address);
        match self.known.contains(&own) {
            true => vec![own],
            false => vec![own, Count::Address(address), Count::User(user)],
        }
    }

    /// How long to hold back the answer to a guess made now.
    pub fn wait(&self, user: &str, address: IpAddr, now: Instant) -> Result<Duration> {
        let wait = |count: &Count| {
            let (burst, interval) = count.allowance();
            let owed = self.clear_at.get(count)?.saturating_duration_since(now);
            Some(owed.saturating_sub(interval * (burst - 1)))
        };
        let wait = self.counts(user, address).iter().filter_map(wait).max().unwrap_or_default();
        if wait > LONGEST_WAIT {
            bail!(Busy, "Too many failed logins: try again in a few seconds");
        }
        Ok(wait)
    }

    /// Counts a guess, and gives its [`Self::wait`].
    pub fn record(
        &mut self,
        user: &str,
        address: IpAddr,
        is_right: bool,
        now: Instant,
    ) -> Result<Duration> {
        let wait = self.wait(user, address, now)?;
        let mut counts = self.counts(user, address);
        if is_right {
            if self.known.len() == MAX_KNOWN {
                self.known.clear();
            }
            self.known.insert(counts.swap_remove(0));
            return Ok(wait);
        }
        if self.clear_at.len() + counts.len() > self.clear_at.capacity() {
            self.clear_at.retain(|_, clear_at| *clear_at > now);
            self.clear_at.reserve(self.clear_at.len());
        }
        for count in counts {
            let (_, interval) = count.allowance();
            let clear_at = self.clear_at.entry(count).or_insert(now);
            *clear_at = now.max(*clear_at) + interval;
        }
        Ok(wait)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn address(number: u8) -> IpAddr {
        [192, 0, 2, number].into()
    }

    #[test]
    fn a_burst_is_free_then_answers_wait_then_logins_are_refused() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        let mut guess = |name, is_right, now| throttle.record(name, address(1), is_right, now).ok();
        for _ in 0..10 {
            assert_eq!(guess("ann", false, now), Some(Duration::ZERO));
        }
        assert_eq!(guess("ann", true, now), Some(LONGEST_WAIT));
        assert_eq!(guess("ANN", false, now), Some(LONGEST_WAIT));
        assert_eq!(guess("ann", true, now), None);
        assert_eq!(guess("bob", true, now), Some(Duration::ZERO));
        assert_eq!(guess("ann", true, now + 2 * LONGEST_WAIT), Some(Duration::ZERO));
    }

    #[test]
    fn guesses_spread_over_names_or_addresses_are_counted_together() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        throttle.record("ann", address(0), true, now).unwrap();
        let mut answered = |guess: &dyn Fn(u8) -> (String, IpAddr)| {
            let guesses = (1..=250).map(guess);
            guesses.filter(|(name, from)| throttle.record(name, *from, false, now).is_ok()).count()
        };
        assert_eq!(answered(&|number| ("ann".into(), address(number))), 105);
        assert_eq!(answered(&|number| (format!("user{number}"), address(0))), 105);
        let in_one_network = |number: u8| Ipv6Addr::from_bits(number.into()).into();
        assert_eq!(answered(&|number| ("bob".into(), in_one_network(number))), 11);
        assert_eq!(throttle.wait("ann", address(0), now), Ok(Duration::ZERO));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_timing_of_guesses_beats_the_rate(
            steps in prop::collection::vec((0..3000u64, any::<bool>()), 1..200),
        ) {
            let (mut throttle, start) = (Throttle::default(), Instant::now());
            let (mut now, mut wrong) = (start, 0);
            for (pause, is_right) in steps {
                now += Duration::from_millis(pause);
                if let (Ok(wait), false) = (throttle.record("ann", address(1), is_right, now), is_right) {
                    wrong += 1;
                    prop_assert!(wrong <= 10 + (now + wait - start).as_secs() / 5);
                }
            }
        }
    }
}
