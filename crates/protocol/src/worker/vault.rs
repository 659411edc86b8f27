//! The secrets of one plan: the key that opens shares, the shares, and their sum.

use std::collections::{BTreeMap, btree_map::Entry};

use bytes::Bytes;
use secagg::{Deal, Scheme, Share};

use super::CohortResult;
use crate::{
    Digest, Secrets, Study,
    identity::Statement,
    plan::{DealHeader, Plan},
    seal::{Binding, OpeningKey},
};

pub struct Vault {
    pub plan: Plan,
    pub hash: Digest,
    pub scheme: Scheme,
    holder: Option<usize>,
    key: OpeningKey,
    /// Our own share of our own deal, with our place among the dealers, until it is asked to be opened.
    own: Option<(u16, Vec<u8>)>,
    shares: BTreeMap<u16, Share>,
    sum: Option<Bytes>,
}

impl Vault {
    pub fn new(
        study: &Study,
        plan: Plan,
        holder: Option<usize>,
        key: OpeningKey,
    ) -> Result<Self, secagg::Error> {
        let scheme = study.scheme(&plan)?;
        Ok(Self {
            hash: plan.digest(),
            plan,
            scheme,
            holder,
            key,
            own: None,
            shares: BTreeMap::new(),
            sum: None,
        })
    }

    /// Seals our own deal. Gives nothing if the node's key is unusable.
    ///
    /// Our own share stays here, and an empty one stands for it.
    pub fn seal(&mut self, dealer: usize, deal: Deal, secrets: &mut Secrets) -> Option<CohortResult> {
        let binding = |holder| Binding { plan: self.hash, dealer: self.plan.roster[dealer].peer(), holder };
        let sealed_seed = self.plan.node_key.seal(binding(None), deal.seed, secrets)?;
        let mut sealed = Vec::new();
        for (index, (holder, share)) in self.plan.holders().iter().zip(deal.shares).enumerate() {
            sealed.push(if self.holder == Some(index) {
                self.own = Some((dealer as u16, share));
                Some(Bytes::new())
            } else {
                holder.value.seal_key.seal(binding(Some(index)), share, secrets).map(Bytes::from)
            });
        }
        let header =
            DealHeader { plan: self.hash, dealer: dealer as u16, commitments: deal.commitments, sealed_seed };
        Some(CohortResult::Dealt { header, sealed })
    }

    pub fn open(&mut self, header: &DealHeader, sealed: Bytes) -> CohortResult {
        let keep = || {
            let Entry::Vacant(slot) = self.shares.entry(header.dealer) else { return None };
            let dealer = self.plan.roster.get(usize::from(header.dealer))?.peer();
            let share = match self.own.take_if(|(own, _)| *own == header.dealer && sealed.is_empty()) {
                Some((_, share)) => share,
                None => self
                    .key
                    .open(Binding { plan: self.hash, dealer, holder: self.holder }, Vec::from(sealed))?,
            };
            slot.insert(self.scheme.open(&dealer.0, self.holder?, &header.commitments, share).ok()?);
            Some(header.digest())
        };
        CohortResult::Opened { dealer: header.dealer, kept: keep() }
    }

    pub fn query(&self, dealers: Vec<u16>, key: &Digest) -> CohortResult {
        let shares = dealers.iter().filter_map(|dealer| self.shares.get(dealer));
        let answers = shares.flat_map(|share| self.scheme.query(share, key)).collect::<Vec<_>>().into();
        CohortResult::Answers { dealers, answers }
    }

    /// The first sum is kept and the shares are not: a second would carry fresh noise, or another set.
    pub fn sum(&mut self, dealers: &[u16], secrets: &mut Secrets) -> CohortResult {
        let shares = std::mem::take(&mut self.shares);
        let chosen = dealers.iter().filter_map(|dealer| shares.get(dealer));
        let sum = self.sum.get_or_insert_with(|| self.scheme.sum(chosen, secrets).into()).clone();
        CohortResult::Sum { sum, element_bytes: self.scheme.element_bytes() }
    }

    pub fn products(&self, challenge: Digest) -> Option<CohortResult> {
        let products = self.scheme.products(self.sum.as_ref()?, &challenge).ok()?.into();
        Some(CohortResult::Products { challenge, products })
    }
}
