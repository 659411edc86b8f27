//! What a strategy adds to every gradient.

use std::ops::Range;

/// Terms that hold local training to the shared model. They never depend on the examples, so DP-SGD adds them after its
/// clipping and noise. The default adds nothing, and costs nothing.
///
/// With any other, each step moves every row of an embedding bag, and not only those of its tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pull<'a> {
    /// FedProx's μ: the loss gains μ/2 times the squared distance from where training began.
    pub proximal: f32,
    /// SCAFFOLD's correction, which is added to each gradient: one value for each trainable parameter.
    pub correction: Option<&'a [f32]>,
}

/// A [`Pull`] as `slope·parameter + offset`, which takes one buffer and one pass.
pub struct Line {
    slope: f32,
    /// One for each trainable parameter.
    offsets: Vec<f32>,
}

impl Line {
    pub fn new(pull: Pull, start: &[f32], trainable: &[Range<usize>]) -> Option<Self> {
        if pull == Pull::default() {
            return None;
        }
        let start = trainable.iter().flat_map(|range| &start[range.clone()]);
        let mut offsets: Vec<_> = start.map(|value| -pull.proximal * value).collect();
        if let Some(correction) = pull.correction {
            assert_eq!(correction.len(), offsets.len(), "the correction belongs to another architecture");
            offsets.iter_mut().zip(correction).for_each(|(offset, term)| *offset += term);
        }
        Some(Self { slope: pull.proximal, offsets })
    }

    #[inline(always)]
    pub fn add(&self, trainable: &[Range<usize>], parameters: &[f32], accumulator: &mut [f32]) {
        let mut first = 0;
        for range in trainable {
            let terms = parameters[range.clone()].iter().zip(&self.offsets[first..]);
            for (sum, (value, offset)) in accumulator[range.clone()].iter_mut().zip(terms) {
                *sum += self.slope * value + offset;
            }
            first += range.len();
        }
    }
}
