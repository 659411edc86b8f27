//! The web server: the pages, the API, the demo's public data, and the WebSocket that libp2p runs over.

use std::{
    io::{self, Read},
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{
        ConnectInfo, Path, State,
        ws::{Message, WebSocketUpgrade},
    },
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri, header},
    middleware,
    response::{AppendHeaders, IntoResponse, Response},
    routing::get,
    serve::Listener,
};
use bytes::Bytes;
use flate2::read::GzDecoder;
use futures::{SinkExt, TryStreamExt, future};
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use net::{Acceptor, FRAME_LIMIT};
use protocol::relays::Address;
use tokio::{net::TcpListener, time::timeout};
use tokio_rustls::TlsAcceptor;

use crate::{release, site::Site};

/// Each route, and its content in gzip and in brotli.
pub static ASSETS: &[(&str, &[u8], &[u8])] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

pub const USUAL_PORT: u16 = 8080;
/// How long a connection may take to send the head of its first request, or of its next.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
const FOR_EVER: &str = "max-age=31536000, immutable";
/// The content security policy: the part that a page can state itself, and the part that only a header can.
pub const PAGE_POLICY: &str = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; object-src 'none'; \
                               base-uri 'none'; form-action 'none'";
pub const NO_FRAMING: &str = "frame-ancestors 'none'";

/// What a policy's `connect-src` needs for these relays. Their secrets stay out of it.
pub fn relay_sources(relays: &[Address]) -> String {
    relays.iter().map(|relay| format!(" {}", relay.origin.replacen("http", "ws", 1))).collect()
}

/// Listens at `wanted`. Where that names no port, it tries the one used `before`, so that links stay good.
pub async fn listen(wanted: Option<SocketAddr>, before: Option<u16>) -> Result<TcpListener> {
    let address = wanted.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
    if address.port() == 0 {
        for port in before.into_iter().chain(wanted.is_none().then_some(USUAL_PORT)) {
            if let Ok(listener) = TcpListener::bind((address.ip(), port)).await {
                return Ok(listener);
            }
        }
    }
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen at {address}; choose another with --listen"))
}

/// Serves until it is dropped. `slices` are files that anybody may fetch, and `api` guards itself.
/// `relays` gives the [`relay_sources`] that a page may connect to just now.
pub async fn serve(
    listener: TcpListener,
    site: Site,
    acceptor: Acceptor,
    slices: Vec<Bytes>,
    api: Router,
    relays: impl Fn() -> String + Clone + Send + Sync + 'static,
) {
    // A page that is hosted apart fetches its slice across origins.
    let page_origin = site.place.page.map(|page| page.split('/').take(3).collect::<Vec<_>>().join("/"));
    let readers = AppendHeaders(page_origin.map(|origin| (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin)));
    let slice = move |slices, file| async move { (readers, slice(slices, file).await) };
    let routes = Router::new()
        .route("/p2p", get(upgrade).with_state(acceptor))
        .route("/data/{file}", get(slice).with_state(Arc::<[Bytes]>::from(slices)))
        .merge(api)
        .fallback(get(asset))
        .layer(middleware::map_response(move |response| guard(response, relays())));
    accept(listener, site.tls, routes, IDLE_LIMIT).await
}

/// Serves a WebSocket at this path, and nothing else.
pub async fn serve_socket(listener: TcpListener, tls: Option<TlsAcceptor>, path: String, acceptor: Acceptor) {
    let routes = Router::new().route(&format!("/{path}"), get(upgrade).with_state(acceptor));
    accept(listener, tls, routes, IDLE_LIMIT).await
}

/// `axum::serve` would keep a silent connection for ever.
async fn accept(mut listener: TcpListener, tls: Option<TlsAcceptor>, routes: Router, idle_limit: Duration) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(idle_limit);
    let mut sources = net::Sources::default();
    loop {
        let (socket, remote) = Listener::accept(&mut listener).await;
        let Some(counted) = sources.count(remote.ip()) else { continue };
        // A round is many small messages that each wait for an answer.
        drop(socket.set_nodelay(true));
        let routes = TowerToHyperService::new(routes.clone());
        let service = service_fn(move |mut request| {
            request.extensions_mut().insert(ConnectInfo(remote));
            routes.call(request)
        });
        let (http, tls) = (http.clone(), tls.clone());
        tokio::spawn(async move {
            // Until it closes or becomes a WebSocket.
            let _counted = counted;
            let Some(tls) = tls else {
                return http.serve_connection(TokioIo::new(socket), service).with_upgrades().await.ok();
            };
            let socket = timeout(idle_limit, tls.accept(socket)).await.ok()?;
            let socket = socket.inspect_err(|why| tracing::debug!("no TLS with {remote}: {why}")).ok()?;
            http.serve_connection(TokioIo::new(socket), service).with_upgrades().await.ok()
        });
    }
}

async fn guard(mut response: Response, relays: String) -> Response {
    let reach = if relays.is_empty() { relays } else { format!("; connect-src 'self'{relays}") };
    let policy = HeaderValue::try_from(format!("{PAGE_POLICY}{reach}; {NO_FRAMING}"));
    let policy = policy.unwrap_or(HeaderValue::from_static(PAGE_POLICY));
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
    let headers = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::REFERRER_POLICY, "no-referrer")];
    response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn upgrade(
    State(acceptor): State<Acceptor>,
    ConnectInfo(remote): ConnectInfo<SocketAddr>,
    request: WebSocketUpgrade,
) -> Response {
    // The usual buffer is 128 KiB for each socket, which adds up over thousands of volunteers.
    let request =
        request.max_frame_size(FRAME_LIMIT).max_message_size(FRAME_LIMIT).read_buffer_size(16 << 10);
    request.on_upgrade(move |socket| async move {
        let frames = socket
            .try_filter(|frame| future::ready(matches!(frame, Message::Binary(_))))
            .map_ok(Message::into_data)
            .with(|bytes| future::ok::<_, axum::Error>(Message::Binary(bytes)));
        acceptor.accept(net::byte_stream(frames), remote);
    })
}

async fn slice(State(slices): State<Arc<[Bytes]>>, Path(file): Path<String>) -> Result<Bytes, StatusCode> {
    let find = || slices.get(file.parse::<usize>().ok()?).cloned();
    find().ok_or(StatusCode::NOT_FOUND)
}

async fn asset(uri: Uri, request: HeaderMap) -> Result<Response, StatusCode> {
    // These files are the same for everybody, and a page on any origin may import the client.
    let anybody = (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*");
    let path = if uri.path() == "/" { "/index.html" } else { uri.path() };
    if let Some(entry) = release::entry(path) {
        let entry = entry.or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
        return Ok(([(header::CONTENT_TYPE, media_type(path)), anybody], entry).into_response());
    }
    let (route, caching) = release::inside(path).map_or((path, "no-cache"), |route| (route, FOR_EVER));
    let place = ASSETS.iter().position(|asset| asset.0 == route).ok_or(StatusCode::NOT_FOUND)?;
    let (_, packed, brotli) = ASSETS[place];
    let mentions = |name: HeaderName, word: &str| {
        request.get_all(name).iter().any(|value| value.to_str().is_ok_and(|value| value.contains(word)))
    };
    // A gzip file ends with the checksum and the length of its content.
    let tag = format!("W/\"{}\"", hex::encode(&packed[packed.len() - 8..]));
    let headers = [
        (header::CONTENT_TYPE, media_type(route)),
        (header::ETAG, &tag),
        (header::VARY, "accept-encoding"),
        (header::CACHE_CONTROL, caching),
        anybody,
    ];
    Ok(if mentions(header::IF_NONE_MATCH, &tag) {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else if mentions(header::ACCEPT_ENCODING, "br") {
        (headers, [(header::CONTENT_ENCODING, "br")], brotli).into_response()
    } else if mentions(header::ACCEPT_ENCODING, "gzip") {
        (headers, [(header::CONTENT_ENCODING, "gzip")], packed).into_response()
    } else {
        // One copy serves all, or clients that never read would each hold megabytes.
        static PLAIN: LazyLock<Vec<Option<Bytes>>> =
            LazyLock::new(|| ASSETS.iter().map(|asset| unpack(asset.1).ok().map(Bytes::from)).collect());
        (headers, PLAIN[place].clone().ok_or(StatusCode::INTERNAL_SERVER_ERROR)?).into_response()
    })
}

pub fn unpack(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    GzDecoder::new(packed).read_to_end(&mut plain).map(|_| plain)
}

fn media_type(route: &str) -> &'static str {
    match route.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("ts") => "text/plain; charset=utf-8",
        Some("json") => "application/json",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_earlier_port_is_taken_again_only_if_it_is_free() {
        let any = Some((Ipv4Addr::LOCALHOST, 0).into());
        let first = listen(any, None).await.unwrap();
        let address = first.local_addr().unwrap();
        assert_ne!(listen(any, Some(address.port())).await.unwrap().local_addr().unwrap(), address);
        assert!(listen(Some(address), None).await.is_err());
        drop(first);
        assert_eq!(listen(any, Some(address.port())).await.unwrap().local_addr().unwrap(), address);
    }

    #[tokio::test]
    async fn a_silent_connection_is_closed_and_a_slow_answer_is_not() {
        const LIMIT: Duration = Duration::from_secs(1);
        let listener = listen(Some((Ipv4Addr::LOCALHOST, 0).into()), None).await.unwrap();
        let address = listener.local_addr().unwrap();
        let slow = async || tokio::time::sleep(2 * LIMIT).await;
        tokio::spawn(accept(listener, None, Router::new().route("/", get(slow)), LIMIT));
        let until_closed = |request: &'static str| {
            let mut socket = std::net::TcpStream::connect(address).unwrap();
            std::io::Write::write_all(&mut socket, request.as_bytes()).unwrap();
            socket.set_read_timeout(Some(120 * LIMIT)).unwrap();
            tokio::task::spawn_blocking(move || std::io::read_to_string(socket).unwrap())
        };
        let answers =
            future::join_all(["", "GET / HT", "GET / HTTP/1.1\r\nhost: a\r\n\r\n"].map(until_closed));
        let answered = answers.await.into_iter().map(|answer| answer.unwrap().starts_with("HTTP/1.1 200"));
        assert_eq!(answered.collect::<Vec<_>>(), [false, false, true]);
    }

    #[tokio::test]
    async fn the_client_is_served_packed_or_plain() {
        let fetch = async |request: &[(HeaderName, HeaderValue)]| {
            let uri = Uri::from_static("/pkg/tabswarm_web_bg.wasm");
            let (head, body) = asset(uri, request.iter().cloned().collect()).await.unwrap().into_parts();
            (head, axum::body::to_bytes(body, usize::MAX).await.unwrap())
        };
        let (head, plain) = fetch(&[]).await;
        assert!(plain.starts_with(b"\0asm") && head.headers[header::CONTENT_TYPE] == "application/wasm");
        let (_, packed) = fetch(&[(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"))]).await;
        assert_eq!(unpack(&packed).unwrap(), plain);
        let (best, smaller) = fetch(&[(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip, br"))]).await;
        assert!(best.headers[header::CONTENT_ENCODING] == "br" && smaller.len() < packed.len());
        let (again, _) = fetch(&[(header::IF_NONE_MATCH, head.headers[header::ETAG].clone())]).await;
        assert_eq!(again.status, StatusCode::NOT_MODIFIED);
    }
}
