//! How fast a peer's messages are read.

use std::time::Duration;

use futures::{Stream, StreamExt, future::OptionFuture};
use futures_timer::Delay;
use web_time::Instant;

/// A peer may send this many messages at once, and then one each interval. A round takes about a hundred from a
/// volunteer, and brings a helper one for each of 1,024 dealers.
pub const BURST: u32 = 8_000;
pub const INTERVAL: Duration = Duration::from_micros(500);
/// A shorter pause would cost a timer for every message.
const LEAST_PAUSE: Duration = Duration::from_millis(100);

/// The same messages, held back once they come too fast. Credit then slows their sender.
pub fn paced<T>(messages: impl Stream<Item = T>) -> impl Stream<Item = T> {
    let (mut pace, started) = (Pace::default(), Instant::now());
    messages.then(move |message| {
        let pause = OptionFuture::from(pace.count(started.elapsed()).map(Delay::new));
        async move {
            pause.await;
            message
        }
    })
}

#[derive(Default)]
struct Pace {
    /// When the messages so far would be done, at one each interval.
    done_at: Duration,
}

impl Pace {
    /// Counts a message, and says how long to wait before it is taken.
    fn count(&mut self, now: Duration) -> Option<Duration> {
        self.done_at = self.done_at.max(now) + INTERVAL;
        self.done_at.checked_sub(now + BURST * INTERVAL).filter(|pause| *pause >= LEAST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_held_to_the_rate_and_a_rest_gives_back_one_burst() {
        let (mut pace, mut now) = (Pace::default(), Duration::ZERO);
        for _ in 0..2 {
            let start = now;
            assert!((0..BURST).all(|_| pace.count(now).is_none()));
            (0..20_000).for_each(|_| now += pace.count(now).unwrap_or_default());
            assert_eq!(now - start, Duration::from_secs(10));
            now += Duration::from_secs(3600);
        }
    }
}
