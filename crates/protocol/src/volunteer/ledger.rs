//! The volunteer's own count of the privacy that it has spent.

use serde::{Deserialize, Serialize};

use super::{Output, Peer, Stop, Volunteer};
use crate::{
    Digest, Study,
    stored::{Stored, StoredError},
};

/// Asks the host to read one account of the ledger, [`apply`](Self::apply) this to it, and write it back.
/// That must be one transaction, durable before it is answered, since several tabs may share the ledger.
#[derive(Clone, Copy, Debug)]
pub struct LedgerRequest {
    /// The key of the account: the hash of the study, or of a value that is dealt only once.
    pub account: Digest,
    /// Debits one round, unless that would make more than this. Without it the account is only read.
    pub debit_up_to: Option<u32>,
}

/// The state of an account after a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Balance {
    /// The rounds dealt so far.
    pub rounds: u32,
    /// Whether a debit was granted, if one was asked for.
    pub granted: Option<bool>,
}

#[derive(Serialize, Deserialize)]
struct Account {
    rounds: u32,
}

impl Stored for Account {
    const VERSION: u8 = 1;
}

impl LedgerRequest {
    /// Takes the stored account, if there is one. Gives the answer, and what to store if it has changed.
    pub fn apply(&self, stored: Option<&[u8]>) -> Result<(Balance, Option<Vec<u8>>), StoredError> {
        let before = stored.map(Account::from_stored).transpose()?.map_or(0, |account| account.rounds);
        let granted = self.debit_up_to.map(|limit| before < limit);
        let rounds = before + u32::from(granted == Some(true));
        Ok((Balance { rounds, granted }, (rounds > before).then(|| Account { rounds }.to_stored())))
    }
}

/// What the ledger is asked for.
pub(super) enum Debit {
    /// Nothing: the account is only read.
    Nothing,
    /// Privacy, for a deal in this plan.
    Round(Digest),
    /// Whether the once-only value of the attempt with these inputs is still to be dealt. It is only read.
    Unspent(Digest),
    /// The one deal of that value, in this plan.
    Once(Digest),
    /// Something for a run that is over.
    Stale,
}

impl Peer {
    pub(super) fn ask_ledger(&mut self, debit: Debit, account: Digest, debit_up_to: Option<u32>) {
        self.debits.push_back(debit);
        self.out.host(Output::Ledger(LedgerRequest { account, debit_up_to }));
    }
}

impl Volunteer {
    /// Takes the ledger's next answer.
    pub(super) fn balanced(&mut self, balance: Result<Balance, String>) -> Result<(), Stop> {
        let failed = |why| Stop::Failed(format!("The privacy ledger on this device cannot be used: {why}."));
        let Balance { rounds: dealt, granted } = balance.map_err(failed)?;
        let debit = self.peer.debits.pop_front();
        let peer = &mut self.peer;
        if let (Some(Debit::Nothing | Debit::Round(_)), Some(budget)) =
            (&debit, self.study.as_ref().and_then(Study::budget))
        {
            peer.epsilon_spent = Some(budget.spent(dealt));
            if !granted.unwrap_or(dealt < budget.rounds) {
                return Err(Stop::OwnBudgetSpent);
            }
        }
        match (debit, &mut self.rounds) {
            (Some(Debit::Unspent(inputs)), Some(rounds)) => rounds.may_deal(&inputs, dealt == 0, peer),
            (Some(Debit::Once(plan) | Debit::Round(plan)), Some(rounds)) => {
                rounds.debited(&plan, granted == Some(true), peer);
            }
            _ => {}
        }
        Ok(())
    }
}
