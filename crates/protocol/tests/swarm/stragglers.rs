//! One volunteer in eight is ten times slower. Times are virtual, so they follow from the seed alone.

use tabswarm_protocol::simulator::{Recruit, Setup};

use crate::rig::{Swarm, file, study};

const ROUNDS: u32 = 16;

/// The time that the rounds take, and how many of them count the last volunteer.
fn run(last: f64, usual: f64, rows: usize) -> (f64, u32) {
    let rounds = format!("train.rounds={ROUNDS}");
    let mut swarm = Swarm::empty(study(&["model.preset=mlp", &rounds, "train.batch=32"]), Setup::new(1, 8));
    for tab in 0..8 {
        let slowness = Some(if tab < 7 { usual } else { last * usual });
        swarm.enlist(Recruit { slowness, ..Recruit::tab(file(tab, rows)) });
    }
    swarm.complete();
    (swarm.rounds().iter().map(|round| round.duration as f64).sum(), swarm.status(swarm.tabs[7]).counted)
}

#[test]
fn a_volunteer_that_is_slow_to_train_deals_what_it_has_in_every_round() {
    let ((even, _), (time, counted)) = (run(1.0, 30.0, 5000), run(10.0, 30.0, 5000));
    assert!(time < 1.3 * even && counted == ROUNDS, "{time} against {even}, counted {counted} times");
}

#[test]
fn a_volunteer_that_is_slow_to_deal_takes_part_in_some_rounds() {
    let ((even, _), (time, counted)) = (run(1.0, 150.0, 600), run(10.0, 150.0, 600));
    assert!(time < 1.3 * even && counted >= 4, "{time} against {even}, counted {counted} times");
}
