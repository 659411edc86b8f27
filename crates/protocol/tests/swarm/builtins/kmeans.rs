//! k-means against scikit-learn's on the pooled rows.

use tabswarm_protocol::node::Report;

use super::*;

pub const TASKS: &str = "task = [
  { name = 'assign', on = 'volunteers', run = 'kmeans.assign' },
  { name = 'update', on = 'root', run = 'kmeans.update', after = ['assign'] },
  { name = 'scheduler', on = 'root', run = 'schedule', after = ['update'] },
]\n";
const START: &str = "values = [[0, 1e12, 40], [2e-9, 1e12, 50], [4e-9, 1e12, 60], [1e-9, 1.002e12, 50]]";
const UNTIL_STILL: &str = "train.rounds = 60\nstop.patience = 2";

fn cluster(columns: &str, centroids: &str, keys: &str, files: &[String]) -> Simulation {
    run(
        &bundle(columns, &format!("{keys}\nglobals.centroids = {{ {centroids} }}\n{TASKS}"), &[]).unwrap(),
        files,
    )
}

fn losses(simulation: &Simulation) -> Vec<f64> {
    let loss =
        |report: &Report| if let Report::Round(it) = report { it.metrics.get("loss").copied() } else { None };
    simulation.reports().iter().filter_map(loss).collect()
}

#[track_caller]
fn assert_centroids(simulation: &Simulation, pointer: &str) {
    let wanted = expected::<Vec<Vec<f64>>>(pointer).concat();
    let found = table(simulation, "centroids").values();
    assert_eq!(found.len(), wanted.len());
    for ((&found, wanted), scale) in found.iter().zip(wanted).zip([2e-9, 3e9, 10.0].repeat(4)) {
        assert_near(found, wanted, 1e-7 * scale);
    }
}

#[test]
fn from_the_same_start_it_takes_scikit_learns_steps_to_the_same_end() {
    assert_centroids(
        &cluster(THREE_COLUMNS, START, "train.rounds = 2", &sites()),
        "/after_two_steps/centroids",
    );

    let simulation = cluster(THREE_COLUMNS, START, UNTIL_STILL, &sites());
    assert_centroids(&simulation, "/converged/centroids");
    let losses = losses(&simulation);
    assert!(losses.len() < 60 && losses.is_sorted_by(|a, b| a >= b), "{losses:?}");
    assert_near(losses[losses.len() - 1] / expected::<f64>("/converged/inertia"), 1.0, 1e-7);
}

#[test]
fn from_zeros_it_finds_clusters_as_good_as_the_best_of_fifty_starts() {
    let simulation = cluster(THREE_COLUMNS, "rows = 4, columns = 3", UNTIL_STILL, &sites());
    assert_near(losses(&simulation).pop().unwrap() / expected::<f64>("/best_of_fifty/inertia"), 1.0, 0.01);
}

#[test]
fn missing_cells_and_categories_do_not_count_and_an_empty_cluster_stays() {
    let columns = "{ name = '=a', scale = 1 }, { name = 'c', categories = ['x'] }, { name = 'b', scale = 2 }";
    let files = ["0,x,0\n2,x,\n", ",x,4\n,x,\n", "10,,\n12,x,\n"].map(|rows| format!("=a,c,b\n{rows}"));
    let simulation = cluster(columns, "values = [[0, 0], [9, 50], [-99, -99]]", "train.rounds = 2", &files);
    assert_eq!(
        text(&simulation, "clusters_csv"),
        "cluster,rows,inertia,'=a,b\n1,3,4,1,2\n2,2,2,11,50\n3,0,0,-99,-99\n"
    );
    assert_eq!(losses(&simulation), [6.0; 2]);
}

#[test]
fn more_clusters_than_different_rows_leave_some_empty() {
    let files = vec!["a\n1\n1\n5\n".to_owned(); 3];
    let simulation =
        cluster("{ name = 'a', scale = 1 }", "rows = 4, columns = 1", "train.rounds = 5", &files);
    assert_eq!(
        text(&simulation, "clusters_csv"),
        "cluster,rows,inertia,a\n1,6,0,1\n2,3,0,5\n3,0,0,1\n4,0,0,1\n"
    );
}
