//! What a volunteer is told of its own rows, and the name that its ledger has for them.

use data::{Dataset, Reading};

use super::DataSummary;
use crate::Digest;

pub fn of(rows: &Dataset, held_out: usize, reading: Reading) -> DataSummary {
    let classes = rows.class_counts().into_iter().enumerate();
    let classes = classes.map(|(class, count)| (rows.schema().class_name(class), count)).collect();
    DataSummary {
        training: rows.len() - held_out,
        held_out,
        classes,
        reading,
        fingerprint: fingerprint(rows),
    }
}

/// Hashes the rows as they were read, in any order and however they are split.
fn fingerprint(rows: &Dataset) -> Digest {
    let mut features = vec![0.0; rows.schema().input_shape().iter().product()];
    let mut bytes = Vec::new();
    let row_hash = |row| {
        rows.features(row, &mut features);
        let label = [rows.label(row) as f32, rows.target(row)];
        bytes.clear();
        bytes.extend(label.iter().chain(&features).flat_map(|value| value.to_le_bytes()));
        u128::from_le_bytes(blake3::hash(&bytes).as_bytes().as_chunks().0[0])
    };
    let sum = (0..rows.len()).map(row_hash).fold(0, u128::wrapping_add);
    blake3::derive_key("tabswarm 1 data", &sum.to_le_bytes())
}
