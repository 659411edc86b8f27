// A js-libp2p peer in a page, for tests/interop.test.js, which bundles it.

import { circuitRelayTransport } from "@libp2p/circuit-relay-v2";
import { identify } from "@libp2p/identify";
import { noise } from "@libp2p/noise";
import { webRTC } from "@libp2p/webrtc";
import { webSockets } from "@libp2p/websockets";
import { yamux } from "@libp2p/yamux";
import { multiaddr } from "@multiformats/multiaddr";
import { createLibp2p } from "libp2p";

const ECHO = "/echo/1.0.0";

/** A stream with the methods of the example's, so that a test treats both alike. */
function wrap(stream, patient) {
  const pieces = stream[Symbol.asyncIterator]();
  return {
    read: async () => (await pieces.next()).value?.subarray(),
    async write(bytes) {
      if (!stream.send(bytes)) await stream.onDrain();
    },
    close: () => stream.close(patient()),
    free: () => stream.abort(new Error("given up")),
    raw: stream,
  };
}

globalThis.start = async ([relay, patience]) => {
  const patient = () => ({ signal: AbortSignal.timeout(patience) });
  const peer = { accepted: [] };
  const node = await createLibp2p({
    addresses: { listen: [`${relay}/p2p-circuit`, "/webrtc"] },
    transports: [
      webSockets(),
      circuitRelayTransport({ reservationCompletionTimeout: patience }),
      webRTC({
        // It is asked for in the midst of signalling, which lets a test act at that moment.
        async rtcConfiguration() {
          const act = peer.onceSignalling;
          delete peer.onceSignalling;
          await act?.();
          return { iceServers: [] };
        },
      }),
    ],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
    services: { identify: identify() },
    connectionGater: { denyDialMultiaddr: () => false },
    // Only the time-outs differ from the defaults, since the machine may be slow.
    connectionMonitor: { pingTimeout: { minTimeout: patience, maxTimeout: patience } },
    connectionManager: {
      dialTimeout: patience,
      addressDialTimeout: patience,
      inboundUpgradeTimeout: patience,
      inboundStreamProtocolNegotiationTimeout: patience,
      outboundStreamProtocolNegotiationTimeout: patience,
    },
  });
  await node.handle(ECHO, (stream) => void peer.accepted.push(wrap(stream, patient)));

  const connections = (id) => node.getConnections().filter(({ remotePeer }) => String(remotePeer) === id);
  const links = (id) => connections(id).filter(({ multiplexer }) => multiplexer === "/webrtc");
  globalThis.peer = Object.assign(peer, {
    connections,
    links,
    address: () => node.getMultiaddrs().map(String).find((address) => address.includes("/webrtc/")),
    dial: (address) => node.dial(multiaddr(address), patient()),
    open: async (id) => wrap(await links(id)[0].newStream(ECHO, patient()), patient),
  });
};
