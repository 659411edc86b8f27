//! The processor time of one `Prio3FixedPointBoundedL2VecSum` report, as JSON: `prio-peer LENGTH`.
//!
//! It takes the narrowest numbers and the fewest aggregators that the type allows. Nothing is sealed or sent.

use std::error::Error;

use cpu_time::ProcessTime;
use fixed::types::I1F15;
use prio::codec::Encode;
use prio::vdaf::prio3::Prio3FixedPointBoundedL2VecSum;
use prio::vdaf::{Aggregator, Client, Collector, PrepareTransition};

const CONTEXT: &[u8] = b"bench";
const NONCE: [u8; 16] = [1; 16];
const VERIFICATION_KEY: [u8; 32] = [2; 32];

fn main() -> Result<(), Box<dyn Error>> {
    let length: usize = std::env::args().nth(1).ok_or("usage: prio-peer LENGTH")?.parse()?;
    let prio = Prio3FixedPointBoundedL2VecSum::<I1F15>::new_fixedpoint_boundedl2_vec_sum(2, length)?;
    let update: Vec<I1F15> = [9, -20, 0, 14].map(I1F15::from_bits).into_iter().cycle().take(length).collect();

    let clock = ProcessTime::now();
    let (public, shares) = prio.shard(CONTEXT, &update, &NONCE)?;
    let client = clock.elapsed().as_millis();
    let bytes: usize = shares.iter().filter_map(Encode::encoded_len).sum();

    let clock = ProcessTime::now();
    let query = |(id, share)| prio.prepare_init(&VERIFICATION_KEY, CONTEXT, id, &(), &NONCE, &public, share);
    let (states, answers): (Vec<_>, Vec<_>) =
        shares.iter().enumerate().map(query).collect::<Result<_, _>>()?;
    let verdict = prio.prepare_shares_to_prepare_message(CONTEXT, &(), answers)?;
    let mut sums = Vec::new();
    for state in states {
        let PrepareTransition::Finish(share) = prio.prepare_next(CONTEXT, state, verdict.clone())? else {
            return Err("Prio3 asked for a second round".into());
        };
        sums.push(prio.aggregate(&(), [share])?);
    }
    let aggregators = clock.elapsed().as_millis();

    let total = prio.unshard(&(), sums, 1)?;
    if !total.into_iter().eq(update.into_iter().map(f64::from)) {
        return Err("the total is not the update".into());
    }
    println!(r#"{{"client": {client}, "aggregators": {aggregators}, "bytes": {bytes}}}"#);
    Ok(())
}
