//! The node's control variate on its way to the volunteers, as the first global of a manifest for training.

use crate::{
    Study,
    manifest::{Global, Task, join_chunks},
    node::Checkpoint,
    value::Value,
};

/// No study or organiser can give a global this tag, and it sorts before all that they can.
pub const TAG: &str = "#control";
/// Room for the count of steps, and for what frames a value.
const FRAME: usize = 16;

/// The node's control, and the count of rounds that it has taken in.
pub struct Shared {
    pub values: Vec<f32>,
    pub steps: u32,
}

impl Shared {
    /// Whether this task takes one.
    pub fn goes_to(study: &Study, task: Task) -> bool {
        study.has_controls() && task == Task::Train
    }

    pub fn write(study: &Study, checkpoint: &Checkpoint) -> Value {
        let values =
            study.strategy().control(&checkpoint.memory).iter().flat_map(|value| value.to_le_bytes());
        Value::Bytes(checkpoint.memory.steps().to_le_bytes().into_iter().chain(values).collect())
    }

    /// Whether a manifest's global can be one.
    pub fn fits(study: &Study, global: &Global) -> bool {
        global.tag == TAG && global.length as usize <= 4 * study.trainable_count() + FRAME
    }

    /// Until the node has taken in a round, it sends no values, and they are zeros.
    pub fn read(study: &Study, value: &Value) -> Option<Self> {
        let Value::Bytes(bytes) = value else { return None };
        let (steps, count) = (u32::from_le_bytes(*bytes.first_chunk()?), study.trainable_count());
        let values = if steps == 0 { vec![0.0; count] } else { join_chunks(&[bytes.slice(4..)]) };
        (values.len() == count).then_some(Self { values, steps })
    }
}
