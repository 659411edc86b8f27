//! From shares to the total: holders add up, and the node checks their sums and unmasks.

use bytemuck::{cast_slice_mut, zeroed_vec};
use rand::CryptoRng;

use crate::binding::{SEED_LEN, Stage};
use crate::cores::threads;
use crate::error::expect_len;
use crate::field::Field;
use crate::noise::DiscreteGaussian;
use crate::polynomial::{Basis, Claim, Curve, decode, lane_point};
use crate::scheme::in_field;
use crate::vector::{CHUNK, add, add_combination, add_stream, dot, draw, read, to_bytes};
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
    pub fn sum<'a>(&self, shares: impl IntoIterator<Item = &'a Share>, rng: &mut dyn CryptoRng) -> Vec<u8> {
        self.sum_all(&shares.into_iter().collect::<Vec<_>>(), rng)
    }

    fn sum_all(&self, shares: &[&Share], rng: &mut dyn CryptoRng) -> Vec<u8> {
        in_field!(self.sum_in(shares, rng))
    }

    fn sum_in<F: Field>(&self, shares: &[&Share], rng: &mut dyn CryptoRng) -> Vec<u8> {
        let mut bytes = vec![0; self.sum_len()];
        let sum: &mut [F] = cast_slice_mut(&mut bytes);
        shares.iter().for_each(|share| share.add_to(self, sum));
        self.add_aggregator_noise(sum, rng);
        bytes
    }

    /// In helper mode there is one lane, and the one share is that lane masked, so noise on either is on the total.
    fn add_aggregator_noise<F: Field>(&self, values: &mut [F], mut rng: &mut dyn CryptoRng) {
        if let Noise::Aggregator { .. } = self.layout.noise {
            let noise = DiscreteGaussian::new(self.noise_scale);
            values[..self.lane_len]
                .iter_mut()
                .for_each(|value| *value = *value + F::signed(noise.sample(&mut rng)));
        }
    }

    /// The inner products of a sum with the random vectors that `challenge` expands to.
    pub fn products(&self, sum: &[u8], challenge: &Digest) -> Result<Vec<u8>, Error> {
        in_field!(self.products_in(sum, challenge))
    }

    fn products_in<F: Field>(&self, sum: &[u8], challenge: &Digest) -> Result<Vec<u8>, Error> {
        Ok(to_bytes(&self.multiply::<F>(&[self.read_sum(sum)?], challenge)[0]))
    }

    /// The products of each sum. The vectors are drawn a chunk at a time, and serve all sums.
    fn multiply<F: Field>(&self, sums: &[&[F]], challenge: &Digest) -> Vec<Vec<F>> {
        let (mut stream, len) = (self.key.challenge(challenge), self.statement.len(Stage::Values));
        let mut products = vec![vec![F::ZERO; self.products_len() / F::BYTES]; sums.len()];
        let mut vector = [F::ZERO; CHUNK];
        for index in 0..self.products_len() / F::BYTES {
            for start in (0..len).step_by(CHUNK) {
                let vector = &mut vector[..CHUNK.min(len - start)];
                draw(vector, &mut stream);
                for (products, sum) in products.iter_mut().zip(sums) {
                    products[index] = products[index] + dot(vector, &sum[start..]);
                }
            }
        }
        products
    }

    fn read_sum<'a, F: Field>(&self, sum: &'a [u8]) -> Result<&'a [F], Error> {
        expect_len("the sum", self.sum_len(), sum.len())?;
        read(sum).ok_or(Error::OutsideField("the sum"))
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
        let mut false_sums = Vec::new();
        if self.distinct_holders(sums).is_err() {
            return Check::Doubtful { false_sums, agreeing: Vec::new() };
        }
        let well_formed = |&(holder, sum)| {
            Some((holder, self.read_sum::<F>(sum).inspect_err(|_| false_sums.push(holder)).ok()?))
        };
        let (holders, sums): (Vec<usize>, Vec<_>) = sums.iter().filter_map(well_formed).unzip();
        let own: Vec<Claim<F>> = holders.into_iter().zip(self.multiply(&sums, challenge)).collect();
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
        rng: &mut dyn CryptoRng,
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
        rng: &mut dyn CryptoRng,
    ) -> Result<Total, Error> {
        let basis = Basis::of_holders(sums.iter().map(|sum| sum.0));
        let sums = sums.iter().map(|sum| self.read_sum::<F>(sum.1)).collect::<Result<Vec<_>, _>>()?;
        let count = self.quorums.lanes();
        // With fewer lanes than threads, the dealers are split too. Sums in a field are the same in any order.
        let parts = dealers.chunks(dealers.len().div_ceil(threads().div_ceil(count)).max(1));
        let mut lanes = spread(0..count, |lane| {
            let mut parts = spread(parts.clone(), |dealers| self.sum_masks::<F>(dealers, lane));
            let mut values = parts.pop().unwrap_or_else(|| self.sum_masks(&[], lane));
            parts.iter().for_each(|part| add(&mut values, part));
            values.iter_mut().for_each(|value| *value = F::ZERO - *value);
            add_combination(&mut values, &basis.weights(lane_point(lane)), sums.iter().copied());
            values
        });
        lanes.iter_mut().for_each(|lane| self.add_aggregator_noise(lane, rng));

        let mut integers = vec![0; self.layout.length];
        for (index, column) in integers.chunks_mut(count).enumerate() {
            column.iter_mut().zip(&lanes).for_each(|(integer, lane)| *integer = lane[index].centred());
        }
        let scalars = lanes[0][self.lane_len..].iter().map(|scalar| scalar.residue()).collect();
        Ok(Total { integers, unit: self.unit, scalars })
    }

    fn sum_masks<F: Field>(&self, dealers: &[(&Digest, &[u8])], lane: usize) -> Vec<F> {
        let mut sum = zeroed_vec(self.statement.len(Stage::Values));
        for (dealer, seed) in dealers {
            add_stream(&mut sum, &mut self.key.dealer(dealer).mask(seed, lane));
        }
        sum
    }
}
