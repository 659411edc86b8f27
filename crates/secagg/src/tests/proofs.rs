//! Proofs, answers and decisions against those of `prio`'s own fully linear proofs and gadgets.

use std::marker::PhantomData;

use prio::field::{FieldElement, NttFriendlyFieldElement};
use prio::flp::gadgets::{ParallelSum, ParallelSumGadget, PolyEval};
use prio::flp::{Flp, FlpError, Gadget};

use super::arithmetic::InPrio;
use super::*;
use crate::field::{Large, Small};
use crate::proof::squares::Squares;
use crate::vector::dot;

/// The circuit of [`Squares`]. Its input is the wires, padded with zeros, and then their total.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Circuit<E>(Squares, PhantomData<E>);

impl<E: NttFriendlyFieldElement> Flp for Circuit<E> {
    type Field = E;

    fn gadget(&self) -> Vec<Box<dyn Gadget<E>>> {
        let square = PolyEval::new(vec![E::zero(), E::zero(), E::one()], self.0.points - 1);
        vec![Box::new(ParallelSum::new(square, self.0.arity))]
    }

    fn num_gadgets(&self) -> usize {
        1
    }

    fn valid(
        &self,
        gadgets: &mut Vec<Box<dyn Gadget<E>>>,
        input: &[E],
        _joint_rand: &[E],
        _shares: usize,
    ) -> Result<Vec<E>, FlpError> {
        let (wires, total) = input.split_at(input.len() - 1);
        let add = |excess: E, call| Ok(excess + gadgets[0].eval(call)?);
        wires.chunks(self.0.arity).try_fold(-total[0], add).map(|excess| vec![excess])
    }

    fn input_len(&self) -> usize {
        self.0.arity * (self.0.points - 1) + 1
    }

    fn proof_len(&self) -> usize {
        self.0.proof_len()
    }

    fn verifier_len(&self) -> usize {
        self.0.answer_len()
    }

    fn joint_rand_len(&self) -> usize {
        0
    }

    fn eval_output_len(&self) -> usize {
        1
    }

    fn prove_rand_len(&self) -> usize {
        self.0.arity
    }
}

fn elements<F: InPrio>(values: &[F]) -> Vec<F::Element> {
    values.iter().map(|value| value.element()).collect()
}

fn matches_prio<F: InPrio>(len: usize, rng: &mut ChaCha20Rng) {
    let (squares, wires) = (Squares::new(len), samples::<F>(rng, len));
    let circuit = Circuit(squares, PhantomData);
    let input = |total: F| {
        let mut input = elements(&wires);
        input.resize(circuit.input_len() - 1, F::Element::zero());
        [input, vec![total.element()]].concat()
    };
    let (total, mut proofs) = (dot(&wires, &wires), Vec::new());
    squares.prover().prove(&wires, 3, rng, &mut proofs);
    assert_eq!(proofs.len(), 3 * squares.proof_len());

    for proof in proofs.chunks(squares.proof_len()) {
        let seeds = elements(&proof[..squares.arity]);
        assert_eq!(elements(proof), circuit.prove(&input(total), &seeds, &[]).unwrap());

        // A share of a proof looks like the last of these.
        let random = samples(rng, proof.len());
        for (total, proof, holds) in
            [(total, proof, true), (total + F::ONE, proof, false), (total, &random, false)]
        {
            // The second point holds no wire, but does hold a value of the proof.
            for point in [squares.point(rng), F::root(squares.degree())] {
                let mut answer = Vec::new();
                squares.query(point).answer(&wires, total, &mut &*proof, &mut answer);
                let theirs =
                    circuit.query(&input(total), &elements(proof), &[point.element()], &[], 1).unwrap();
                assert_eq!(elements(&answer), theirs);
                assert_eq!((squares.decide(&answer), circuit.decide(&theirs).unwrap()), (holds, holds));
            }
        }
    }
}

#[test]
fn proofs_answers_and_decisions_are_prios() {
    let rng = &mut rng(1);
    let random: Vec<usize> = (0..12).map(|_| rng.random_range(1..3000)).collect();
    for len in [1, 2, 3, 12, 13, 21, 63 * 64, 63 * 64 + 1, 20_000].into_iter().chain(random) {
        matches_prio::<Small>(len, rng);
        matches_prio::<Large>(len, rng);
    }
}
