//! Notices that a tab has slept or changed networks. Its connections may then be dead without a word, which pings
//! would take a minute to show.

use protocol::Millis;

/// The driver looks every second, so a gap this long means that the tab did not run.
const ABSENCE: Millis = 15_000;
/// How long the node then has to show that the connection has lasted.
const DOUBT_TIME: Millis = 5_000;
/// The most of that time that one gap uses up. An answer cannot be read while a script holds the thread.
const STEP: Millis = 1_000;

/// What the browser has told since the last look.
#[derive(Clone, Copy, Default)]
pub struct Signs {
    /// It has a network again, or another one.
    pub online: bool,
    /// The tab was thawed, or somebody looks at it.
    pub stirred: bool,
    /// The calendar's clock. Unlike the driver's, it runs during sleep on every system.
    pub date: Millis,
}

#[derive(Debug, PartialEq)]
pub enum Call {
    /// Dial the node now, if it is being waited for.
    Hurry,
    /// Close every connection as well.
    Renew,
}

#[derive(Default)]
pub struct Waking {
    /// Both clocks at the last look.
    last: Option<(Millis, Millis)>,
    /// What is left of the node's time to answer.
    doubt: Option<Millis>,
}

impl Waking {
    /// The node has spoken, or answered a ping.
    pub fn heard(&mut self) {
        self.doubt = None;
    }

    pub fn look(&mut self, now: Millis, signs: Signs) -> Option<Call> {
        let (then, date) = self.last.replace((now, signs.date))?;
        let gap = now - then;
        if gap >= ABSENCE {
            // Perhaps only a caller's code held the thread. A ping is overdue, and will tell.
            self.doubt = Some(DOUBT_TIME);
        }
        self.doubt = self.doubt.map(|left| left.saturating_sub(gap.min(STEP)));
        let slept = signs.date.saturating_sub(date) >= gap + ABSENCE;
        if signs.online || slept || self.doubt == Some(0) {
            self.doubt = None;
            return Some(Call::Renew);
        }
        (signs.stirred || gap >= ABSENCE).then_some(Call::Hurry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The calls after looks at these seconds, by the driver's clock and the calendar's.
    fn calls(waking: &mut Waking, times: impl IntoIterator<Item = (Millis, Millis)>) -> Vec<(Millis, Call)> {
        let look = |(now, date): (Millis, Millis)| {
            Some((now, waking.look(1000 * now, Signs { date: 1000 * date, ..Signs::default() })?))
        };
        times.into_iter().filter_map(look).collect()
    }

    #[test]
    fn sleep_that_stops_the_clock_renews_at_once_and_a_date_set_back_does_not() {
        let times = [(0, 500), (1, 501), (2, 0), (3, 1), (4, 3600), (5, 3601)];
        assert_eq!(calls(&mut Waking::default(), times), [(4, Call::Renew)]);
    }

    #[test]
    fn after_a_gap_only_a_silent_connection_is_renewed() {
        let both = |seconds: &'static [Millis]| seconds.iter().map(|second| (*second, *second));
        let mut waking = Waking::default();
        let silent = calls(&mut waking, both(&[0, 60, 61, 70, 71, 72, 73, 74]));
        assert_eq!(silent, [(60, Call::Hurry), (72, Call::Renew)]);

        assert_eq!(calls(&mut waking, both(&[100])), [(100, Call::Hurry)]);
        waking.heard();
        assert_eq!(calls(&mut waking, (101..200).map(|second| (second, second))), []);
    }
}
