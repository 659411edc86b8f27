//! Virtual time: what is due when, and waking the machines.

use std::convert::Infallible;

use super::{Order, Seen, Simulation, Stuck, network::Arrival};
use crate::{
    Event, Millis, PeerKey,
    node::{self, Checkpoint},
    volunteer,
};

/// What is on the calendar. A number is the life of the peer, or of the node, that it is meant for.
pub enum Due {
    Network(Arrival),
    Event(PeerKey, u32, Event<Infallible>),
    Wake(PeerKey),
    Input(PeerKey, u32, volunteer::Input),
    Worked(PeerKey, u32),
    NodeJob(u32, node::Job),
    Commit(u32, Box<Checkpoint>),
    Return(PeerKey),
    Order(Order),
}

impl Simulation {
    pub(super) fn step(&mut self) -> Result<(), Stuck> {
        let Some(((at, _), due)) = self.calendar.pop_first() else { return Ok(()) };
        self.now = at;
        match due {
            Due::Network(arrival) => self.arrive(arrival),
            Due::Wake(peer) => return self.wake(peer),
            Due::Return(peer) => self.bring_back(peer),
            Due::Order(order) => self.order(order),
            Due::Event(peer, life, _) | Due::Input(peer, life, _) | Due::Worked(peer, life)
                if life != self.life(peer) => {}
            Due::NodeJob(life, _) | Due::Commit(life, _) if life != self.node_life => {}
            Due::Event(peer, _, event) => self.handle(peer, event),
            Due::Input(peer, _, input) => {
                if let volunteer::Input::Ledger(Ok(balance)) = input {
                    self.show(Seen::Ledger { peer, balance });
                }
                self.handle_at_volunteer(peer, Event::Host(input));
            }
            Due::Worked(peer, _) => self.finish_job(peer),
            Due::NodeJob(_, job) => {
                let done = job.run(self.setup.test.as_ref(), &self.setup.tasks);
                self.show(Seen::NodeDone(&done));
                self.handle_at_node(Event::Host(node::Input::Done(done)));
            }
            Due::Commit(_, checkpoint) => {
                self.show(Seen::Committed(&checkpoint));
                self.checkpoint = *checkpoint;
                self.handle_at_node(Event::Host(node::Input::Committed));
            }
        }
        Ok(())
    }

    pub(super) fn schedule(&mut self, delay: Millis, due: Due) {
        self.entries += 1;
        self.calendar.insert((self.now + delay, self.entries), due);
    }

    pub(super) fn show(&mut self, seen: Seen) {
        self.watchers.iter_mut().for_each(|watcher| watcher(self.now, seen));
    }

    fn life(&self, peer: PeerKey) -> u32 {
        self.devices.get(&peer).map_or(self.node_life, |device| device.life)
    }

    /// Queues an event, so that a machine never gets one while its last effects are being carried out.
    pub(super) fn tell(&mut self, peer: PeerKey, event: Event<Infallible>) {
        self.schedule(0, Due::Event(peer, self.life(peer), event));
    }

    fn handle(&mut self, peer: PeerKey, event: Event<Infallible>) {
        fn widen<I>(event: Event<Infallible>) -> Event<I> {
            match event {
                Event::Connected(peer) => Event::Connected(peer),
                Event::Disconnected(peer) => Event::Disconnected(peer),
                Event::Message { from, message } => Event::Message { from, message },
                Event::Garbled { from, reason } => Event::Garbled { from, reason },
                Event::Detour { peer, by, open } => Event::Detour { peer, by, open },
                Event::Wake => Event::Wake,
            }
        }
        if peer == self.node_key {
            self.handle_at_node(widen(event));
        } else {
            self.handle_at_volunteer(peer, widen(event));
        }
    }

    fn alarm(&self, peer: PeerKey) -> Option<Millis> {
        self.devices.get(&peer).map_or(self.node_alarm, |device| device.running.as_ref()?.alarm)
    }

    pub(super) fn set_alarm(&mut self, peer: PeerKey, before: Option<Millis>, after: Option<Millis>) {
        if let Some(at) = after.filter(|_| before != after) {
            self.schedule(at.saturating_sub(self.now), Due::Wake(peer));
        }
    }

    fn wake(&mut self, peer: PeerKey) -> Result<(), Stuck> {
        let rings = |simulation: &Self| simulation.alarm(peer).is_some_and(|at| at <= simulation.now);
        if rings(self) {
            self.handle(peer, Event::Wake);
        }
        if rings(self) { Err(Stuck::Spinning(peer)) } else { Ok(()) }
    }
}
