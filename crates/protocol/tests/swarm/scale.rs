//! Many volunteers, large models and slow links.

use tabswarm_protocol::{
    Body,
    message::Step,
    simulator::{Order, Recruit, Setup},
    volunteer::Role,
};

use crate::rig::{Swarm, step, study};

/// About 24,000 parameters.
const LARGE: &str = "model={layers=[{kind='dense',units=2200}]}";

#[test]
fn deadlines_stretch_until_a_slow_line_fits_and_nothing_is_sent_twice() {
    let setup = Setup { bandwidth: 10, ..Setup::new(1, 4) };
    let model = "model={layers=[{kind='dense',units=9000}]}";
    let mut swarm = Swarm::empty(study(&[model, "train.rounds=4"]), setup).with(4, None);
    let packets = swarm.record();
    swarm.complete();
    let packets = packets.borrow();
    let repairs = packets.iter().filter(|(_, it)| matches!(step(it), Some(Step::Missing(_))));
    let rounds: Vec<_> = repairs.map(|(_, it)| it.message.round).collect();
    assert!(rounds.contains(&1) && !rounds.contains(&4), "{rounds:?}");
    assert_eq!(swarm.counted().last(), Some(&4));
}

#[test]
fn deadlines_shorten_on_quick_links() {
    let setup = Setup { bandwidth: 100_000, latency: 1..=1, ..Setup::new(1, 3) };
    let mut swarm = Swarm::empty(study(&[LARGE, "train.rounds=3"]), setup);
    for _ in 0..3 {
        swarm.enlist(Recruit { slowness: Some(1.0), ..swarm.recruit() });
    }
    let packets = swarm.record();
    swarm.complete();
    let speed = |body: &Body| if let Body::Plan(plan) = body { Some(plan.value.speed) } else { None };
    let speeds: Vec<_> = packets.borrow().iter().filter_map(|(_, it)| speed(&it.message.body)).collect();
    assert!(speeds[0] == 500 && speeds[8] > 500, "{speeds:?}");
}

#[test]
fn cohorts_wait_for_room_at_the_node_and_start_without_those_who_left() {
    let keys = ["model={layers=[{kind='dense',units=45000}]}", "train.rounds=1", "cohort.size=4"];
    let mut swarm = Swarm::empty(study(&keys), Setup::new(1, 32));
    for _ in 0..32 {
        swarm.enlist(Recruit { role: Role::Native, ..swarm.recruit() });
    }
    let (mut unplanned, mut planned, mut left) = (swarm.tabs.clone(), 0, false);
    swarm.tap(move |packet, control| {
        match packet.message.body {
            Body::Plan(_) => {
                planned += 1;
                unplanned.retain(|tab| *tab != packet.to);
            }
            Body::Share(_) if !std::mem::replace(&mut left, true) => {
                assert!((8..32).contains(&planned), "{planned} have a plan at once");
                control.order(Order::Close(*unplanned.iter().max().unwrap()));
            }
            _ => {}
        }
        vec![packet]
    });
    swarm.complete();
    let round = swarm.rounds()[0];
    assert_eq!((round.cohorts, round.volunteers, round.counted), (8, 31, 31));
}

#[test]
fn hundreds_are_counted_though_a_tenth_leave_in_each_round() {
    let setup = Setup { dropout: 0.1, ..Setup::new(1, 250) };
    let mut swarm = Swarm::empty(study(&[]), setup).with(250, None);
    swarm.complete();
    assert!(swarm.counted().iter().all(|&counted| counted >= 192), "{:?}", swarm.counted());
}
