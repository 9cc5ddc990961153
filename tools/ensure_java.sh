#!/bin/sh
# Make sure that Spark will find Java 17 or later; install an OpenJDK if it would not.
# Usage: sh tools/ensure_java.sh VIRTUAL_ENVIRONMENT
set -eu

environment=${1:?usage: sh tools/ensure_java.sh VIRTUAL_ENVIRONMENT}
case $environment in /*) ;; *) environment=$PWD/$environment ;; esac

is_recent() {
    version=$("$1" -XshowSettings:properties -version 2>&1 |
        sed -n 's/^ *java\.specification\.version = \([0-9]*\).*/\1/p')
    [ "${version:-0}" -ge 17 ]
}

# The places that floodmark.pipeline.spark.java searches.
have_java() {
    { [ -n "${JAVA_HOME:-}" ] && is_recent "$JAVA_HOME/bin/java"; } ||
        is_recent java || is_recent "$environment/jdk/bin/java"
}

have() { command -v "$1" >/dev/null 2>&1; }

install_with_apt() {
    have apt-get || return 1
    as_root=
    if [ "$(id -u)" -ne 0 ]; then
        # A set-up that waits for a password would hang an unattended run.
        have sudo && sudo -n true 2>/dev/null || return 1
        as_root="sudo -n"
    fi
    echo "Installing OpenJDK with apt." >&2
    $as_root apt-get update -qq >&2 || true
    for package in openjdk-17-jdk-headless openjdk-21-jdk-headless; do
        $as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq -y --no-install-recommends "$package" >&2 && return 0
    done
    return 1
}

install_with_conda() {
    for installer in micromamba mamba conda; do
        have "$installer" || continue
        echo "Installing OpenJDK into $environment/jdk with $installer." >&2
        "$installer" create --yes --quiet --prefix "$environment/jdk" \
            --override-channels --channel conda-forge openjdk=17 >&2 && return 0
    done
    return 1
}

have_java && exit 0
install_with_apt && have_java && exit 0
install_with_conda && have_java && exit 0

cat >&2 <<'MESSAGE'
Spark needs Java 17 or later. None was found, and none could be installed. Install OpenJDK:
    Debian, Ubuntu:  sudo apt install openjdk-17-jdk-headless   (or openjdk-21-jdk-headless)
    Fedora, RHEL:    sudo dnf install java-21-openjdk-devel
    macOS:           brew install openjdk@17
Then put its `java` on PATH or set JAVA_HOME, and try again.
MESSAGE
exit 1
