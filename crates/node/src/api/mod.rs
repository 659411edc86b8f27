//! The organiser's HTTP API. `openapi.json` describes it, and `docs/api.md` explains it.

mod globals;
mod guard;
mod metrics;
mod node;
mod problem;
mod rounds;
mod runs;
mod submit;
mod values;
mod volunteers;

use std::sync::{Arc, Mutex, PoisonError};

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    handler::Handler,
    http::{Method, StatusCode},
    middleware,
    routing::{MethodFilter, MethodRouter, any, on},
};
use protocol::{tasks::Tasks, value::GLOBALS_LIMIT};
use tokio::task::block_in_place;

use self::problem::{Answer, Problem};
pub use self::{guard::Door, values::plain_value};
use crate::{
    host::node::Remote,
    state::{Folder, Run, Status, Store},
};

/// The most bytes in a request.
const BODY_LIMIT: usize = GLOBALS_LIMIT;

/// What every route works with.
pub struct Api {
    door: Door,
    store: Mutex<Store>,
    host: Remote,
    tasks: Tasks,
}

type Given = State<Arc<Api>>;
type Route = (Method, &'static str, MethodRouter<Arc<Api>>);

fn table() -> Vec<Route> {
    fn route<T: 'static>(method: Method, path: &'static str, handler: impl Handler<T, Arc<Api>>) -> Route {
        let filter = MethodFilter::try_from(method.clone()).expect("the method is a usual one");
        (method, path, on(filter, handler))
    }
    vec![
        route(Method::GET, "/api/node", node::show),
        route(Method::GET, "/api/openapi.json", node::description),
        route(Method::GET, "/api/metrics", metrics::show),
        route(Method::GET, "/metrics", metrics::show),
        route(Method::POST, "/api/runs", submit::add),
        route(Method::GET, "/api/runs", runs::list),
        route(Method::GET, "/api/runs/{id}", runs::show),
        route(Method::POST, "/api/runs/{id}/start", runs::start),
        route(Method::POST, "/api/runs/{id}/stop", runs::stop),
        route(Method::GET, "/api/runs/{id}/log", runs::log),
        route(Method::GET, "/api/runs/{id}/model", runs::model),
        route(Method::POST, "/api/runs/{id}/rounds", rounds::start),
        route(Method::GET, "/api/runs/{id}/rounds", rounds::list),
        route(Method::GET, "/api/runs/{id}/rounds/{n}", rounds::collect),
        route(Method::PUT, "/api/runs/{id}/globals/{tag}", globals::set),
        route(Method::GET, "/api/runs/{id}/globals/{tag}", globals::show),
        route(Method::GET, "/api/runs/{id}/volunteers", volunteers::list),
        route(Method::POST, "/api/runs/{id}/volunteers/{key}/disconnect", volunteers::disconnect),
    ]
}

impl Api {
    pub fn new(folder: &Folder, host: Remote, door: Door, tasks: Tasks) -> anyhow::Result<Self> {
        Ok(Self { door, store: Mutex::new(folder.store()?), host, tasks })
    }

    /// Every route, and every other path under `/api`, behind the guard.
    pub fn routes(self) -> Router {
        let api = Arc::new(self);
        let unknown =
            async || Problem::new(StatusCode::NOT_FOUND, "no such route; /api/openapi.json lists them");
        let others = ["/api", "/api/", "/api/{*rest}"].map(|path| (path, any(unknown)));
        let routes = table().into_iter().map(|(_, path, handler)| (path, handler)).chain(others);
        routes
            .fold(Router::new(), |router, (path, handler)| router.route(path, handler))
            .layer(DefaultBodyLimit::max(BODY_LIMIT))
            .layer(middleware::from_fn_with_state(api.clone(), guard::check))
            .layer(middleware::map_response(problem::as_json))
            .with_state(api)
    }

    /// Works on the store, which no other request touches meanwhile.
    fn with_store<T>(&self, work: impl FnOnce(&Store) -> Answer<T>) -> Answer<T> {
        block_in_place(|| work(&self.store.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    /// The same, for a run that must exist.
    fn with_run<T>(&self, id: u32, work: impl FnOnce(&Store, Run) -> Answer<T>) -> Answer<T> {
        self.with_store(|store| match store.run(id)? {
            Some(run) => work(store, run),
            None => Err(Problem::new(StatusCode::NOT_FOUND, format!("there is no run {id}"))),
        })
    }

    /// Writes down an order for a run that is not over, and has the host carry it out.
    fn order<T>(&self, id: u32, write: impl FnOnce(&Store, Run) -> Answer<T>) -> Answer<T> {
        let written = self.with_run(id, |store, run| match run.status {
            Status::Finished => Err(Problem::conflict(&run, "it takes no more orders")),
            _ => write(store, run),
        });
        self.host.nudge();
        written
    }

    /// Looks at a run each time that anything has changed, until `find` gives something.
    async fn wait_for<T>(&self, id: u32, find: impl Fn(&Store, Run) -> Answer<Option<T>>) -> Answer<T> {
        let mut changes = self.host.live.clone();
        loop {
            changes.mark_unchanged();
            if let Some(found) = self.with_run(id, &find)? {
                return Ok(found);
            }
            let closing = |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the node is stopping");
            changes.changed().await.map_err(closing)?;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    #[test]
    fn the_description_has_exactly_the_routes_that_are_served() {
        let description: Value = serde_json::from_str(super::node::DESCRIPTION).unwrap();
        let mut described = BTreeSet::new();
        for (path, item) in description["paths"].as_object().unwrap() {
            let methods = item.as_object().unwrap().keys().filter(|key| *key != "parameters");
            described.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
        }
        let served = super::table().into_iter().map(|(method, path, _)| format!("{method} {path}"));
        assert_eq!(described, served.collect());
        for reference in super::node::DESCRIPTION.split("\"$ref\": \"#").skip(1) {
            let pointer = reference.split('"').next().unwrap();
            assert!(description.pointer(pointer).is_some(), "{pointer} leads nowhere");
        }
    }
}
