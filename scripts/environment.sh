# Set-up shared by the scripts in this folder. Source it; it defines ROOT and a few functions.
# shellcheck shell=bash

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
DEV_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/edge-tuner-dev

say() { printf '%s\n' "$*" >&2; }

# find_python VERSION...: prints the first of these versions that is on PATH or known to pyenv.
find_python() {
    local version candidate
    for version in "$@"; do
        for candidate in "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python; do
            if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
                "$candidate" -c 'import sys; print(sys.executable)'
                return
            fi
        done
    done
    return 1
}

# need_conda_python VERSION: prints conda-forge's Python of this version, which it fetches once.
need_conda_python() {
    local prefix=$DEV_CACHE/python-$1
    if [ ! -x "$prefix/bin/python" ]; then
        micromamba create -q -y -p "$prefix" -c conda-forge "python=$1" >&2 || return
    fi
    printf '%s\n' "$prefix/bin/python"
}

# need_python VERSION...: as find_python, and fetches the first version from conda-forge if none is here.
need_python() {
    find_python "$@" && return
    command -v micromamba >/dev/null || { say "This needs Python, one of: $*. Install it and try again."; return 1; }
    need_conda_python "$1"
}

# need_quick_python VERSION: as need_python, but prefers conda-forge's build to one that is here.
# That build is optimised with a profile, and pyenv's is not, which the long runs of tests pay for.
need_quick_python() {
    command -v micromamba >/dev/null && need_conda_python "$1" && return
    need_python "$1"
}

# install_packages PACKAGE...: installs Debian packages where we may, and else prints the command.
install_packages() {
    local as_root=()
    if ! command -v apt-get >/dev/null; then
        say "Install your distribution's equivalents of these Debian packages: $*"
        return 1
    elif [ "$(id -u)" != 0 ]; then
        sudo -n true 2>/dev/null || { say "System packages are missing. Run:" && say "  sudo apt-get install $*"; return 1; }
        as_root=(sudo -n)
    fi
    say "Installing system packages: $*"
    mkdir -p "$DEV_CACHE"
    local in_turn=(flock "$DEV_CACHE/apt.lock" "${as_root[@]}") # apt-get fails while another one runs
    "${in_turn[@]}" apt-get update -qq >&2
    "${in_turn[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# Each library that Qt loads, and the Debian package that has it.
QT_LIBRARIES=(
    libEGL.so.1:libegl1 libGL.so.1:libgl1 libX11.so.6:libx11-6 libglib-2.0.so.0:libglib2.0-0
    libdbus-1.so.3:libdbus-1-3 libfontconfig.so.1:libfontconfig1 libxkbcommon.so.0:libxkbcommon0
    libxkbcommon-x11.so.0:libxkbcommon-x11-0 libX11-xcb.so.1:libx11-xcb1 libSM.so.6:libsm6 libICE.so.6:libice6
    libxcb-cursor.so.0:libxcb-cursor0 libxcb-icccm.so.4:libxcb-icccm4 libxcb-image.so.0:libxcb-image0
    libxcb-keysyms.so.1:libxcb-keysyms1 libxcb-render-util.so.0:libxcb-render-util0
    libxcb-randr.so.0:libxcb-randr0 libxcb-render.so.0:libxcb-render0 libxcb-shape.so.0:libxcb-shape0
    libxcb-shm.so.0:libxcb-shm0 libxcb-sync.so.1:libxcb-sync1 libxcb-xfixes.so.0:libxcb-xfixes0
    libxcb-xkb.so.1:libxcb-xkb1
)

need_qt_libraries() {
    [ "$(uname -s)" = Linux ] || return 0
    local known entry missing=()
    known=$(PATH=$PATH:/sbin:/usr/sbin ldconfig -p)
    for entry in "${QT_LIBRARIES[@]}"; do
        [[ $known == *"${entry%:*} "* ]] || missing+=("${entry#*:}")
    done
    [ -n "$(find /usr/share/fonts -name '*.[ot]tf' -print -quit 2>/dev/null)" ] || missing+=(fonts-dejavu-core)
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

# need_openssh: installs the client, and sets SSHD to a server for the tests. A missing server is only unpacked,
# because installing it would open this machine to logins.
need_openssh() {
    command -v ssh >/dev/null || install_packages openssh-client || return
    SSHD=$(PATH=$PATH:/usr/sbin command -v sshd) && return
    local folder=$DEV_CACHE/openssh libraries
    SSHD=$folder/usr/sbin/sshd
    [ -x "$SSHD" ] && return
    install_packages openssh-client || return # which also brings the lists of packages up to date
    mapfile -t libraries < <(apt-cache depends openssh-server | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
    install_packages "${libraries[@]}" || return
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq openssh-server && dpkg-deb --extract openssh-server_*.deb . && rm ./*.deb)
}

# make_venv PYTHON FOLDER
make_venv() {
    "$1" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    "$1" -m venv --clear "$2"
}

# need_venv [EXTRA]: sets VENV to an environment with the project in it, for the stack in
# EDGE_TUNER_STACK: "oldest", "newest", or unset for whatever `python3` is.
need_venv() {
    local need pins=() wanted bytecode=--compile
    case ${EDGE_TUNER_STACK:-} in
        "") VENV=$ROOT/.venv need=(need_python 3 3.13 3.12 3.11 3.10) ;;
        oldest) VENV=$ROOT/.venv-oldest need=(need_quick_python 3.10) pins=(PySide6-Essentials==6.8.0.2 pyqtgraph==0.14.0) ;;
        newest) VENV=$ROOT/.venv-newest need=(need_python 3.14 3.13) ;;
        *) say "EDGE_TUNER_STACK is 'oldest' or 'newest', not '$EDGE_TUNER_STACK'." && return 2 ;;
    esac
    # The named stacks are for the checks, which load few of the libraries' modules and compile those as they go.
    [ -z "${EDGE_TUNER_STACK:-}" ] || bytecode=--no-compile
    wanted="$ROOT $(cksum <"$ROOT/pyproject.toml")"
    local stamp=$VENV/installed-${1:-app}
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    say "Setting up $VENV"
    if ! "$VENV/bin/python" -m pip --version >/dev/null 2>&1; then
        local python
        python=$("${need[@]}")
        make_venv "$python" "$VENV"
    fi
    "$VENV/bin/python" -m pip install -q "$bytecode" -e "$ROOT${1:+[$1]}" ${pins[@]+"${pins[@]}"} 2>&1 | quiet_pip
    printf '%s' "$wanted" >"$stamp"
}

# pip warns once for each package that an extra index lacks.
quiet_pip() { grep -v '^WARNING: Location' >&2 || true; }
