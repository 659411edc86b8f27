/**
 * Runs in a page before its own scripts, and leaves `window.probe`: the browser's own counters for the
 * tab's links, and ways to damage them. Other tabs go by the names that the test gave them.
 */
export function installProbe(name) {
  if (!window.RTCPeerConnection) return;
  /** Those that are not closed. A page may hold only 500, so the probe must not keep the rest alive. */
  let connections = [];
  let made = 0;
  const iceServers = [];
  const blocked = new Set();
  const filters = new Map();
  const sendUnfiltered = RTCDataChannel.prototype.send;

  // A description's session name means nothing to WebRTC, so it can carry the tab's name to its peer.
  const named = ({ type, sdp }, session) => ({ type, sdp: sdp.replace(/^s=.*$/m, `s=${session}`) });

  window.RTCPeerConnection = class extends RTCPeerConnection {
    constructor(...options) {
      super(...options);
      connections.push(this);
      made++;
      for (const server of this.getConfiguration().iceServers) iceServers.push(server);
      this.addEventListener("datachannel", ({ channel }) => this.#filter(channel));
    }

    #filter(channel) {
      channel.send = (frame) => {
        const filter = filters.get(this.peer) ?? filters.get("*");
        const passed = filter ? filter(frame.slice()) : frame;
        if (passed) sendUnfiltered.call(channel, passed);
      };
      return channel;
    }

    close() {
      connections = connections.filter((connection) => connection !== this);
      super.close();
    }

    createDataChannel(...options) {
      return this.#filter(super.createDataChannel(...options));
    }

    async createOffer() {
      return named(await super.createOffer(), name);
    }

    async createAnswer() {
      return named(await super.createAnswer(), name);
    }

    setLocalDescription(description) {
      return super.setLocalDescription(named(description, "-"));
    }

    setRemoteDescription(description) {
      this.peer = description.sdp.match(/^s=(.*)$/m)[1];
      return super.setRemoteDescription(description);
    }

    async addIceCandidate(candidate) {
      if (!blocked.has(this.peer)) await super.addIceCandidate(candidate);
    }
  };

  const open = () => connections.filter((connection) => connection.connectionState === "connected");

  window.probe = {
    /** The tabs that this one is linked to. */
    peers: () => open().map((connection) => connection.peer),

    /** How many connections were ever made, whether or not they opened. */
    made: () => made,

    /** The ICE servers that any link was given. */
    iceServers: () => iceServers,

    /** The bytes that open data channels have sent. */
    async bytesSent() {
      const reports = await Promise.all(open().map((connection) => connection.getStats()));
      const channels = reports.flatMap((report) => [...report.values()]).filter(({ type }) => type === "data-channel");
      return channels.reduce((sum, channel) => sum + channel.bytesSent, 0);
    },

    /** Closes the link to a tab. If both sides do this, no later one finds a route. */
    cut(peer) {
      blocked.add(peer);
      connections.filter((connection) => connection.peer === peer).forEach((connection) => connection.close());
    },

    /** Passes each frame for a tab, or for "*", through a function. It returns what to send, if anything. */
    filter: (peer, filter) => void filters.set(peer, filter),
  };
}
