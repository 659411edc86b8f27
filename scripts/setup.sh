# Sourced by the scripts that test and lint. It moves to the repository's root, and defines steps that
# each install something if it is missing.

cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tabswarm

say() {
    printf '\n== %s\n' "$*" >&2
}

has() {
    PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null
}

# need PROGRAM:DEBIAN_PACKAGE...
need() {
    missing=
    for pair in "$@"; do
        has "${pair%:*}" || missing="$missing ${pair##*:}"
    done
    [ -z "$missing" ] || install_packages $missing
}

# Gets ready to fetch these packages, or says that it cannot.
update_lists() {
    sudo=sudo
    [ "$(id -u)" -ne 0 ] || sudo=env
    if ! has apt-get || ! has $sudo; then
        echo "Install these packages, then run this again (the names are Debian's): $*" >&2
        exit 1
    fi
    say "Installing $*"
    $sudo apt-get update -qq
}

install_packages() {
    update_lists "$@"
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@"
}

# need_server PROGRAM:DEBIAN_PACKAGE... unpacks into the user's cache, since installing would start a service.
need_server() {
    PATH=$PATH:/usr/sbin:$cache/servers/usr/bin:$cache/servers/usr/sbin
    for pair in "$@"; do
        ! has "${pair%:*}" || continue
        package=${pair##*:}
        update_lists "$package"
        libraries=$(LC_ALL=C apt-cache depends "$package" | sed -n 's/^ *Depends: \(lib.*\)/\1/p')
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-upgrade $libraries
        mkdir -p "$cache/servers"
        (cd "$cache/servers" && apt-get download -qq "$package" && dpkg -x "$package"_*.deb . && rm "$package"_*.deb)
    done
}

need_rust() {
    if ! has cargo; then
        echo "Install Rust from https://rustup.rs, then run this again." >&2
        exit 1
    fi
    need cc:build-essential
}

need_node_modules() {
    need node:nodejs npm:npm
    if ! node -e 'process.exit(parseInt(process.versions.node) >= 20 ? 0 : 1)'; then
        echo "Node.js $(node --version) is too old. Install version 20 or later from https://nodejs.org." >&2
        exit 1
    fi
    if ! cmp -s package-lock.json node_modules/.installed; then
        npm ci --no-audit --no-fund
        cp package-lock.json node_modules/.installed
    fi
}

# The tests take the first of these that has NumPy. Debian's package serves only Debian's own Python.
need_numpy() {
    for python in python3 /usr/bin/python3; do
        ! $python -c 'import numpy' 2>/dev/null || return 0
    done
    install_packages python3-numpy
}

# need_python FOLDER PACKAGE... exports PYTHON, a Python with these packages from the user's cache.
# TABSWARM_PYTHON names one to take instead.
need_python() {
    environment=$cache/python-$1
    shift
    export PYTHON="${TABSWARM_PYTHON:-$environment/bin/python}"
    [ -z "${TABSWARM_PYTHON:-}" ] || return 0
    [ "$(cat "$environment/packages" 2>/dev/null)" != "$*" ] || return 0
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    say "Installing $* into $environment"
    python3 -m venv "$environment"
    "$PYTHON" -m pip install --quiet "$@" >&2
    echo "$*" >"$environment/packages"
}

# need_tool FOLDER PROGRAM CRATE VERSION puts a crate's programs on the PATH, from the user's cache.
need_tool() {
    if [ ! -x "$cache/$1/bin/$2" ]; then
        say "Installing $2 $4 into $cache/$1"
        # Without optimisation it builds in a fraction of the time, and is fast enough.
        cargo install "$3" --version "$4" --locked --root "$cache/$1" \
            --debug --config profile.dev.debug=false
    fi
    PATH=$cache/$1/bin:$PATH
}

# The fuzz targets have a workspace of their own, which should hold the versions that ship.
lock_fuzz() {
    cp Cargo.lock fuzz/Cargo.lock
}

# The crates that run in a browser, and are tested there.
browser_crates="-p libp2p-webrtc-tabs -p tabswarm-net -p tabswarm-web"
