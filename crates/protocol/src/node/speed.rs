//! How quick each volunteer's links have been, which sets its cohort's deadlines.

use crate::Millis;

/// In bytes a millisecond: what is assumed of a newcomer, and the range of what is ever assumed.
const USUAL: u32 = 500;
const SLOWEST: u32 = 15;
const QUICKEST: u32 = 2000;
/// Deadlines allow for links this many times slower than they were measured.
const MARGIN: u64 = 3;
/// One member can have its cohort wait this many times longer than the middle one needs.
const LONE_STRETCH: u32 = 4;

/// The bytes a millisecond that a volunteer's links are trusted to carry.
///
/// A measurement only ever raises it, or one who stalls could stretch the next round's deadlines without end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Speed(u32);

impl Default for Speed {
    fn default() -> Self {
        Self(USUAL)
    }
}

/// What a round has shown of one member's links.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Carriage {
    /// They carried these bytes in this time.
    Timely(usize, Millis),
    /// It fell behind its cohort.
    Late,
    /// So much of the cohort fell behind that a few cannot have caused it.
    Jammed,
}

impl Speed {
    pub fn learn(&mut self, carriage: Carriage) {
        let speed = match carriage {
            Carriage::Timely(bytes, time) => (bytes as u64 / time.max(1) / MARGIN).max(self.0.into()),
            Carriage::Late => u64::from(self.0) / 2,
            Carriage::Jammed => u64::from(self.0) / 4,
        };
        self.0 = speed.clamp(SLOWEST.into(), QUICKEST.into()) as u32;
    }

    /// The speed for a plan among these members.
    pub fn of_cohort(members: impl Iterator<Item = Self>) -> u32 {
        let mut speeds: Vec<_> = members.map(|speed| speed.0).collect();
        speeds.sort_unstable();
        speeds.first().map_or(USUAL, |&least| least.max(speeds[speeds.len() / 2] / LONE_STRETCH))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_member_stretches_the_deadlines_only_so_far_and_they_recover() {
        let (mut late, usual) = (Speed::default(), Speed::default());
        (0..20).for_each(|_| late.learn(Carriage::Late));
        assert_eq!(Speed::of_cohort([usual, late, usual].into_iter()), USUAL / LONE_STRETCH);
        late.learn(Carriage::Timely(1_000_000, 1_000_000));
        assert_eq!(late, Speed(SLOWEST));
        late.learn(Carriage::Timely(3_000_000, 1000));
        assert_eq!(late, Speed(1000));
    }
}
