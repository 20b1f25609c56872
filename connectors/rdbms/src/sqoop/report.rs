//! What a command says while it runs.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const PROGRESS_PERIOD: Duration = Duration::from_millis(500);

/// It is called from any thread, and must not block for long.
pub type Report = Arc<dyn Fn(Event) + Send + Sync>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// For standard output.
    Output(String),
    /// For the log.
    Note(String),
    Progress(Progress),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub rows: u64,
    pub rows_per_second: u64,
    /// `None` if nothing says how much there is.
    pub seconds_left: Option<u64>,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows, {} a second", self.rows, self.rows_per_second)?;
        self.seconds_left.map_or(Ok(()), |seconds| write!(f, ", about {seconds} s left"))
    }
}

/// Counts rows, and the work done in any unit, and reports them now and then.
pub(super) struct Meter {
    report: Report,
    total: u64,
    done: AtomicU64,
    rows: AtomicU64,
    started: Instant,
    reported: Mutex<Instant>,
}

impl Meter {
    /// `total` is an estimate of the work, or 0.
    pub fn new(report: &Report, total: u64) -> Arc<Self> {
        let (report, started) = (report.clone(), Instant::now());
        Arc::new(Self {
            report,
            total,
            done: 0.into(),
            rows: 0.into(),
            started,
            reported: started.into(),
        })
    }

    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    pub fn add(&self, rows: usize, work: u64) {
        self.rows.fetch_add(rows as u64, Relaxed);
        self.done.fetch_add(work, Relaxed);
        let mut reported = self.reported.lock();
        if reported.elapsed() >= PROGRESS_PERIOD {
            *reported = Instant::now();
            (self.report)(Event::Progress(self.progress(self.started.elapsed())));
        }
    }

    fn progress(&self, elapsed: Duration) -> Progress {
        let (rows, done, seconds) = (self.rows(), self.done.load(Relaxed), elapsed.as_secs_f64());
        let left = self.total.checked_sub(done).filter(|_| done > 0);
        let seconds_left = left.map(|left| (seconds * left as f64 / done as f64).ceil() as u64);
        Progress { rows, rows_per_second: (rows as f64 / seconds) as u64, seconds_left }
    }

    /// The last line of a run, in the words that scripts look for in Sqoop's log.
    pub fn finish(&self, verb: &str) {
        let (rows, seconds) = (self.rows(), self.started.elapsed().as_secs_f64());
        (self.report)(Event::Note(format!("{verb} {rows} records in {seconds:.2} s.")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_from_the_work_done() {
        let report: Report = Arc::new(drop);
        let shown = |total| {
            let meter = Meter::new(&report, total);
            meter.add(500, 25);
            meter.progress(Duration::from_secs(2)).to_string()
        };
        assert_eq!(shown(100), "500 rows, 250 a second, about 6 s left");
        assert_eq!(shown(0), "500 rows, 250 a second");
    }
}
