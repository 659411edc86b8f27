//! The privacy ledger, in IndexedDB, where every tab of this origin shares it.

use std::time::Duration;

use js_sys::{Object, Promise, Uint8Array};
use protocol::volunteer::{Balance, LedgerRequest};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{IdbDatabase, IdbRequest, IdbTransaction};

use crate::browser::{explain, object, window, within};

const DATABASE: &str = "tabswarm";
const VERSION: u32 = 1;
const STORE: &str = "ledger";
/// A frozen tab can hold the store for ever.
const PATIENCE: Duration = Duration::from_secs(30);

#[wasm_bindgen]
extern "C" {
    /// An `IDBDatabase`. web-sys keeps the durability of a transaction behind its unstable flag.
    type Durable;

    #[wasm_bindgen(method, catch)]
    fn transaction(
        this: &Durable,
        store: &str,
        mode: &str,
        options: &Object,
    ) -> Result<IdbTransaction, JsValue>;
}

/// Carries out a request, and answers only once it is on disk.
pub async fn answer(request: LedgerRequest) -> Result<Balance, String> {
    let work = async {
        let database = open().await?;
        let balance = transact(&database, request).await;
        database.close();
        balance
    };
    within(PATIENCE, work).await.ok_or("the browser's storage does not answer")?.map_err(explain)
}

async fn open() -> Result<IdbDatabase, JsValue> {
    let factory = window().indexed_db()?.ok_or("this browser has no IndexedDB")?;
    let opening = factory.open_with_u32(DATABASE, VERSION)?;
    let create = Closure::once_into_js({
        let opening = opening.clone();
        move || opening.result()?.unchecked_into::<IdbDatabase>().create_object_store(STORE).map(drop)
    });
    opening.set_onupgradeneeded(Some(create.unchecked_ref()));
    Ok(outcome(&opening).await?.unchecked_into())
}

async fn transact(database: &IdbDatabase, request: LedgerRequest) -> Result<Balance, JsValue> {
    let options = object([("durability", "strict".into())]);
    let transaction = database.unchecked_ref::<Durable>().transaction(STORE, "readwrite", &options)?;
    let committed = JsFuture::from(Promise::new(&mut |resolve, reject| {
        transaction.set_oncomplete(Some(&resolve));
        transaction.set_onabort(Some(&reject));
    }));

    let store = transaction.object_store(STORE)?;
    let key = JsValue::from(hex::encode(request.account));
    // This resumes in a microtask of the request's own event, so the transaction is still active.
    let stored = outcome(&store.get(&key)?).await?;
    // Whatever else is there reads as damaged, and never as a new account.
    let stored =
        (!stored.is_undefined()).then(|| stored.dyn_ref().map(Uint8Array::to_vec).unwrap_or_default());
    let (balance, changed) = request.apply(stored.as_deref()).map_err(|error| error.to_string())?;
    if let Some(account) = changed {
        store.put_with_key(&Uint8Array::from(&account[..]), &key)?;
    }
    committed.await.map_err(|_| transaction.error())?;
    Ok(balance)
}

async fn outcome(request: &IdbRequest) -> Result<JsValue, JsValue> {
    let settled = Promise::new(&mut |resolve, reject| {
        request.set_onsuccess(Some(&resolve));
        request.set_onerror(Some(&reject));
    });
    match JsFuture::from(settled).await {
        Ok(_) => request.result(),
        Err(_) => Err(request.error()?.into()),
    }
}
