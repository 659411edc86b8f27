//! What follows from a table's size: whether it bears a hidden layer, its weight decay, and how many rows it can spare.

/// With fewer rows than this, a hidden layer learns the noise of any table.
const ROWS_FOR_A_HIDDEN_LAYER: usize = 5000;
/// The `mlp` preset has 128 weights for each feature, and needs about two rows for each weight.
const ROWS_A_FEATURE_FOR_A_HIDDEN_LAYER: usize = 256;
/// Enough of the sample's rows that each of a few volunteers holds some out.
const LEAST_HELD_OUT: usize = 10;
/// The most that is ever held out.
pub const USUAL_HOLDOUT: f64 = 0.2;

/// The size of a sample table.
#[derive(Clone, Copy)]
pub struct Size {
    /// At least 1.
    pub rows: usize,
    /// Numbers and categories, at least 1.
    pub features: usize,
    /// None in a regression.
    pub classes: Option<usize>,
}

impl Size {
    pub fn bears_a_hidden_layer(self) -> bool {
        self.rows >= ROWS_FOR_A_HIDDEN_LAYER.max(ROWS_A_FEATURE_FOR_A_HIDDEN_LAYER * self.features)
    }

    /// A fixed prior on the weights, which counts for less as the rows grow.
    pub fn weight_decay(self, has_hidden_layer: bool) -> f64 {
        let prior = match (has_hidden_layer, self.classes) {
            // The usual logistic regression: each weight has a variance of 1.
            (false, _) => 1.0,
            (true, Some(_)) => 50.0,
            // Regression trains with AdamW, whose decay competes with normalised gradients.
            (true, None) => 1500.0,
        };
        (prior / self.rows as f64).max(0.0001)
    }

    /// One percent for each row that a linear model has to a weight, because the accuracy that held-out rows cost goes
    /// with their share times the weights to a row.
    pub fn holdout(self) -> f64 {
        let weights = self.features * self.classes.map_or(1, |classes| classes - 1);
        let percent = (self.rows / weights).max(100 * LEAST_HELD_OUT / self.rows);
        (percent as f64 / 100.0).clamp(0.05, USUAL_HOLDOUT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn size(rows: usize, features: usize, classes: usize) -> Size {
        Size { rows, features, classes: Some(classes) }
    }

    #[test]
    fn fewer_rows_are_held_out_where_they_are_scarce() {
        assert_eq!([10, 20, 100].map(|features| size(300, features, 2).holdout()), [0.2, 0.15, 0.05]);
        assert_eq!([2, 4, 10].map(|classes| size(300, 10, classes).holdout()), [0.2, 0.1, 0.05]);
        assert_eq!(Size { classes: None, ..size(300, 20, 2) }.holdout(), 0.15);
    }

    #[test]
    fn a_tiny_table_still_holds_some_rows_out() {
        assert_eq!([10, 50, 100, 200].map(|rows| size(rows, 100, 2).holdout()), [0.2, 0.2, 0.1, 0.05]);
    }

    #[test]
    fn a_hidden_layer_needs_more_rows_for_more_features() {
        let sizes = [(4000, 2), (5000, 10), (5000, 100), (30_000, 100)];
        let bears = sizes.map(|(rows, features)| size(rows, features, 2).bears_a_hidden_layer());
        assert_eq!(bears, [false, true, false, true]);
    }

    #[test]
    fn decay_falls_with_the_rows_and_is_stronger_for_a_hidden_layer() {
        let linear = [100, 5000, 1_000_000].map(|rows| size(rows, 10, 2).weight_decay(false));
        assert_eq!(linear, [0.01, 0.0002, 0.0001]);
        assert_eq!(size(5000, 10, 2).weight_decay(true), 0.01);
        assert_eq!(Size { classes: None, ..size(5000, 10, 2) }.weight_decay(true), 0.3);
    }
}
