// What the scripts use of `web/modules/readers`. Only `web/src/readers.rs` calls the rest.

export function initSync(from: { module: ArrayBuffer }): unknown;
