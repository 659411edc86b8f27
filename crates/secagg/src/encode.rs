//! From an update to bounded integers.

use crate::error::expect_len;
use crate::{Error, Scheme};

/// An update in fixed point.
#[derive(Clone, PartialEq, Eq)]
pub struct Encoded {
    /// One integer for each value. Value i belongs to lane i mod k.
    pub values: Vec<i64>,
    /// Whether the update had to be scaled down.
    pub clipped: bool,
}

impl Scheme {
    /// Scales an update down until its longest lane has norm at most C/√k, multiplies it by a weight from 0 to 1,
    /// and rounds toward zero.
    pub fn encode(&self, update: &[f32], weight: f64) -> Result<Encoded, Error> {
        self.encode_any(update, weight)
    }

    /// Rounds the vector of a [plain](Self::plain) sum toward zero.
    pub fn encode_plain(&self, vector: &[f64]) -> Result<Encoded, Error> {
        self.encode_any(vector, 1.0)
    }

    /// The norm of a vector's longest lane. It is not finite if a value is not.
    pub fn longest_lane<T: Copy + Into<f64>>(&self, values: &[T]) -> f64 {
        let squares = self.per_lane(values, |&value| value.into() * value.into());
        squares.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0).sqrt()
    }

    fn encode_any<T: Copy + Into<f64>>(&self, update: &[T], weight: f64) -> Result<Encoded, Error> {
        expect_len("the update", self.layout.length, update.len())?;
        if !(0.0..=1.0).contains(&weight) {
            return Err(Error::Weight);
        }
        let longest = self.longest_lane(update);
        if !longest.is_finite() {
            return Err(Error::NotFinite);
        }
        let limit = self.bound as f64 * self.unit;
        let clipped = longest > limit;
        let mut factor = weight / self.unit * if clipped { limit / longest } else { 1.0 };
        loop {
            // The nudge keeps a whole number whole when its product falls a hair short.
            let fixed = |&value: &T| i64::from((value.into() * factor * (1.0 + 4.0 * f64::EPSILON)) as i32);
            let values: Vec<i64> = update.iter().map(fixed).collect();
            // The floating-point norm may have been a hair short. Only the integers count.
            if self
                .per_lane(&values, |value| u64::from((*value as i32).unsigned_abs()).pow(2))
                .iter()
                .all(|&n| n <= self.bound.pow(2))
            {
                return Ok(Encoded { values, clipped });
            }
            factor *= 1.0 - 1e-7;
        }
    }

    fn per_lane<T, S: Copy + Default + std::ops::AddAssign>(
        &self,
        values: &[T],
        term: impl Fn(&T) -> S,
    ) -> Vec<S> {
        // Several sums for each lane, so that the inner loop is long enough for SIMD.
        let lanes = self.quorums.lanes();
        let mut partial = vec![S::default(); 64 * lanes];
        for chunk in values.chunks(partial.len()) {
            partial.iter_mut().zip(chunk).for_each(|(sum, value)| *sum += term(value));
        }
        let mut sums = vec![S::default(); lanes];
        for column in partial.chunks(lanes) {
            sums.iter_mut().zip(column).for_each(|(sum, &part)| *sum += part);
        }
        sums
    }
}
