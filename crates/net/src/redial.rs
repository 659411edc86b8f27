//! When a volunteer dials its node. No I/O.

use protocol::Millis;

use crate::mesh::Backoff;

/// Between attempts to reach the node, or to reserve a place at its relay.
pub const RETRY: Backoff = Backoff { first: 100, longest: 3_000 };
/// A node that stays silent is dialled after this part of its silence, since tabs may be left open for weeks.
const SILENCE_PARTS: Millis = 40;
const LONGEST_WAIT: Millis = 30_000;

pub struct Redial {
    /// None while connected or dialling.
    due: Option<Millis>,
    /// Attempts since the node last spoke, and when the first of them failed.
    failures: u32,
    lost_at: Option<Millis>,
    away_until: Millis,
}

impl Redial {
    pub fn at_once() -> Self {
        Self { due: Some(0), failures: 0, lost_at: None, away_until: 0 }
    }

    /// The connection has ended, or an attempt has failed.
    pub fn lost(&mut self, now: Millis) {
        let silence = now - *self.lost_at.get_or_insert(now);
        self.due = Some(now + RETRY.after(&mut self.failures).max(silence / SILENCE_PARTS).min(LONGEST_WAIT));
    }

    /// The node has spoken.
    pub fn heard(&mut self) {
        (self.failures, self.lost_at) = (0, None);
    }

    /// Something has changed that may have brought the node within reach.
    pub fn hurry(&mut self, now: Millis) {
        self.heard();
        self.due = self.due.map(|due| due.min(now));
    }

    pub fn stay_away(&mut self, until: Millis) {
        self.away_until = until;
    }

    pub fn due(&self) -> Option<Millis> {
        self.due.map(|due| due.max(self.away_until))
    }

    /// Whether to dial now. True once for each loss.
    pub fn take(&mut self, now: Millis) -> bool {
        self.due.take_if(|due| self.away_until.max(*due) <= now).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_is_gone_is_dialled_ever_less_often_and_one_that_was_back_at_once() {
        const WEEK: Millis = 7 * 24 * 3_600_000;
        let mut redial = Redial::at_once();
        let mut times = Vec::new();
        while let Some(now) = redial.due().filter(|due| *due < WEEK) {
            assert!(redial.take(now) && !redial.take(now));
            times.push(now);
            redial.lost(now);
        }
        let wait_at = |time| times.windows(2).find(|pair| pair[1] > time).map(|pair| pair[1] - pair[0]);
        assert_eq!([0, 100_000, WEEK - 60_000].map(wait_at), [100, 3_000, 30_000].map(Some));

        redial.heard();
        redial.lost(WEEK);
        assert_eq!(redial.due(), Some(WEEK + 100));
    }
}
