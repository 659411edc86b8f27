//! Graphs with tasks of their own: broadcast, scatter, local, sum and gather.

use bytes::Bytes;
use tabswarm_protocol::{
    Body, Bundle, Study,
    graph::{Builder, Driver, GlobalKeys, Mode, OutputKeys, TaskKeys},
    manifest::Ending,
    simulator::{Order, Recruit, Setup, Simulation},
    tasks::{Call, Reply, Task, Tasks},
    value::Table,
    volunteer::{Breach, State},
};

use crate::{
    callers::global,
    rig::{PIXELS, Swarm, file, study},
};

struct Own(bool, fn(&Call) -> Result<Reply, String>);

impl Task for Own {
    fn run(&self, _: &Study, call: &Call) -> Result<Reply, String> {
        self.1(call)
    }

    fn is_public(&self) -> bool {
        self.0
    }
}

fn square(call: &Call) -> Result<Reply, String> {
    assert!(call.local.is_none());
    Ok(Reply::with(
        "squares",
        Table::column(call.table("items")?.values().iter().map(|it| it * it).collect()),
    ))
}

/// Counts its rows, times the broadcast factor.
fn count(call: &Call) -> Result<Reply, String> {
    let rows = call.local.as_ref().unwrap();
    assert_eq!(rows.columns(), PIXELS + 1);
    Ok(Reply::with(
        "count",
        Table::column(vec![rows.rows().len() as f64 * call.table("factor")?.values()[0]]),
    ))
}

fn mean(call: &Call) -> Result<Reply, String> {
    let mean = call.table("count")?.values()[0] / call.config["counted"].number().unwrap();
    Ok(Reply::with("factor", Table::column(vec![mean])))
}

fn tasks() -> Tasks {
    let tasks = Tasks::default().with("square", Own(true, square)).with("private", Own(false, square));
    tasks.with("count", Own(false, count)).with("mean", Own(false, mean))
}

fn swarm(seed: u64, tabs: usize, graph: Builder) -> Swarm {
    let study = Study::parse(&graph.after(study(&[]).text())).unwrap();
    Swarm::empty(study, Setup { tasks: tasks(), ..Setup::new(seed, tabs) }).with(tabs, None)
}

fn squares(items: u32, run: &str) -> Builder {
    let task = TaskKeys::on_volunteers("square", run).once().input("items", Mode::Scatter);
    let items = GlobalKeys::rows((0..items).map(|item| vec![item.into()]).collect());
    Builder::default().global("items", items).task(task.output("squares", OutputKeys::gather(1)))
}

fn counting() -> Builder {
    let count =
        TaskKeys::on_volunteers("count", "count").input("factor", Mode::Broadcast).input("rows", Mode::Local);
    let mean = TaskKeys::on_root("mean", "mean").after("count").input("count", Mode::Broadcast);
    Builder::default()
        .global("factor", GlobalKeys::rows(vec![vec![1.0]]))
        .task(count.output("count", OutputKeys::sum(1, 1000.0)))
        .task(mean.output("factor", OutputKeys::broadcast()))
}

#[test]
fn scatter_and_gather_keep_every_item_once_and_in_order_while_tabs_leave() {
    for (seed, items) in (0..30).zip([0, 1, 5, 23, 1000].into_iter().cycle()) {
        let mut swarm = swarm(seed, 6, squares(items, "square"));
        let mut handed = 0;
        swarm.tap(move |packet, control| {
            handed += u64::from(matches!(packet.message.body, Body::Part { .. }));
            if matches!(packet.message.body, Body::Part { .. }) && handed <= 4 {
                control.order(match (seed + handed) % 4 {
                    0 => Order::Close(packet.to),
                    1 => Order::Freeze(packet.to),
                    2 => Order::Reload(packet.to),
                    _ if seed % 2 == 0 => Order::Disconnect(packet.to),
                    _ => Order::RestartNode,
                });
            }
            vec![packet]
        });
        swarm.complete();
        assert_eq!(
            global(&swarm, "squares"),
            (0..items).map(|item| f64::from(item * item)).collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_task_that_is_not_marked_public_is_never_run_for_a_gather() {
    let mut swarm = swarm(1, 3, squares(9, "private"));
    assert_eq!(swarm.run(), Ok(Ending::Failed));
    assert!(!swarm.checkpoint().globals.contains_key("squares"));
    assert!(swarm.status(swarm.tabs[0]).problem.as_ref().unwrap().contains("not marked as public"));
}

#[test]
fn one_volunteer_cannot_fail_a_part_three_times() {
    let mut swarm = swarm(1, 3, squares(9, "square"));
    let spoiler = swarm.tabs[0];
    swarm.tap(move |mut packet, control| {
        match &mut packet.message.body {
            Body::Gathered { code, .. } if packet.from == spoiler => {
                *code = tabswarm_protocol::tasks::Code::Error;
                control.order_after(100, Order::Disconnect(spoiler));
            }
            Body::Gathered { .. } => packet.delay = 30_000,
            _ => {}
        }
        vec![packet]
    });
    swarm.complete();
    assert_eq!(global(&swarm, "squares").len(), 9);
}

#[test]
fn a_manifest_for_a_run_that_was_never_offered_opens_no_new_account() {
    let mut swarm = swarm(1, 3, counting());
    let node = swarm.node().clone();
    swarm.tap(move |mut packet, _| {
        if let Body::Manifest(manifest) = &mut packet.message.body {
            manifest.value.run = 2;
            *manifest = node.sign(manifest.value.clone());
        }
        vec![packet]
    });
    assert!(swarm.run().is_err() && swarm.audit.borrow().deals.is_empty());
    assert!(swarm.status(swarm.tabs[0]).problem.as_ref().unwrap().contains(&Breach::OtherTerms.to_string()));
}

#[test]
fn a_root_task_that_panics_fails_its_run_and_not_the_node() {
    let study = Study::parse(&counting().after(study(&[]).text())).unwrap();
    let tasks = tasks().with("mean", Own(false, |_| panic!("a fault of its author's")));
    let mut swarm = Swarm::empty(study, Setup { tasks, ..Setup::new(1, 3) }).with(3, None);
    assert_eq!(swarm.run(), Ok(Ending::Failed));
    assert_eq!(swarm.checkpoint().details, "the task \"mean\" failed: it panicked");
}

#[test]
fn a_root_task_changes_a_global_between_rounds() {
    let mut swarm = swarm(1, 5, counting());
    swarm.complete();
    assert_eq!((global(&swarm, "count"), global(&swarm, "factor")), (vec![5.0 * 20.0 * 20.0], vec![400.0]));
    assert_eq!(swarm.counted(), [5, 5]);
}

#[test]
fn a_graph_can_train_and_evaluate_beside_a_branch_of_its_own() {
    let graph = counting()
        .task(TaskKeys::on_volunteers("worker", "fit"))
        .task(TaskKeys::on_root("aggregator", "aggregate").after("worker"))
        .task(TaskKeys::on_volunteers("evaluator", "evaluate").after("aggregator"));
    let mut swarm = swarm(1, 4, graph);
    let start = swarm.checkpoint().model.clone();
    swarm.complete();
    assert!(swarm.checkpoint().model != start && swarm.checkpoint().scores.len() == 2);
    assert_eq!(global(&swarm, "factor"), [400.0]);
}

#[test]
fn a_part_over_its_bound_counts_as_failed_and_is_not_scaled() {
    let mut swarm = swarm(1, 7, counting());
    let large = swarm.enlist(Recruit::tab(file(9, 1001)));
    swarm.run_attempts(2);
    assert_eq!((swarm.rounds()[1].not_finite, global(&swarm, "count")), (1, vec![7.0 * 400.0]));
    assert!(swarm.status(large).problem.as_ref().unwrap().contains("the study's bound is 1000"));
}

#[test]
fn on_a_relay_network_tabs_make_no_links() {
    let mut swarm = swarm(1, 5, counting().network("quiet", Driver::Relay));
    let (packets, node) = (swarm.record(), swarm.node().key());
    swarm.complete();
    assert!(packets.borrow().iter().all(|(_, packet)| packet.from == node || packet.to == node));
    assert!(!packets.borrow().iter().any(|(_, packet)| matches!(packet.message.body, Body::Neighbours(_))));
}

#[test]
fn a_tab_refuses_a_study_that_would_gather_from_its_rows() {
    let mut swarm = swarm(1, 3, counting());
    swarm.tap(|mut packet, _| {
        if let Some(text) = packet.message.tensor("study") {
            let text = str::from_utf8(&text).unwrap().replace("\"sum\"", "\"gather\"");
            let study =
                tabswarm_protocol::wire::Tensor::flat("study", tabswarm_protocol::wire::Element::U8, text);
            packet.message.tensors = vec![study];
        }
        vec![packet]
    });
    assert!(swarm.run().is_err());
    assert!(swarm.status(swarm.tabs[0]).problem.as_ref().unwrap().contains("reads local data"));
}

#[test]
fn a_file_of_the_bundle_is_fetched_once_and_checked_against_the_study() {
    let extra = TaskKeys::on_volunteers("count", "count").input("blob", Mode::Broadcast);
    let count = extra
        .input("factor", Mode::Broadcast)
        .input("rows", Mode::Local)
        .output("count", OutputKeys::sum(1, 99.0));
    let graph = Builder::default().global("factor", GlobalKeys::rows(vec![vec![1.0]])).task(count);
    let text = graph
        .global("blob", GlobalKeys { file: Some("b".into()), ..Default::default() })
        .after(study(&[]).text());
    let mut bundle = Bundle::load(&text, &[], |_| Ok(Bytes::from(vec![7; 2_500_000]))).unwrap();
    let run = |bundle: &Bundle| {
        let mut simulation =
            Simulation::of_bundle(bundle, Setup { tasks: tasks(), ..Setup::new(1, 3) }).unwrap();
        let (fetched, counting) = crate::rig::shared::<usize>();
        simulation.tap(move |packet, _| {
            *counting.borrow_mut() += packet.message.tensor("chunk").map_or(0, |chunk| chunk.len());
            vec![packet]
        });
        let tab = [1, 2, 3].map(|seed| simulation.add(Recruit::tab(file(seed, 20))))[0];
        let ending = simulation.run().ok();
        (ending, fetched.take() / 2_500_000, simulation.status(tab).clone())
    };
    assert!(matches!(run(&bundle), (Some(Ending::Completed), 3, _)));
    bundle.files.insert("b".into(), Bytes::from("another"));
    let (_, _, status) = run(&bundle);
    assert!(
        status.state == State::Error && status.problem.unwrap().contains(&Breach::FalseGlobals.to_string())
    );
}
