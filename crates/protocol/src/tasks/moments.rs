//! Counts, sums and sums of squares, written as integers so that a plain sum adds them exactly.

/// The bound at which a plain sum's unit is 1.
///
/// Half of its square is room for counts. Their squares add up to at most rows × cells, and a data set has
/// at most 10^8 cells, so a million rows always fit. The other half is for [`MOST`] moments.
pub(super) const BOUND: f64 = (1 << 24) as f64;
/// The most moments in one vector. Each has two doubles, and a double fills at most five digits.
pub(super) const MOST: usize = 10_000;

/// Digits lie within half of this either way, so that a small number's high digits are all zero.
const BASE: f64 = (1 << 16) as f64;
const DIGITS: usize = 14;
/// What the first digit counts. The last counts 2^-96.
const TOP: f64 = (1_u128 << 112) as f64;

/// Of the numbers of one column that are not missing, each measured in scales from the study's centre.
#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    pub count: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    /// How many integers they take.
    pub const LENGTH: usize = 1 + 2 * DIGITS;

    pub fn add(&mut self, number: f64) {
        if !number.is_nan() {
            self.count += 1.0;
            self.sum += number;
            self.squares += number * number;
        }
    }

    /// NaN if there are no numbers.
    pub fn mean(self) -> f64 {
        if self.count < 1.0 { f64::NAN } else { self.sum / self.count }
    }

    /// The sum of the squared distances from the mean.
    pub fn spread(self) -> f64 {
        (self.squares - self.sum * self.mean()).max(0.0)
    }

    pub fn write(self, column: &str, out: &mut Vec<f64>) -> Result<(), String> {
        if self.squares >= TOP * BASE / 2.0 {
            return Err(format!(
                "the column {column:?} has numbers far too large for its `scale` in the study"
            ));
        }
        out.push(self.count);
        for mut rest in [self.sum, self.squares] {
            let mut place = TOP;
            for _ in 0..DIGITS {
                let digit = (rest / place).round();
                out.push(digit);
                rest -= digit * place;
                place /= BASE;
            }
        }
        Ok(())
    }

    /// Those of all volunteers, from the sum of what they wrote.
    pub fn read(integers: &[f64; Self::LENGTH]) -> Self {
        let number = |digits: &[f64]| digits.iter().rfold(0.0, |low, digit| digit + low / BASE) * TOP;
        let (sum, squares) = integers[1..].split_at(DIGITS);
        Self { count: integers[0], sum: number(sum), squares: number(squares) }
    }
}
