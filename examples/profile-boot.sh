#!/bin/sh
# Profiles a boot. Copy this to the board and add init=/sbin/profile-boot.sh to
# the kernel's command line, where REAL_INIT= and PROFILE_SECONDS= work too.
# Afterwards, on the host: psample report --processes boot.data
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc
# The root may be read-only yet, and init will mount over /tmp and /run.
mount -t tmpfs tmpfs /mnt
psample record -a -g -F 199 -m 256 --processes --background \
	--duration "${PROFILE_SECONDS:-30}" -o /mnt/boot.data
exec "${REAL_INIT:-/sbin/init}" "$@"
