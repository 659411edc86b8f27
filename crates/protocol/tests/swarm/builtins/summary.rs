//! Statistics against NumPy's on the pooled rows.

use tabswarm_protocol::node::Report;

use super::*;

pub const TASKS: &str = "task = [
  { name = 'measure', on = 'volunteers', run = 'summary.measure', once = true },
  { name = 'finish', on = 'root', run = 'summary.finish', once = true, after = ['measure'], \
    config = { quantiles = '5, 25, 50, 75, 99' } },
]\n";

#[test]
fn the_figures_are_numpys_for_numbers_of_any_size() {
    let others = "{ name = 'skewed', centre = 10, scale = 20 }, { name = 'gappy', centre = 2, scale = 1 }";
    let label = "data.label = 'kind'\ndata.classes = [0, 1, 2, 3]\ndata.names = ['=a()', 'b', 'c', 'd']\n";
    let study = bundle(&format!("{THREE_COLUMNS}, {others}"), &format!("{label}{TASKS}"), &[]).unwrap();
    let simulation = run(&study, &sites());

    let wanted: Vec<Vec<f64>> = expected("/summary");
    let units = [(1e-9, 2e-9), (1e12, 3e9), (50.0, 10.0), (10.0, 20.0), (2.0, 1.0)];
    let found: Vec<_> = table(&simulation, "summary").rows().collect();
    for ((found, wanted), (centre, scale)) in found.iter().zip(&wanted).zip(units) {
        assert_eq!(found[..2], wanted[..2]);
        (2..4).for_each(|at| assert_near(found[at], wanted[at], 1e-7 * wanted[3]));
        (4..9).for_each(|at| {
            assert_near(found[at], wanted[at], f64::max(scale, (wanted[at] - centre).abs()) / 10.0)
        });
    }
    // Whole numbers and zeros lie on the edges of steps.
    (4..9).for_each(|at| assert_near(found[2][at], wanted[2][at], 1e-12));
    assert_eq!(found[3][4..7], [0.0; 3]);

    let summary: Vec<_> = text(&simulation, "summary_csv").lines().collect();
    assert_eq!(
        [summary[0], summary[6]],
        ["column,count,missing,mean,std,5%,25%,50%,75%,99%", "kind,240,0,,,,,,,"]
    );
    let lines = |start| {
        Vec::from_iter(text(&simulation, "histograms_csv").lines().filter(|it| it.starts_with(start)))
    };
    let bins = (0..).step_by(5).zip(expected::<Vec<u32>>("/whole_histogram")).filter(|(_, count)| *count > 0);
    let bins: Vec<_> = bins.map(|(from, count)| format!("whole,,{from},{},{count}", from + 5)).collect();
    assert_eq!(Vec::from_iter(lines("whole").into_iter().filter(|line| !line.ends_with(",0"))), bins);
    let kinds = ["'=a()", "b", "c", "d"].into_iter().zip(expected::<Vec<u32>>("/kinds"));
    assert_eq!(lines("kind"), Vec::from_iter(kinds.map(|(name, count)| format!("kind,{name},,,{count}"))));
}

#[test]
fn the_mean_and_the_deviation_need_no_good_guess_of_the_scale() {
    let study = bundle("{ name = 'tiny', scale = 1 }, { name = 'huge', scale = 1 }", TASKS, &[]).unwrap();
    let simulation = run(&study, &sites());
    let summary = table(&simulation, "summary");
    for (found, wanted) in summary.rows().zip(expected::<Vec<Vec<f64>>>("/summary")) {
        (2..4).for_each(|at| assert_near(found[at], wanted[at], 1e-7 * wanted[2].max(wanted[3])));
    }
    // No bin reaches 10^12, so its quantiles are left empty rather than guessed.
    assert!(summary.values()[13..].iter().all(|quantile| quantile.is_nan()));
}

#[test]
fn a_million_equal_rows_count_beside_three_and_an_empty_column_has_no_figures() {
    let files = [("7,", 1_000_000), ("1,", 3), ("13,", 3)];
    let files = files.map(|(row, count)| format!("a,b\n{}", format!("{row}\n").repeat(count)));
    let study = bundle("{ name = 'a', scale = 3 }, { name = 'b', scale = 1 }", TASKS, &[]).unwrap();
    let simulation = run(&study, &files);
    let found = table(&simulation, "summary").values();
    assert_eq!((&found[..2], &found[4..9]), (&[1_000_006.0, 0.0][..], &[7.0; 5][..]));
    assert_near(found[2], 7.0, 1e-9);
    assert_near(found[3], (6.0 * 36.0 / 1_000_005.0_f64).sqrt(), 1e-6);
    assert!(text(&simulation, "summary_csv").ends_with("\nb,0,1000006,,,,,,,\n"));
}

#[test]
fn a_site_with_an_absurd_number_is_left_out_and_the_organiser_is_told() {
    let files = ["1", "2", "3", "1e30"].map(|cell| format!("a\n{cell}\n2\n"));
    let simulation = run(&bundle("{ name = 'a', scale = 1 }", TASKS, &[]).unwrap(), &files);
    assert_eq!(table(&simulation, "summary").values()[..3], [6.0, 0.0, 2.0]);
    let told = |report: &Report| matches!(report, Report::Notice(text) if text.contains("3 of 4 volunteers"));
    assert!(simulation.reports().iter().any(told));
}
