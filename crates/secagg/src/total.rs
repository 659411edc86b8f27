//! From shares to the total: holders add up, and the node checks their sums and unmasks.

use rand::CryptoRng;

use crate::binding::{SEED_LEN, Stage};
use crate::error::expect_len;
use crate::field::{Field, dot};
use crate::noise::DiscreteGaussian;
use crate::polynomial::{Claim, Curve, decode, lane_point};
use crate::scheme::in_field;
use crate::{Digest, Error, Noise, Scheme, Share, spread};

/// What the final check says about the fetched sums.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    /// They are the true sums.
    Sound,
    /// They cannot be trusted. Fetch others, and check again with a fresh challenge.
    Doubtful {
        /// The holders whose fetched sums are certainly false. There may be none.
        false_sums: Vec<usize>,
        /// The other holders on a polynomial with at least R + t claims, if one was found.
        agreeing: Vec<usize>,
    },
}

/// The sum of the counted deals.
#[derive(Clone, Debug, PartialEq)]
pub struct Total {
    /// The sum of the encoded vectors, with any noise.
    pub integers: Vec<i64>,
    /// The real value of the integer 1.
    pub unit: f64,
    /// The sum of each scalar.
    pub scalars: Vec<u64>,
}

impl Total {
    /// The sum of the vectors, as real numbers.
    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.integers.iter().map(|&sum| sum as f64 * self.unit)
    }
}

impl Scheme {
    /// A holder's sum of the vectors and scalars in some shares.
    ///
    /// Under [`Noise::Aggregator`] each call draws fresh noise, so **call it once** and keep the result.
    ///
    /// # Panics
    ///
    /// If another scheme opened one of the shares.
    pub fn sum<'a>(&self, shares: impl IntoIterator<Item = &'a Share>, rng: &mut impl CryptoRng) -> Vec<u8> {
        in_field!(self.sum_in(shares, rng))
    }

    fn sum_in<'a, F: Field>(
        &self,
        shares: impl IntoIterator<Item = &'a Share>,
        rng: &mut impl CryptoRng,
    ) -> Vec<u8> {
        let mut sum = vec![F::ZERO; self.statement.len(Stage::Values)];
        for share in shares {
            let values = share.values::<F>(self, sum.len());
            sum.iter_mut().zip(values).for_each(|(sum, value)| *sum = *sum + value);
        }
        self.add_aggregator_noise(&mut sum, rng);
        F::to_bytes(&sum)
    }

    /// In helper mode there is one lane, and the one share is that lane masked, so noise on either is on the total.
    fn add_aggregator_noise<F: Field>(&self, values: &mut [F], rng: &mut impl CryptoRng) {
        if let Noise::Aggregator { .. } = self.layout.noise {
            let noise = DiscreteGaussian::new(self.noise_scale);
            values[..self.lane_len]
                .iter_mut()
                .for_each(|value| *value = *value + F::signed(noise.sample(rng)));
        }
    }

    /// The inner products of a sum with the random vectors that `challenge` expands to.
    pub fn products(&self, sum: &[u8], challenge: &Digest) -> Result<Vec<u8>, Error> {
        in_field!(self.products_in(sum, challenge))
    }

    fn products_in<F: Field>(&self, sum: &[u8], challenge: &Digest) -> Result<Vec<u8>, Error> {
        Ok(F::to_bytes(&self.multiply(sum, &self.challenge_vectors::<F>(challenge))?))
    }

    fn challenge_vectors<F: Field>(&self, challenge: &Digest) -> Vec<Vec<F>> {
        let mut stream = self.key.challenge(challenge);
        let count = self.products_len() / F::BYTES;
        (0..count).map(|_| F::samples(&mut stream, self.statement.len(Stage::Values))).collect()
    }

    fn multiply<F: Field>(&self, sum: &[u8], vectors: &[Vec<F>]) -> Result<Vec<F>, Error> {
        let sum = self.read_sum(sum)?;
        Ok(vectors.iter().map(|vector| dot(vector, &sum)).collect())
    }

    fn read_sum<F: Field>(&self, sum: &[u8]) -> Result<Vec<F>, Error> {
        expect_len("the sum", self.sum_len(), sum.len())?;
        F::read(sum).ok_or(Error::OutsideField("the sum"))
    }

    /// Checks the R fetched sums, each with its holder, against the products that every holder claimed.
    ///
    /// The challenge must be drawn after the sums have arrived. A malformed sum is false.
    pub fn check(&self, sums: &[(usize, &[u8])], products: &[Option<&[u8]>], challenge: &Digest) -> Check {
        in_field!(self.check_in(sums, products, challenge))
    }

    fn check_in<F: Field>(
        &self,
        sums: &[(usize, &[u8])],
        products: &[Option<&[u8]>],
        challenge: &Digest,
    ) -> Check {
        let (mut false_sums, mut own) = (Vec::new(), Vec::new());
        if self.distinct_holders(sums).is_err() {
            return Check::Doubtful { false_sums, agreeing: Vec::new() };
        }
        let vectors = self.challenge_vectors::<F>(challenge);
        for (holder, products) in spread(sums, |&(holder, sum)| (holder, self.multiply(sum, &vectors))) {
            match products {
                Ok(products) => own.push((holder, products)),
                Err(_) => false_sums.push(holder),
            }
        }
        let mut claims = self.claims::<F>(products, self.products_len());
        let among = |claims: &[Claim<F>], holder| claims.iter().any(|claim| claim.0 == holder);
        let (threshold, collusion) = (self.quorums.threshold(), self.quorums.collusion());

        // R + t points on one polynomial include R honest ones, so that it is the true polynomial.
        if own.len() == threshold {
            let curve = Curve::through(&own);
            let further =
                claims.iter().filter(|claim| !among(&own, claim.0) && curve.departure(claim).is_none());
            if further.count() >= collusion {
                return Check::Sound;
            }
        }
        let unclaimed: Vec<_> = own.iter().filter(|sum| !among(&claims, sum.0)).cloned().collect();
        claims.extend(unclaimed);
        let mut agreeing = Vec::new();
        if let Some(claims) = decode(claims, threshold, threshold + collusion) {
            let curve = Curve::through(&claims[..threshold]);
            false_sums.extend(own.iter().filter(|sum| curve.departure(sum).is_some()).map(|sum| sum.0));
            agreeing.extend(claims.iter().map(|claim| claim.0).filter(|holder| !false_sums.contains(holder)));
        }
        false_sums.sort_unstable();
        agreeing.sort_unstable();
        Check::Doubtful { false_sums, agreeing }
    }

    fn distinct_holders(&self, sums: &[(usize, &[u8])]) -> Result<(), Error> {
        let mut seen = vec![false; self.quorums.holders()];
        for &(holder, _) in sums {
            match seen.get_mut(holder) {
                Some(seen @ false) => *seen = true,
                _ => return Err(Error::Holder(holder)),
            }
        }
        Ok(())
    }

    /// The total, from R sums that passed [`Self::check`], and the key and seed of each dealer in them.
    ///
    /// Under [`Noise::Aggregator`] it adds the node's noise.
    pub fn unmask(
        &self,
        sums: &[(usize, &[u8])],
        dealers: &[(&Digest, &[u8])],
        rng: &mut impl CryptoRng,
    ) -> Result<Total, Error> {
        expect_len("the list of sums", self.quorums.threshold(), sums.len())?;
        self.distinct_holders(sums)?;
        if dealers.len() > self.layout.dealers {
            return Err(Error::Dealers { most: self.layout.dealers, found: dealers.len() });
        }
        dealers.iter().try_for_each(|(_, seed)| expect_len("a seed", SEED_LEN, seed.len()))?;
        in_field!(self.unmask_in(sums, dealers, rng))
    }

    fn unmask_in<F: Field>(
        &self,
        sums: &[(usize, &[u8])],
        dealers: &[(&Digest, &[u8])],
        rng: &mut impl CryptoRng,
    ) -> Result<Total, Error> {
        let sums = sums.iter().map(|&(holder, sum)| Ok((holder, self.read_sum::<F>(sum)?)));
        let sums = sums.collect::<Result<Vec<_>, Error>>()?;
        let curve = Curve::through(&sums);
        let lanes = self.quorums.lanes();
        let mut total = Total { integers: vec![0; self.layout.length], unit: self.unit, scalars: Vec::new() };
        let unmask = |lane| {
            let mut values = curve.at(lane_point(lane));
            for (dealer, seed) in dealers {
                let mut mask = self.key.dealer(dealer).mask(seed, lane);
                values.iter_mut().for_each(|value| *value = *value - F::sample(&mut mask));
            }
            values
        };
        for (lane, mut values) in spread(0..lanes, unmask).into_iter().enumerate() {
            self.add_aggregator_noise(&mut values, rng);
            let integers = total.integers.iter_mut().skip(lane).step_by(lanes);
            integers.zip(&values).for_each(|(integer, value)| *integer = value.centred());
            if lane == 0 {
                total.scalars = values[self.lane_len..].iter().map(|scalar| scalar.residue()).collect();
            }
        }
        Ok(total)
    }
}
