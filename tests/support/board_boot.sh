#!/bin/sh
# Boots a test board. It runs as process 1 of new namespaces, makes ROOT its root, and becomes systemd.
# Whatever belongs to the real machine's kernel is read-only or absent in there.
set -eu
root=$1
console=$2

mount -t proc none "$root/proc"
mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
mount --bind -o ro /sys "$root/sys"
mount -t cgroup2 none "$root/sys/fs/cgroup"
for folder in dev run; do
    mount -t tmpfs -o mode=755 none "$root/$folder"
done
for device in null zero full random urandom tty; do
    touch "$root/dev/$device"
    mount --bind "/dev/$device" "$root/dev/$device"
done
touch "$root/dev/console"
mount --bind "$console" "$root/dev/console"
mkdir "$root/dev/pts" "$root/run/sshd" "$root/run/old"
mount -t devpts -o newinstance,ptmxmode=666 none "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"

cd "$root"
pivot_root . run/old
umount --lazy /run/old
exec setpriv --bounding-set -sys_module,-sys_time,-sys_rawio,-syslog,-net_admin,-bpf \
    env -i container=test /lib/systemd/systemd --unit multi-user.target
