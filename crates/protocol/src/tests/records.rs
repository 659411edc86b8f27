use crate::{
    PeerKey,
    manifest::{Ending, Score},
    node::{Bound, Checkpoint},
    stored::{Stored, StoredError},
    study::keys::Level,
    tally::{self, Tally},
    value::Table,
    volunteer::{Balance, Consent, LedgerRequest},
};

#[test]
fn the_ledger_counts_up_to_its_limit_and_no_further() {
    let debit = LedgerRequest { account: [0; 32], debit_up_to: Some(2) };
    let balance = |rounds, granted| Balance { rounds, granted };
    assert_eq!(debit.apply(None), Ok((balance(1, Some(true)), Some(vec![1, 1]))));
    assert_eq!(debit.apply(Some(&[1, 1])), Ok((balance(2, Some(true)), Some(vec![1, 2]))));
    assert_eq!(debit.apply(Some(&[1, 2])), Ok((balance(2, Some(false)), None)));
    assert_eq!(
        LedgerRequest { debit_up_to: None, ..debit }.apply(Some(&[1, 2])),
        Ok((balance(2, None), None))
    );
}

#[test]
fn an_account_that_does_not_open_is_never_taken_for_empty() {
    let debit = LedgerRequest { account: [0; 32], debit_up_to: Some(2) };
    assert_eq!(debit.apply(Some(&[2, 1])), Err(StoredError::Newer(2)));
    for damaged in [&[][..], &[0, 1], &[1], &[1, 1, 1]] {
        assert_eq!(debit.apply(Some(damaged)), Err(StoredError::Damaged));
    }
}

#[test]
fn a_consent_of_version_1_opens() {
    let consent = Consent { node: PeerKey([3; 32]), study: "name".to_owned() };
    let stored = [&[1][..], &[3; 32], &[4], b"name"].concat();
    assert_eq!((consent.to_stored(), Consent::from_stored(&stored)), (stored.clone(), Ok(consent)));
}

#[test]
fn a_checkpoint_of_version_1_opens() {
    let checkpoint = Checkpoint {
        study: [3; 32],
        run: 2,
        rounds: 4,
        attempts: 5,
        bound: Bound::default(),
        model: vec![1.0, -2.0],
        scores: vec![Score { round: 4, accuracy: 0.75, loss: 0.5, rmse: None }],
        statistics: None,
        evaluation: None,
        ending: Some(Ending::Completed),
        step: 3,
        globals: [("g".to_owned(), Table::column(vec![1.0]).into())].into(),
        serial: 7,
        ..Checkpoint::default()
    };
    let bound = "000000000000f03f666666666666f63f00";
    let (model, scores) = ("020000803f000000c0", "0104000000000000e83f000000000000e03f00");
    let (memory, rolled_back) = ("000000", "00");
    let rest = "0003000101670001 01000000000000f03f 00070000000000".replace(' ', "");
    let stored = hex::decode(
        ["01", &"03".repeat(32), "020405", bound, model, memory, rolled_back, scores, "0000", "0100", &rest]
            .concat(),
    )
    .unwrap();
    assert_eq!((checkpoint.to_stored(), Checkpoint::from_stored(&stored)), (stored.clone(), Ok(checkpoint)));
}

#[test]
fn a_weight_gives_a_size_only_to_within_a_power_of_root_two() {
    let weight = |examples| tally::weight(examples, Some(4096));
    assert!((862..=1217).all(|examples| weight(examples) == weight(1024)));
    assert!(weight(861) < weight(1024) && weight(1024) < weight(1218));
    assert!((weight(1024) - 0.25).abs() < 1e-4);
    assert_eq!((weight(1_000_000), tally::weight(7, None)), (1.0, 1.0));
    assert!(tally::weight(1, Some(1_000_000_000)) > 0.0);
}

#[test]
fn metrics_are_averaged_by_weight_and_stay_in_their_ranges() {
    let site = |weight: f64, accuracy: f64, loss: f64| {
        Tally {
            weight,
            evaluated: weight,
            accuracy: weight * accuracy,
            loss: weight * loss,
            ..Tally::default()
        }
        .to_scalars(Level::None)
    };
    let (first, second) = (site(1.0, 0.9, 0.4), site(0.5, 0.6, 1e30));
    assert!(second.iter().zip(tally::ranges(Level::None)).all(|(&scalar, range)| scalar <= range));
    let sums: Vec<u64> = first.iter().zip(&second).map(|(&a, &b)| u64::from(a + b)).collect();
    let (accuracy, loss) = Tally::from_sums(&sums, 2).means().unwrap();
    assert!((accuracy - 0.8).abs() < 1e-4 && (loss - 5.6).abs() < 1e-3, "{accuracy} {loss}");
}
